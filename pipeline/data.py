"""Data sets by name: from the user's copy, the cache or their mirrors."""

import os
import sys
from collections.abc import Iterable
from functools import lru_cache
from importlib import import_module
from pathlib import Path

from coloc import inputs
from coloc.backbones import cache
from coloc.datasets import folders
from coloc.datasets.download import Origin, user_folder
from coloc.datasets.record import Dataset, Entry
from coloc.errors import ColocError
from coloc.files import staged
from pipeline import params

FOLDER = Path("work/datasets")
VIDEOS = ("davis",)  # the sets whose images are frames, with neighbours to measure motion against
REQUIRED = ("voc07", "coco")  # without any other published set, its rows are recorded as not run


class Unavailable(ColocError):
    """A published data set is not at hand."""


def folder_of(name: str) -> Path | None:
    """Where a user's own data set lies: as params.yaml says, or for a study's, in COLOC_DATA."""
    chosen, user = params.load(), user_folder()
    if name in chosen.datasets and (folder := chosen.datasets[name].folder):
        return Path(folder).expanduser()
    return (user or Path()) / name if name in chosen.studies.folders and name not in params.sources() else None


def source_of(name: str) -> str:
    """Its name in data/sources.toml, which may hold a version."""
    versioned = f"{name}-{params.load().datasets.get(name, params.Dataset()).version}"
    return versioned if versioned in params.sources() else name


def entries(name: str, subset: int | None = None, download: bool = False) -> Iterable[Entry]:
    if name in params.BUILT:
        from coloc.datasets import sample

        return sample.build(FOLDER / name, *((6, True) if name == "sample-train" else ()))
    if folder := folder_of(name):
        return folders.read(folder)
    if not (source := params.sources().get(key := source_of(name))):
        valid = dict.fromkeys(["voc07", "sample", *params.load().datasets])
        raise ColocError(f"unknown data set {name!r}; the valid ones are {', '.join(valid)}")
    module, reader = source.pop("reader").split(".")
    listing = Path("data", source.pop("listing")).read_text("utf-8").splitlines() if "listing" in source else []
    origin = Origin(cache.folder() / "datasets" / key, listing=listing, offline=not download, **source)
    return getattr(import_module(f"coloc.datasets.{module}"), reader)(origin, *([subset] if name == "voc07" else []))


def stamp(places: Iterable[Path]) -> list[tuple[str, int, int]]:
    """Enough to notice that a user's files have changed, without reading them."""
    files = [file for place in places for file in (sorted(inputs.walk(place)) if place.is_dir() else [place])]
    return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.exists()]


@lru_cache(16)
def _load(name: str, subset: int | None, download: bool, state: str) -> Dataset:
    try:
        found = list(entries(name, subset, download))
    except ColocError as error:
        if source_of(name) in params.sources() or name in params.load().studies.folders:
            raise Unavailable(f"{name}: {error}") from error
        raise
    first = set(sorted({entry.image for entry in found})[:subset])
    return Dataset(entry for entry in found if entry.image in first)


def load(name: str, subset: int | None = None, download: bool = False) -> Dataset:
    """A data set, or its first `subset` images. It is read again only if it may have changed."""
    if subset is not None and (not isinstance(subset, int) or subset < 1):
        raise ColocError(f"subset: expected None or a number of images, not {subset!r}")
    folder = folder_of(name)
    state = source_of(name), os.getcwd(), user_folder(), cache.folder(), stamp([folder] if folder else [])
    return _load(name, subset, download, repr(state))


def subset_of(name: str) -> int | None:
    """params.yaml's `subset` is of the benchmark."""
    return params.load().subset if name == params.load().benchmark else None


def scope(name: str, subset: int | None) -> str:
    """What a table has to say about its images."""
    notes = [f"a subset: the first {subset:,} images of {name.upper() if name == 'voc07' else name}"] if subset else []
    notes += ["YouTube-Objects v2.2, where the paper used v1.0"] if source_of(name) == "youtube-v2.2" else []
    return "; ".join(notes + (["the synthetic sample, which is no evidence"] if name == "sample" else []))


def main(name: str) -> None:
    """Fetch a data set, and write its digest for the stages that depend on it, or else why it cannot be had."""
    (reason := FOLDER / f"{name}-unavailable.txt").unlink(missing_ok=True)
    try:
        digest = load(name, subset_of(name), download=True).digest
    except Unavailable as error:
        with staged(reason) as draft:
            draft.write_text(str(error), "utf-8")
        if name in REQUIRED:
            raise
        print(f"Not run: {error}", file=sys.stderr)
        digest = "unavailable"
    with staged(FOLDER / f"{name}.txt") as draft:
        draft.write_text(f"{digest}\n", newline="\n")
