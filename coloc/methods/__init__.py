"""Every method by name. A new one is a file in this package, and a line here.

The papers' methods are `asoc.py` (its QP is `quadratic_program`) and `mewc/` (its CERS is in `coloc.cliques`).
Nothing is imported until it is asked for.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from coloc.errors import ColocError

if TYPE_CHECKING:
    from coloc.methods.base import Method

DEFAULT = "consensus-plus"
METHODS: dict[str, tuple[str, dict[str, Any]]] = {  # name: MODULE.CLASS, and the settings that the name implies
    "consensus-plus": ("head.plus.ConsensusPlus", {}),
    "consensus": ("consensus.Consensus", {}),
    "consensus-detector": ("detector.ConsensusDetector", {}),
    "asoc": ("asoc.Asoc", {}),
    "mewc-vgg16": ("mewc.Mewc", {"backbone": "vgg16"}),
    "mewc-resnet18": ("mewc.Mewc", {"backbone": "resnet18"}),
    "scda": ("ddt.Scda", {}),
    "ddt": ("ddt.Ddt", {}),
    "ddt-plus": ("ddt.DdtPlus", {}),
    "whole-image": ("whole_image.WholeImage", {}),
}


def kind(name: str) -> type[Method]:
    if not isinstance(name, str) or name not in METHODS:
        raise ColocError(f"unknown method {name!r}; choose from {', '.join(METHODS)}")
    module, _, member = METHODS[name][0].rpartition(".")
    return getattr(import_module(f"coloc.methods.{module}"), member)


def get(name: str, **settings: Any) -> Method:
    """The method of that name, with some of its settings changed."""
    return kind(name).parse(METHODS[name][1] | settings, name)
