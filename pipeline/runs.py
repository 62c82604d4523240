"""A method's run on a data set. Stages and notebooks both ask `get`."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from coloc import images, inputs, methods
from coloc.errors import ColocError
from coloc.methods.base import Method
from coloc.scoring import CORNERS, PAIR, PROTOCOLS
from pipeline import code, constants, data, localize, params, store
from pipeline.store import Run


def _content(place: Path) -> str:
    files = inputs.find(place) if place.is_dir() else [place] if place.exists() else []
    listed = [(file.relative_to(place).as_posix(), images.digest(file)) for file in files]
    return hashlib.sha256(repr(listed).encode()).hexdigest()[:16]


def describe(method: Method, dataset: str) -> dict[str, Any]:
    """All that a method's boxes depend on, but for the images and the code."""
    return {
        "method": type(method).__name__,
        "settings": method.model_dump(mode="json"),
        "constants": constants.describe(method, dataset),
        "inputs": [*map(_content, method.inputs())],
    }


def get(
    method: Method, dataset: str, subset: int | None = None, label: str = "", into: Path | None = None, new: bool = True
) -> Run:
    """The stored run if it matches; or else a `new` one, from cached features where there are any."""

    def compute(download: bool) -> Any:
        return localize.run(constants.supplied(method, dataset, download), data.load(dataset, subset, download), label)

    about = {"supervision": method.supervision(), "protocol": method.protocol, "scope": data.scope(dataset, subset)}
    made_by = code.digest([type(method).__module__, localize.__name__], video=dataset in data.VIDEOS)
    return store.get(describe(method, dataset), [(dataset, subset)], made_by, compute if new else None, about, into)


def of(
    variants: Mapping[str, Any], family: str, dataset: str, subset: int | None = None, new: bool = True
) -> dict[str, Run]:
    """The runs of a notebook's variants. All the settings are checked before any is run."""
    if not isinstance(variants, Mapping) or not variants:
        raise ColocError(
            f"variants: expected names with their settings, as in {{'mine': {{'k': 10}}}}, not {variants!r}"
        )
    chosen = {name: params.method(name, changes, family) for name, changes in variants.items()}
    return {name: get(method, dataset, subset, name, new=new) for name, method in chosen.items()}


def listed(dataset: str) -> dict[str, Run]:
    """The stored runs that params.yaml lists for one of its `datasets`; none if it is not among them."""
    entry = params.load().datasets.get(dataset)
    return of(dict.fromkeys(entry.methods), "baselines", dataset, new=False) if entry else {}


def main(dataset: str, variant: str | None = None) -> None:
    """The stage. A data set that cannot be had leaves its earlier runs as they are."""
    chosen, folder = params.load(), store.COMMITTED / dataset
    for name in [variant] if variant else chosen.datasets[dataset].methods:
        family, _, method, _ = chosen.variants[name]
        get(method, dataset, data.subset_of(dataset), name, into=folder / family / name)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "NOT-RUN").unlink(missing_ok=True)
    if not any(folder.iterdir()):
        (folder / "NOT-RUN").write_text(f"No method has been run on {dataset}: the data set was not there.\n")


def external(dataset: str) -> None:
    """The stage that scores the boxes under `external` in params.yaml."""
    chosen, folder = params.load(), store.COMMITTED / dataset / "external"
    for name in chosen.of("external"):
        get(chosen.variants[name].method, dataset, data.subset_of(dataset), name, into=folder / name)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "README").write_text("The runs of the boxes that params.yaml lists under `external`.\n", newline="\n")


def plain(dataset: str) -> None:
    """The stage that writes the first seed of each method as plain CSV."""
    for name, variant in params.load().variants.items():
        if name in methods.METHODS and variant.on_benchmark and name != "whole-image":
            boxes = get(variant.method, dataset, data.subset_of(dataset), name).boxes
            store.write_table(
                store.COMMITTED / dataset / f"{name}.csv", boxes.query("seed == 0")[[*PAIR, *CORNERS, *PROTOCOLS]]
            )
