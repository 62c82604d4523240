"""A user's labels, in any format: find them, match them to images, and bring them to the images' size."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from coloc import inputs
from coloc.detections import Detections
from coloc.errors import ColocError
from coloc.formats import coco, masks, matching, table, tools, voc, yolo
from coloc.formats.records import Labelled, blaming, labelled

EXPECTED = "COCO, labelme or Label Studio JSON, VOC or CVAT XML, YOLO text, PNG masks, or coloc's CSV"
SET_ASIDE = "kept"  # the folder of an export that holds what a later run would have replaced
ROUNDING = 0.02  # by which a resized copy's shape, or a box at its edge, may be off


def _json(path: Path, name: str, prefix: str) -> list[Labelled]:
    with blaming(path, "COCO, labelme or Label Studio JSON"):
        document = json.loads(path.read_bytes())
        if isinstance(document, dict) and "shapes" in document:
            return [_of_one_image(name, prefix, document.get("imagePath") or "", tools.read_labelme(document))]
        if isinstance(document, dict) and "images" in document:
            return coco.read(document, prefix)
        if isinstance(document, list) and document and isinstance(document[0], dict) and "annotations" in document[0]:
            return tools.read_label_studio(document, prefix)
    return []


def _xml(path: Path, name: str, prefix: str) -> list[Labelled]:
    with blaming(path, "VOC or CVAT XML"):
        if (root := voc.parse(path)).tag == "annotations":
            return tools.read_cvat(root, prefix)
        if root.tag == "annotation":
            return [_of_one_image(name, prefix, root.findtext("filename", "").strip(), voc.read(root))]
    return []


def _of_one_image(name: str, prefix: str, stated: str, found: Detections) -> Labelled:
    """A file's own name counts before the one that it states, which is often left over from a copy."""
    image = PureWindowsPath(stated)
    if image.suffix and image.stem == Path(name).stem:
        return labelled(prefix + image.name, found)
    return labelled(name, found, stated and prefix + image.name)


def _description(folder: Path) -> yolo.Description | None:
    """The class names that lie in a folder of YOLO labels, or up to two folders above it."""
    for file in (place / name for place in [folder, *folder.absolute().parents[:2]] for name in yolo.NAME_FILES):
        if file.is_file() and (found := yolo.describe(file)).names:
            return found
    return None


def class_numbers(place: Path) -> dict[str, str]:
    """The names that YOLO labels give their numbers."""
    texts = (file for file in inputs.walk(place, exports=True) if file.suffix == ".txt")
    return next((found.names for file in islice(texts, 5) if (found := _description(file.parent))), {})


def _formats(place: Path) -> Iterator[list[Labelled]]:
    """The labels in a file or folder, format by format. Of an image that has several, the first counts."""
    if not place.exists():
        raise ColocError(f"{place} does not exist")
    root, description = (place if place.is_dir() else place.parent).absolute(), cache(_description)
    files = sorted(inputs.walk(root, exports=True)) if place.is_dir() else [place.absolute()]
    aside = {mark.parent for mark in root.glob(f"{SET_ASIDE}/*/{inputs.EXPORT_MARK}")} if place.is_dir() else set()
    files = [file for file in files if not aside or aside.isdisjoint(file.parents)]

    def named(suffix: str) -> Iterator[tuple[Path, str, str]]:
        for file in (file for file in files if file.suffix.lower() == suffix):
            name = file.as_posix()[len(root.as_posix()) :].lstrip("/")
            yield file, name, name.removesuffix(file.name)

    def text(file: Path) -> Detections:
        return yolo.read(file, description(file.parent) or description(root))

    yield [one for entry in named(".xml") for one in _xml(*entry)]
    yield [one for entry in named(".json") for one in _json(*entry)]
    yield [Labelled(name, partial(text, file)) for file, name, _ in named(".txt") if file.name not in yolo.NAME_FILES]
    if place.is_file() and place.suffix.lower() in (".csv", ".tsv"):
        yield table.read_labels(place)
    elif (
        place.is_dir() and (root / "boxes.csv").is_file() and not any(map(list, map(named, (".xml", ".json", ".txt"))))
    ):
        yield table.read_labels(root / "boxes.csv")
    pictures = [(file, name) for file, name, _ in named(".png")]
    in_folders = [(file, name) for file, name in pictures if file.parent.name.lower() in ("masks", "groundtruth")]
    if in_folders or not any(file.suffix.lower() in (".xml", ".json", ".txt", ".csv") for file in files):
        yield [Labelled(name, partial(masks.read, file)) for file, name in in_folders or pictures]


class Matched(NamedTuple):
    labels: dict[int, Detections]  # by the image's position, in the size that their file states
    entries: dict[int, str]  # the path under which each was found
    unused: list[str]  # labels that go with no image


def read(place: Path, names: Sequence[str], same: Callable[[list[int]], bool] = lambda _: False) -> Matched:
    """The labels of the images of those names. It is an error if there are none."""
    found = Matched({}, {}, [])
    for entries in _formats(place):
        pairs = matching.match(names, [entry.path for entry in entries], [entry.other for entry in entries], same)
        for i, k in pairs.items():
            if i not in found.labels:
                found.labels[i], found.entries[i] = entries[k].read(), entries[k].path
        if pairs or not found.labels:
            used = set(pairs.values())
            found.unused.extend(entry.path for k, entry in enumerate(entries) if k not in used)
    if not found.labels and not found.unused:
        raise ColocError(f"{place} holds no labels; expected {EXPECTED}")
    for i, name in enumerate(names):
        if i not in found.labels and any("\udc80" <= letter <= "\udcff" for letter in name):
            raise ColocError(f"the name {name!a} has no label, and is not UTF-8; save the file as UTF-8")
    if not found.labels:
        raise ColocError(
            f"no image has a label in {place}: an image is called {names[0]}, and a label {found.unused[0]}"
        )
    return found


def _turned(corners: np.ndarray, orientation: int) -> np.ndarray:
    """Boxes in fractions of an image as it is stored, in fractions of the upright one. For orientations 5 to 8."""
    corners = corners[:, [1, 0, 3, 2]]
    if orientation in (6, 7):
        corners[:, [0, 2]] = 1 - corners[:, [2, 0]]
    if orientation in (7, 8):
        corners[:, [1, 3]] = 1 - corners[:, [3, 1]]
    return corners


def is_unturned(labels: Detections, size: tuple[int, int], orientation: int) -> bool:
    """Whether they were drawn on a copy that was not turned upright: they state its shape, and fit in it."""
    if orientation < 5 or not all(labels.size) or abs(size[0] / size[1] - 1) < ROUNDING:
        return False
    return abs(labels.size[0] / labels.size[1] * size[0] / size[1] - 1) < ROUNDING


def fitted(labels: Detections, size: tuple[int, int], orientation: int = 1) -> Detections:
    """In pixels of the upright original, whatever copy they were drawn on. Their outlines are dropped."""
    boxes = labels.boxes
    if all(labels.size) and labels.size != size:
        if not is_unturned(labels, size, orientation):
            boxes = (labels.fractions * np.tile(size, 2)).round(3 if labels.size == (1, 1) else 6)
        elif labels.fractions.max(initial=0) <= 1 + ROUNDING:  # or else only the stated size was unturned
            boxes = (_turned(labels.fractions, orientation) * np.tile(size, 2)).round(6)
    return replace(labels, boxes=boxes, size=size, masks=None, scores=1.0, statuses="given")
