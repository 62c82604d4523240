"""Readers of label files. Each converts to the library's box convention."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from coloc import boxes, images
from coloc.errors import ColocError


class Label(NamedTuple):
    name: str
    x0: float
    y0: float
    x1: float
    y1: float
    difficult: bool = False
    truncated: bool = False


@contextmanager
def _blaming(place: object, expected: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, KeyError, AttributeError, ElementTree.ParseError) as error:
        raise ColocError(f"{place}: expected {expected} ({error})") from error


def read_voc(path: Path) -> list[Label]:
    """VOC XML, whose boxes are one-based and inclusive. A person's parts are not objects."""
    labels = []
    with _blaming(path, "VOC XML"):
        for item in ElementTree.fromstring(path.read_bytes().strip()).findall("object"):
            x0, y0, x1, y1 = (float(item.findtext(f"bndbox/{k}", k)) for k in ("xmin", "ymin", "xmax", "ymax"))
            flags = (item.findtext(k, "").strip().lower() in ("1", "true") for k in ("difficult", "truncated"))
            labels.append(Label(item.findtext("name", "").strip(), x0 - 1, y0 - 1, x1, y1, *flags))
    return labels


def read_yolo(path: Path, size: tuple[int, int]) -> list[Label]:
    """Lines of class, centre x, centre y, width and height, as fractions of the image's `size`."""
    labels = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if line.strip():
            with _blaming(f"{path}, line {number}", "a class and four fractions"):
                name, *numbers = line.split()
                x, y, w, h = fractions = list(map(float, numbers))
                if not all(-0.01 <= value <= 1.01 for value in fractions):
                    raise ValueError("a value lies outside 0..1")
            corners = np.array([x - w / 2, y - h / 2, x + w / 2, y + h / 2]) * np.tile(size, 2)
            labels.append(Label(name, *corners.tolist()))
    return labels


def read_coco(path: Path) -> dict[str, list[Label]]:
    """COCO JSON, by file name. Crowds are left out."""
    with _blaming(path, "COCO JSON"):
        document = json.loads(path.read_bytes())
        names = {category["id"]: category["name"] for category in document["categories"]}
        by_id: dict[int, list[Label]] = {image["id"]: [] for image in document["images"]}
        for item in document["annotations"]:
            x, y, w, h = map(float, item["bbox"])
            if not item.get("iscrowd") and math.isfinite(x + y + w + h):
                by_id[item["image_id"]].append(Label(names[item["category_id"]], x, y, x + w, y + h))
        return {image["file_name"]: by_id[image["id"]] for image in document["images"]}


def read_mask(path: Path, size: tuple[int, int]) -> list[Label]:
    """The box around a mask's non-zero first channel, scaled to the image's `size`; none if it is empty."""
    with Image.open(path) as image:
        mask = np.asarray(image.getchannel(0) if len(image.getbands()) > 1 else image) != 0
    box = boxes.around(mask) * np.tile(np.divide(size, mask.shape[::-1]), 2)
    return [Label("object", *box.tolist())] if mask.any() else []


READERS = {".xml": lambda path, _: read_voc(path), ".txt": read_yolo, ".png": read_mask}


def read_for(image: Path, labels: Path) -> list[Label]:
    """The labels of an image, from a VOC, YOLO or mask file."""
    return READERS[labels.suffix.lower()](labels, images.read(image, area=1).size)
