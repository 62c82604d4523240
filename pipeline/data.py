"""The stage that brings one data set into work/datasets/."""

import sys
import tomllib
from collections.abc import Iterable
from pathlib import Path

from coloc.backbones import cache
from coloc.datasets import published, record
from coloc.datasets.download import Origin
from coloc.errors import ColocError
from pipeline import params

UNAVAILABLE = "unavailable.txt"


def place(name: str) -> Path:
    return Path("work/datasets") / name


def _origin(name: str) -> Origin:
    """Downloads go beside the feature cache, where experiments' temporary copies find them too."""
    return Origin(cache.folder() / "datasets" / name, **tomllib.loads(Path("data/sources.toml").read_text())[name])


def _entries(name: str) -> Iterable[record.Entry]:
    chosen = params.load()
    match name:
        case "voc07":
            return published.voc07(_origin(name), chosen.subset)
        case "coco":
            return published.coco(_origin(name), Path("data/coco-ids.txt").read_text().split())
        case "od100":
            return published.od100(_origin(name))
        case "youtube":
            version = chosen.datasets[name].version
            return (published.youtube_v1 if version == "v1.0" else published.youtube_v2)(_origin(f"{name}-{version}"))
        case "sample" | "sample-train":
            from coloc.datasets import sample

            return sample.build(place(name) / "composed", *((6, True) if name == "sample-train" else ()))
    from coloc.datasets import folders

    return folders.read(Path(str(chosen.datasets[name].folder)).expanduser())


def main(name: str) -> None:
    """Only od100 and youtube may be missing. They then become empty data sets, with the reason beside them."""
    folder = place(name)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / UNAVAILABLE).unlink(missing_ok=True)
    try:
        entries = list(_entries(name))
    except ColocError as error:
        (folder / UNAVAILABLE).write_text(str(error))
        if name not in ("od100", "youtube"):
            raise ColocError(f"{name}: {error}") from error
        print(f"{name} is not run: {error}", file=sys.stderr)
        entries = []
    record.save(entries, folder)
