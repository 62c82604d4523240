"""params.yaml, checked."""

import re
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import yaml
from pydantic import Field

from coloc import settings
from coloc.errors import ColocError
from coloc.names import METHODS
from coloc.settings import Settings

FAMILIES: dict[str, type[Settings]] = {
    "mewc": settings.Mewc,
    "asoc": settings.Asoc,
    "baselines": settings.Baseline,
    "consensus": settings.Consensus,
    "detector": settings.Candidates,
}
MAIN = (*METHODS, "whole-image")
Count = Annotated[int, Field(ge=1)]


class Dataset(Settings):
    methods: Annotated[list[str], Field(min_length=1)] = ["consensus", "whole-image"]
    version: Literal["v1.0", "v2.2"] = "v1.0"
    folder: str | None = None


class Studies(Settings):
    per_class: Count
    strangers: Annotated[float, Field(gt=0, le=0.5)]
    group_sizes: list[Count]
    folders: list[str]


class Family(Settings):
    defaults: dict[str, Any]
    variants: dict[str, dict[str, Any]]


class File(Settings):
    benchmark: Literal["voc07", "sample"]
    subset: Annotated[int, Field(ge=1, le=5011)] | None
    training: Literal["coco", "sample-train"]
    datasets: dict[str, Any]
    mewc: Any
    asoc: Any
    baselines: Any
    consensus: Any
    detector: Any
    studies: Any


class Variant(NamedTuple):
    family: str
    settings: Any
    changes: dict[str, Any]


class Params(NamedTuple):
    benchmark: str
    subset: int | None
    training: str
    datasets: dict[str, Dataset]
    variants: dict[str, Variant]
    studies: Studies


def _check_name(name: str, taken: Any, where: str) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][\w-]*", name) or name in taken:
        raise ColocError(f"{where}: a name must be new, and of letters, digits, - and _")


def parse(text: bytes) -> Params:
    try:
        file = File.parse(yaml.safe_load(text), "params.yaml")
    except yaml.YAMLError as error:
        raise ColocError(f"params.yaml is not YAML: {error}") from error
    variants: dict[str, Variant] = {}
    for section, kind in FAMILIES.items():
        family = Family.parse(getattr(file, section), f"params.yaml: {section}")
        kind.parse(family.defaults, f"params.yaml: {section}.defaults")
        for name, changes in family.variants.items():
            _check_name(name, variants, where := f"params.yaml: {section}.variants.{name}")
            variants[name] = Variant(section, kind.parse(family.defaults | changes, where), changes)
    if missing := [name for name in MAIN if name not in variants]:
        raise ColocError(f"params.yaml: the papers' tables need the variants {', '.join(missing)}")
    datasets = {}
    for name, entry in file.datasets.items():
        _check_name(name, ("voc07", "coco", "sample", "sample-train"), where := f"params.yaml: datasets.{name}")
        datasets[name] = dataset = Dataset.parse(entry, where)
        if unknown := [method for method in dataset.methods if method not in MAIN]:
            raise ColocError(f"{where}.methods: unknown {unknown[0]!r}; the valid ones are {', '.join(MAIN)}")
        if (name in ("od100", "youtube")) == bool(dataset.folder):
            raise ColocError(f"{where}: od100 and youtube take no `folder`, and any other data set needs one")
    studies = Studies.parse(file.studies, "params.yaml: studies")
    return Params(file.benchmark, file.subset, file.training, datasets, variants, studies)


@cache
def load() -> Params:
    return parse(Path("params.yaml").read_bytes())
