"""YOLO: a text file for each image, with a line for each box or polygon, in fractions of the image."""

import json
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from coloc.detections import Detections
from coloc.formats import pictures
from coloc.formats.records import CREDIT, Item, blaming, gather, printable, shape
from coloc.formats.split import validation_mask
from coloc.parallel import each

NAME_FILES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names")
LINE = re.compile(r"\s*(\S.*?)((?:\s+[-+]?[\d.]+(?:[eE][-+]?\d+)?)+)\s*")
OVERHANG = 0.5  # by which a value may leave 0..1, as boxes that cross the edge do. Pixels lie far beyond


class Description(NamedTuple):
    names: dict[str, str]  # by number
    keypoints: bool = False  # whether they follow each box


def describe(path: Path) -> Description:
    """Read one of `NAME_FILES`."""
    with blaming(path, "class names in UTF-8"):
        if not path.suffix.startswith(".y"):
            lines = path.read_text("utf-8-sig").strip().splitlines()
            return Description({str(number): name.strip() for number, name in enumerate(lines)})
        try:
            document = yaml.load(path.read_bytes(), yaml.BaseLoader)  # all text, so that a class may be called `no`
        except yaml.YAMLError as error:
            raise ValueError(str(error).splitlines()[0]) from error
        names = document.get("names", [])
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        return Description({str(number): name for number, name in pairs}, "kpt_shape" in document)


def read(path: Path, description: Description | None = None) -> Detections:
    """A line is a class, then a box's centre, width and height or a polygon's points, then perhaps a confidence."""
    names, keypoints = description or Description({})
    shapes = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        with blaming(f"{path}, line {number}", "a class, then four fractions or a polygon"):
            if not (match := LINE.fullmatch(line)) or len(values := [*map(float, match[2].split())]) < 4:
                raise ValueError("too few numbers")
            if re.match(r"[\d.]+[\s,;]", match[1]):
                raise ValueError("one is not a number")
            name, values = re.sub(r"^(\d+)\.0*$", r"\1", match[1]), values[:4] if keypoints else values
            if not all(-OVERHANG <= value <= 1 + OVERHANG for value in values):
                raise ValueError("a value lies outside 0..1")
            score, is_box = values.pop() if len(values) % 2 else 1, len(values) == 4
            if is_box:
                x, y, w, h = values
                values = [x - w / 2, y - h / 2, x + w / 2, y + h / 2]
            shapes.append(shape(names.get(name, name), values, is_box, scores=score))
    return gather(shapes, 1, 1)


def _write_item(folder: Path, numbers: dict[str, int], item: Item, split: str) -> None:
    found, lines = item.detections, []
    for name, box, mask in zip(found.classes, found.fractions.clip(0, 1), found.masks, strict=True):
        values = (mask.polygon() / found.size).ravel() if mask else np.r_[(box[:2] + box[2:]) / 2, box[2:] - box[:2]]
        lines.append(f"{numbers[name]} {' '.join(f'{value:.6f}' for value in values)}\n")
    (folder / "labels" / split / f"{item.stem}.txt").write_text("".join(lines))
    pictures.write(item.source, folder / "images" / split, item.stem)


def write(items: Sequence[Item], classes: Sequence[str], description: Path) -> None:
    """data.yaml, with images/ and labels/ beside it, each split into train and val."""
    folder, numbers = description.parent, {name: number for number, name in enumerate(classes)}
    first = [numbers[item.detections.classes[0]] if len(item.detections) else len(classes) for item in items]
    held_out, names = validation_mask([item.source for item in items], first), [*map(printable, classes)]
    for kind, split in ((kind, split) for kind in ("images", "labels") for split in ("train", "val")):
        (folder / kind / split).mkdir(parents=True)
    for place in ("", "labels/train", "labels/val"):  # Label Studio looks in the first, and labelImg in the others
        (folder / place / "classes.txt").write_text("".join(f"{name}\n" for name in names), "utf-8")
    each(partial(_write_item, folder, numbers), items, np.where(held_out, "val", "train"))
    validation = "val" if held_out.any() else "train  # a single image cannot be split"
    lines = [f"# {CREDIT}", "train: images/train", f"val: images/{validation}", f"nc: {len(names)}"]
    description.write_text("\n".join([*lines, f"names: {json.dumps(names, ensure_ascii=False)}\n"]), "utf-8")
