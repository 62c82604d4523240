"""The labelling tools' own formats, which are only read: CVAT's XML, labelme's JSON and Label Studio's JSON."""

import re
from typing import Any
from xml.etree import ElementTree

import numpy as np

from coloc.detections import Detections
from coloc.formats.records import Labelled, gather, labelled, shape


def _turned(box: Any, degrees: float, pivot: Any) -> np.ndarray:
    """The corners of a box, turned clockwise."""
    x0, y0, x1, y1 = box
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return (np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1]]) - pivot) @ [[cos, sin], [-sin, cos]] + pivot


def _cvat_shape(item: ElementTree.Element) -> dict[str, Any] | None:
    def numbers(*keys: str) -> np.ndarray:
        return np.array([item.attrib[key] for key in keys], float)

    if item.tag == "polygon":
        return shape(item.get("label"), re.split("[,;]", item.attrib["points"]), is_box=False)
    if item.tag == "box":
        box = numbers("xtl", "ytl", "xbr", "ybr")
    elif item.tag == "mask":
        box = np.r_[numbers("left", "top"), numbers("left", "top") + numbers("width", "height")]
    elif item.tag == "ellipse":
        box = np.r_[numbers("cx", "cy") - numbers("rx", "ry"), numbers("cx", "cy") + numbers("rx", "ry")]
    else:
        return None
    degrees = float(item.get("rotation", 0))
    return shape(item.get("label"), _turned(box, degrees, (box[:2] + box[2:]) / 2) if degrees else box)


def read_cvat(root: ElementTree.Element, prefix: str = "") -> list[Labelled]:
    """CVAT for images. Points, lines and tags are no boxes."""
    if root.find("track") is not None:
        raise ValueError("it holds tracks; export as CVAT for images")
    found = []
    for image in root.findall("image"):
        shapes = [one for one in map(_cvat_shape, image) if one]
        found.append(labelled(prefix + image.attrib["name"], gather(shapes, image.get("width"), image.get("height"))))
    return found


def read_labelme(document: dict[str, Any]) -> Detections:
    shapes = []
    for item in document["shapes"]:
        kind, points = item.get("shape_type") or "polygon", np.array(item["points"], float)
        if kind == "circle":
            radius = np.linalg.norm(points[1] - points[0])
            points = np.array([points[0] - radius, points[0] + radius])
        if kind not in ("point", "points", "line", "linestrip"):
            shapes.append(shape(item["label"], points, kind != "polygon", difficult=bool(item.get("difficult"))))
    return gather(shapes, document.get("imageWidth"), document.get("imageHeight"))


def read_label_studio(tasks: list[dict[str, Any]], prefix: str = "") -> list[Labelled]:
    """The full JSON export, which gives percentages. Of several annotations of a task, the last counts."""
    found = []
    for task in tasks:
        if not (done := [one for one in task["annotations"] if not one.get("was_cancelled")]):
            continue
        shapes, size = [], np.array([100, 100])
        for item in done[-1]["result"]:
            if names := item.get("value", {}).get("rectanglelabels") or item.get("value", {}).get("polygonlabels"):
                value, size = item["value"], np.array([item["original_width"], item["original_height"]])
                if "points" in value:
                    shapes.append(shape(names[0], np.array(value["points"]) * size / 100, is_box=False))
                    continue
                corner, sides = np.array([[value["x"], value["y"]], [value["width"], value["height"]]]) * size / 100
                shapes.append(shape(names[0], _turned([*corner, *corner + sides], value.get("rotation", 0), corner)))
        name = task["data"].get("image") or next(iter(task["data"].values()))
        found.append(labelled(prefix + name, gather(shapes, *(size if shapes else (0, 0)))))
    return found
