"""Score a CSV of boxes against a user's VOC, COCO or YOLO labels."""

import csv
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from coloc import images, scoring
from coloc.datasets import labels
from coloc.datasets.record import CORNERS, Entry, truth_table
from coloc.errors import ColocError
from coloc.result import COLUMNS


class Index:
    """Finds the file that goes with an image: one of the same stem, and of those the closest in its folders."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.by_stem = defaultdict(list)
        for path in paths:
            self.by_stem[PurePosixPath(path.replace("\\", "/")).stem].append(path)

    def __call__(self, image: str) -> str | None:
        name = PurePosixPath(image)
        paths = self.by_stem.get(name.stem, [])
        shared = [len({*name.parts} & {*PurePosixPath(path).parts}) for path in paths]
        best = [path for path, count in zip(paths, shared, strict=True) if count == max(shared)]
        if len(best) > 1:
            raise ColocError(f"{image} could go with {best[0]} or with {best[1]}; give a folder that holds one")
        return best[0] if best else None


def _read_labels(names: Iterable[str], place: Path, pictures: Path) -> dict[str, list[labels.Label]]:
    if not place.is_dir():
        listed = labels.read_coco(place)
        match = Index(listed)
        return {name: listed[key] for name in names if (key := match(name))}
    files = sorted(place.rglob("[!.]*.[xX][mM][lL]")) or sorted(place.rglob("[!.]*.[tT][xX][tT]"))
    match, picture = (Index(map(Path.as_posix, paths)) for paths in (files, images.find(pictures)))
    found = {}
    for name, file in ((name, Path(text)) for name in names if (text := match(name))):
        if file.suffix.lower() == ".xml":
            found[name] = labels.read_voc(file)
        elif image := picture(name):
            found[name] = labels.read_for(Path(image), file)
        else:
            raise ColocError(f"YOLO labels need the size of {name}, which is not under {pictures}; pass --images")
    return found


def _read_boxes(path: Path) -> pd.DataFrame:
    """The CSV that `coloc localize` writes, also after a spreadsheet has saved it."""
    numbers = [*CORNERS, "score"]
    try:
        text = {"dtype": str, "keep_default_na": False, "encoding": "utf-8-sig", "encoding_errors": "surrogateescape"}
        table = pd.read_csv(path, sep=None, engine="python", **text).rename(columns=lambda name: name.strip().lower())
    except (ValueError, csv.Error) as error:
        raise ColocError(f"{path} is not a CSV file: {str(error).strip()}") from error
    if missing := [name for name in COLUMNS if name not in table]:
        raise ColocError(f"{path}: its first line lacks the columns {', '.join(missing)}")
    table = table.fillna("").query("image != '' and status != 'unreadable'")
    values = table[numbers].apply(lambda column: pd.to_numeric(column.str.replace(",", "."), errors="coerce"))
    for row, column in np.argwhere(~np.isfinite(values.to_numpy(float))):
        raise ColocError(f"{path}: the {numbers[column]} of {table['image'].iloc[row]} is not a number")
    return table.assign(**values)


def evaluate(boxes: Path, place: Path, pictures: Path | None = None, name: str | None = None) -> dict[str, float]:
    """CorLoc, mean IoU and AP50 over the images that have a label (called `name`, if that is given)."""
    table = _read_boxes(boxes)
    found = _read_labels(table["image"].unique(), place, pictures or place)
    known = {label.name for some in found.values() for label in some}
    if name is not None and name not in known:
        raise ColocError(f"no label is called {name!r}; there are {', '.join(sorted(known)) or 'none'}")
    # Without --name, a box answers to the labels that are named as its class, or else to any label.
    table = table.assign(**{"class": table.get("class", "")})
    entries = []
    for group, image in table[["class", "image"]].drop_duplicates().to_numpy():
        wanted = {name or group} & known or known
        entries.append(Entry(group, image, Path(), [x for x in found.get(image, []) if x.name in wanted]))
    truth = truth_table(entries)
    if truth.empty or truth["difficult"].all():
        raise ColocError(f"no image of {boxes} has a label in {place}")
    best = scoring.score(table.drop_duplicates("image"), truth).dropna(subset="instance")
    return {
        "images": len(best),
        "unlabelled": table["image"].nunique() - len(best),
        "corloc": round(scoring.corloc(best, "instance").mean(), 1),
        "mean_iou": round(best["instance"].mean(), 3),
        "ap50": round(scoring.average_precision(table[table["image"].isin(best["image"])], truth), 1),
    }
