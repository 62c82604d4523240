"""Results as CSV, COCO JSON, VOC XML, a YOLO data set, or crops.

Each writer takes the results by class name and a path to create. All but CSV leave out the images
that are absent or unreadable.
"""

import csv
import json
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from PIL import ExifTags, Image

from coloc import images
from coloc.formats.split import validation_mask
from coloc.localizers.group import Detection
from coloc.parallel import each
from coloc.result import COLUMNS, Result

Results = Mapping[str, Result]


class Item(NamedTuple):
    """An image in which the object was found."""

    index: int  # type: ignore[assignment]  # of its class
    label: str
    name: str
    stem: str  # a file name that no other item has
    source: images.Source
    detection: Detection


def printable(text: str) -> str:
    """Replace control characters, and the bytes of a file name that are not text."""
    return re.sub("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)


def _items(results: Results) -> Iterator[Item]:
    counts = Counter(PurePosixPath(name).stem.casefold() for result in results.values() for name in result.names)
    taken = set()
    for index, (label, result) in enumerate(results.items()):
        for name, source, detection in zip(result.names, result.sources, result.detections, strict=True):
            stem = PurePosixPath(name).stem
            if counts[stem.casefold()] > 1:
                stem = re.sub("[/.]", "_", name)[-60:]
                while stem.casefold() in taken or stem.casefold() in counts:
                    stem += "_"
            taken.add(stem.casefold())
            if detection.status == "found":
                yield Item(index, printable(label), name, stem, source, detection)


def write_csv(results: Results, path: Path) -> None:
    """With more than one class, a last column names it."""

    def inert(text: str, prefix: str) -> str:  # a spreadsheet would take these for formulas
        return prefix + text if text.lstrip().startswith(("=", "+", "-", "@")) else text

    several = len(results) > 1
    with path.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS + ["class"] * several)
        for label, result in results.items():
            writer.writerows(
                [inert(name, "./"), *rest] + [inert(label, "'")] * several for name, *rest in result.rows()
            )


def write_coco(results: Results, path: Path) -> None:
    listed, annotations = [], list[dict]()
    for number, item in enumerate(_items(results), 1):
        listed.append(
            {"id": number, "file_name": item.name, "width": item.detection.size[0], "height": item.detection.size[1]}
        )
        for (x0, y0, x1, y1), score in zip(item.detection.boxes.tolist(), item.detection.scores.tolist(), strict=True):
            width, height = round(x1 - x0, 1), round(y1 - y0, 1)
            ids = {"id": len(annotations) + 1, "image_id": number, "category_id": item.index + 1}
            annotations.append(
                ids | {"bbox": [x0, y0, width, height], "area": round(width * height, 2), "iscrowd": 0, "score": score}
            )
    categories = [{"id": number, "name": label} for number, label in enumerate(results, 1)]
    info = {"description": "Model-labelled by coloc"}
    path.write_text(json.dumps({"info": info, "images": listed, "annotations": annotations, "categories": categories}))


def _element(tag: str, content: object) -> ElementTree.Element:
    element = ElementTree.Element(tag)
    if isinstance(content, dict):
        element.extend(_element(*pair) for pair in content.items())
    else:
        element.text = printable(str(content))
    return element


def _whole_pixels(detection: Detection) -> list[list[int]]:
    return np.floor(detection.boxes + 0.5).astype(int).tolist()


def write_voc(results: Results, folder: Path) -> None:
    folder.mkdir()
    for item in _items(results):
        size = dict(zip(("width", "height", "depth"), (*item.detection.size, 3), strict=True))
        source = {"annotation": "Model-labelled by coloc"}
        root = _element("annotation", {"filename": item.name, "source": source, "size": size})
        for x0, y0, x1, y1 in _whole_pixels(item.detection):
            box = {"xmin": x0 + 1, "ymin": y0 + 1, "xmax": x1, "ymax": y1}
            root.append(_element("object", {"name": item.label, "truncated": 0, "difficult": 0, "bndbox": box}))
        ElementTree.indent(root)
        ElementTree.ElementTree(root).write(folder / f"{item.stem}.xml", "utf-8")


def _copy_for_training(source: images.Source, folder: Path, stem: str) -> None:
    """Copy a plain JPEG or PNG as it is. Write anything else upright, as a JPEG that any trainer reads."""
    if isinstance(source, Path):
        with Image.open(source) as image:
            upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
            suffix = upright and image.mode == "RGB" and {"JPEG": ".jpg", "PNG": ".png"}.get(image.format or "")
        if suffix:
            shutil.copyfile(source, folder / f"{stem}{suffix}")
            return
    images.read(source).rgb.save(folder / f"{stem}.jpg", quality=95)


def write_yolo(results: Results, description: Path) -> None:
    """data.yaml, with images/ and labels/ beside it, each split into train and val."""
    items, folder = list(_items(results)), description.parent
    held_out = validation_mask([item.source for item in items], [item.index for item in items])
    for kind, split in ((kind, split) for kind in ("images", "labels") for split in ("train", "val")):
        (folder / kind / split).mkdir(parents=True)

    def write(item: Item, split: str) -> None:
        corners = item.detection.boxes / np.tile(item.detection.size, 2)
        rows = np.c_[(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]]
        np.savetxt(folder / "labels" / split / f"{item.stem}.txt", rows, f"{item.index} %.6f %.6f %.6f %.6f")
        _copy_for_training(item.source, folder / "images" / split, item.stem)

    each(write, items, np.where(held_out, "val", "train"))
    names = json.dumps([printable(label) for label in results], ensure_ascii=False)  # JSON is YAML
    validation = "val" if held_out.any() else "train  # too few distinct images to hold any out"
    lines = ["# Model-labelled by coloc", "train: images/train", f"val: images/{validation}", f"nc: {len(results)}"]
    description.write_text("\n".join([*lines, f"names: {names}\n"]), "utf-8")


def write_crops(results: Results, folder: Path) -> None:
    """A JPEG for each box, at full resolution, in a folder for each class if there are several."""

    def write(item: Item) -> None:
        picture, place = images.read(item.source).rgb, folder / (item.label if len(results) > 1 else "")
        place.mkdir(exist_ok=True)
        for number, (x0, y0, x1, y1) in enumerate(_whole_pixels(item.detection), 1):
            picture.crop((x0, y0, x1, y1)).save(place / f"{item.stem}-{number}.jpg", quality=95)

    folder.mkdir()
    each(write, _items(results))


WRITERS: dict[str, tuple[Callable[[Results, Path], None], list[str]]] = {  # format: writer, and what it makes
    "csv": (write_csv, ["boxes.csv"]),
    "coco": (write_coco, ["annotations.json"]),
    "voc": (write_voc, ["Annotations"]),
    "yolo": (write_yolo, ["data.yaml", "images", "labels"]),
    "crops": (write_crops, ["crops"]),
}
