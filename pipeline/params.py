"""params.yaml, checked."""

import re
import sys
import tomllib
from collections.abc import Container, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field
from ruamel.yaml import YAML, YAMLError

from coloc import methods
from coloc.errors import ColocError
from coloc.methods.base import Method
from coloc.settings import Settings
from pipeline.external import External

FAMILIES = {  # a section of params.yaml, and the method of its variants unless one says `method:`
    "mewc": "mewc-vgg16",
    "asoc": "asoc",
    "baselines": "ddt",
    "consensus": "consensus",
    "plus": "consensus-plus",
    "detector": "consensus-detector",
}
BUILT = ("sample", "sample-train")  # data sets that are composed on the spot
Count = Annotated[int, Field(ge=1)]


class Dataset(Settings):
    methods: Annotated[list[str], Field(min_length=1)] = ["consensus-plus", "consensus", "whole-image"]
    version: Literal["v1.0", "v2.2"] = "v1.0"
    folder: str | None = None


class Studies(Settings):
    per_class: Count
    strangers: Annotated[float, Field(gt=0, le=0.5)]
    group_sizes: list[Count]
    folders: list[str]
    draws: Count = 3
    label_counts: list[Count] = [1, 5, 20]


class Family(Settings):
    defaults: dict[str, Any] = {}
    variants: dict[str, dict[str, Any]] = {}
    elsewhere: dict[str, dict[str, Any]] = {}


class File(Settings):
    benchmark: Literal["voc07", "sample"]
    subset: Annotated[int, Field(ge=1, le=5011)] | None
    training: Literal["coco", "sample-train"]
    heads: list[Literal["head", "head-held-out"]] = ["head"]
    datasets: dict[str, Any]
    external: dict[str, dict[str, Any]] = {}
    mewc: Any
    asoc: Any
    baselines: Any
    consensus: Any
    plus: Any = {}
    detector: Any
    studies: Any


class Variant(NamedTuple):
    family: str
    changes: dict[str, Any]
    method: Method
    on_benchmark: bool = True


class Params(NamedTuple):
    benchmark: str
    subset: int | None
    training: str
    datasets: dict[str, Dataset]
    defaults: dict[str, dict[str, Any]]
    variants: dict[str, Variant]
    studies: Studies

    def of(self, *families: str) -> dict[str, dict[str, Any]]:
        """The variants that some families run on the benchmark, as a notebook takes them."""
        listed = [(name, one) for family in families for name, one in self.variants.items() if one.family == family]
        return {name: one.changes for name, one in listed if one.on_benchmark}


def sources() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path("data/sources.toml").read_text("utf-8"))


def _check_name(name: object, taken: Container[object], where: str) -> None:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9][\w-]*", name) or name in taken:
        raise ColocError(f"{where}: a name must be new, and of letters, digits, - and _")


def _build(defaults: Mapping[str, dict[str, Any]], family: str, changes: Mapping[str, Any], where: str) -> Method:
    """A variant that names a method of another family takes that family's defaults."""
    if family == "external":
        return External.parse(changes, where)
    changes, usual = dict(changes), FAMILIES[family]
    name = changes.pop("method", defaults[family].get("method", usual))
    try:
        kind = methods.kind(name)
    except ColocError as error:
        raise ColocError(f"{where}.method: {error}") from None
    family = next(
        (other for other, own in FAMILIES.items() if methods.METHODS[own][0] == methods.METHODS[name][0]), family
    )
    inherited = {key: value for key, value in defaults[family].items() if key in kind.model_fields}
    return kind.parse(inherited | (methods.METHODS[name][1] if name != usual else {}) | changes, where)


def parse(text: bytes) -> Params:
    try:
        file = File.parse(YAML(typ="safe").load(text), "params.yaml")  # as DVC reads it
    except YAMLError as error:
        line = f", line {mark.line + 1}" if (mark := getattr(error, "problem_mark", None)) else ""
        raise ColocError(
            f"params.yaml{line}: {str(getattr(error, 'problem', error)).split(' with value')[0]}"
        ) from error
    sections = {name: Family.parse(getattr(file, name), f"params.yaml: {name}") for name in FAMILIES}
    defaults, variants = {name: section.defaults for name, section in sections.items()}, dict[str, Variant]()
    for family, section in (sections | {"external": Family(variants=file.external)}).items():
        if family in FAMILIES:
            _build(defaults, family, section.defaults, f"params.yaml: {family}.defaults")
        for part in ("variants", "elsewhere"):
            for name, changes in getattr(section, part).items():
                where = f"params.yaml: {family}.{part}.{name}".replace("external.variants", "external")
                _check_name(name, variants, where)
                variants[name] = Variant(family, changes, _build(defaults, family, changes, where), part == "variants")
    for name in (name for name in methods.METHODS if name not in variants):  # any method can be named for a data set
        variants[name] = Variant("baselines", {"method": name}, methods.get(name), on_benchmark=False)
    datasets, published = {}, {name.split("-v")[0] for name in sources()}
    for name, entry in file.datasets.items():
        _check_name(name, ("voc07", "coco", *BUILT), where := f"params.yaml: datasets.{name}")
        datasets[name] = dataset = Dataset.parse(entry, where)
        if unknown := [method for method in dataset.methods if method not in variants]:
            raise ColocError(f"{where}.methods: unknown {unknown[0]!r}; the valid ones are {', '.join(variants)}")
        if not dataset.folder and name not in published:
            raise ColocError(f"{where}: a data set that is not in data/sources.toml needs a `folder`")
    studies = Studies.parse(file.studies, "params.yaml: studies")
    return Params(file.benchmark, file.subset, file.training, datasets, defaults, variants, studies)


_parse_once = lru_cache(1)(parse)


def load() -> Params:
    """As the file stands now, also in a kernel that has been running for a while."""
    return _parse_once(Path("params.yaml").read_bytes())


def method(name: str, changes: Mapping[str, Any] | None = None, family: str = "baselines") -> Method:
    """A notebook's variant: `changes` on top of what params.yaml says under that name, or of the family's defaults."""
    chosen, changes = load(), {} if changes is None else changes
    if not isinstance(changes, Mapping):
        raise ColocError(f"variants.{name}: expected settings, as in {{'k': 10}}, not {changes!r}")
    known = chosen.variants.get(name)
    for key, value in known.changes.items() if known else ():
        if changes.get(key, value) != value:
            print(f"{name}: this notebook sets {key} to {changes[key]}, and params.yaml to {value}", file=sys.stderr)
    family = known.family if known else "external" if "boxes" in changes else family
    return _build(chosen.defaults, family, {**(known.changes if known else {}), **changes}, f"variants.{name}")
