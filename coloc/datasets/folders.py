"""A user's own data set: a folder for each class, with labels in any format that `coloc evaluate` reads."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from coloc import images, inputs
from coloc.datasets.record import Entry
from coloc.detections import Detections
from coloc.errors import ColocError, UnreadableImage
from coloc.formats import labels

MASK_FOLDERS = ("GroundTruth", "masks")


def read_group(folder: Path) -> Iterator[Entry]:
    """Where the labels use the folder's name, those of other names are left out."""
    paths = [path for path in inputs.find(folder) if path.parent.name not in MASK_FOLDERS]
    has_labels = any(
        path.suffix.lower() in (".xml", ".txt", ".json") or path.parent.name in MASK_FOLDERS
        for path in inputs.walk(folder)
    )
    found = labels.read(folder, [path.relative_to(folder).as_posix() for path in paths]).labels if has_labels else {}
    names = {name.casefold() for some in found.values() for name in some.classes}
    names = {folder.name.casefold()} & names or names
    for i, path in enumerate(paths):
        try:
            some = labels.fitted(found[i], *images.shape(path)) if i in found else Detections(np.zeros((0, 4)))
        except UnreadableImage as error:
            raise ColocError(f"{path}: {error}") from error
        mask = next(filter(Path.is_file, (path.parent / name / f"{path.stem}.png" for name in MASK_FOLDERS)), None)
        own = np.array([name.casefold() in names for name in some.classes], bool)
        yield Entry(folder.name, path.relative_to(folder.parent).as_posix(), path, some[own], mask)


def read(root: Path) -> list[Entry]:
    if not root.is_dir():
        raise ColocError(f"there is no folder {root}")
    folders = sorted(path for path in root.iterdir() if path.is_dir() and not path.name.startswith("."))
    entries = [entry for folder in folders for entry in read_group(folder)]
    if not any(len(entry.labels) for entry in entries):
        raise ColocError(f"{root} holds no labelled image: expected a subfolder for each class")
    return entries
