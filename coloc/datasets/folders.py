"""A user's own data set: a folder for each class, with VOC XML, YOLO text or masks."""

from collections.abc import Iterator
from pathlib import Path

from coloc import images
from coloc.datasets import labels
from coloc.datasets.record import Entry
from coloc.errors import ColocError

MASK_FOLDERS = ("GroundTruth", "masks")


def read(root: Path) -> Iterator[Entry]:
    """Labels lie beside an image as NAME.xml or NAME.txt, or as GroundTruth/NAME.png or masks/NAME.png.

    Where a class's labels use its folder's name, labels of other names are left out.
    """
    if not root.is_dir():
        raise ColocError(f"there is no folder {root}")
    labelled = False
    for folder in sorted(path for path in root.iterdir() if path.is_dir() and not path.name.startswith(".")):
        found = {}
        for path in (path for path in images.find(folder) if path.parent.name not in MASK_FOLDERS):
            masks = [path.parent / name / f"{path.stem}.png" for name in MASK_FOLDERS]
            files = [file for file in (path.with_suffix(".xml"), path.with_suffix(".txt"), *masks) if file.is_file()]
            found[path] = labels.read_for(path, files[0]) if files else []
        names = {label.name.casefold() for some in found.values() for label in some}
        names = {folder.name.casefold()} & names or names
        for path, some in found.items():
            some = [label for label in some if label.name.casefold() in names]
            labelled |= bool(some)
            yield Entry(folder.name, path.relative_to(root).as_posix(), path, some)
    if not labelled:
        raise ColocError(f"{root} holds no labelled image: expected a subfolder for each class")
