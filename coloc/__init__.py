"""Box the object that a group of images shares, with no labels or with a few.

>>> result = coloc.localize("photos/")
>>> result.save("out/", format="yolo")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from coloc.errors import ColocError

if TYPE_CHECKING:
    from coloc.api import localize
    from coloc.methods.consensus.concept import Concept
    from coloc.result import Result

__all__ = ["ColocError", "Concept", "Result", "localize"]
_HOMES = {"localize": "api", "Result": "result", "Concept": "methods.consensus.concept"}


def __getattr__(name: str) -> Any:  # imported at first use, so that the command starts at once
    if name not in _HOMES:
        raise AttributeError(f"module 'coloc' has no attribute {name!r}")
    return getattr(import_module(f"coloc.{_HOMES[name]}"), name)
