"""COCO JSON."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from coloc.formats import pictures
from coloc.formats.records import CREDIT, Item, Labelled, gather, labelled, shape
from coloc.images import Frame
from coloc.parallel import each


def read(document: dict[str, Any], prefix: str = "") -> list[Labelled]:
    """A crowd counts as difficult. Roboflow keeps an image's first name in `extra`."""
    names = {str(category["id"]): category["name"] for category in document["categories"]}
    shapes: dict[str, list[dict[str, Any]]] = {str(image["id"]): [] for image in document["images"]}
    for item in document["annotations"]:
        outline, crowd = item.get("segmentation") or None, bool(int(item.get("iscrowd") or 0))
        if item.get("bbox"):
            x, y, w, h = map(float, item["bbox"])
            points = [x, y, round(x + w, 8), round(y + h, 8)]
        else:
            points = [value for polygon in item["segmentation"] for value in polygon]
        flags = {key: (item.get("attributes") or {}).get(key) is True for key in ("difficult", "truncated")}
        flags |= {"crowd": crowd, "difficult": crowd or flags["difficult"]}
        shapes[str(item["image_id"])].append(shape(names[str(item["category_id"])], points, masks=outline, **flags))
    found = []
    for image in document["images"]:
        detections = gather(shapes[str(image["id"])], image.get("width"), image.get("height"))
        original = (image.get("extra") or {}).get("name")
        found.append(labelled(prefix + image["file_name"], detections, prefix + original if original else ""))
    return found


def write(items: Sequence[Item], classes: Sequence[str], path: Path) -> None:
    """Images keep the user's names. A video's frames are written to frames/, beside the file."""
    frames = [item for item in items if isinstance(item.source, Frame)]
    written = each(lambda item: pictures.write(item.source, path.parent / "frames", item.stem), frames)
    files = {item.name: f"frames/{file.name}" for item, file in zip(frames, written, strict=True)}
    numbers = {name: number for number, name in enumerate(classes, 1)}
    listed, annotations = [], list[dict[str, Any]]()
    for number, (name, _, _, found) in enumerate(items, 1):
        listed.append(
            {"id": number, "file_name": files.get(name, name), "width": found.size[0], "height": found.size[1]}
        )
        if name in files:
            listed[-1]["extra"] = {"name": name}
        for k, (x0, y0, x1, y1) in enumerate(found.boxes.tolist()):
            width, height, mask = round(x1 - x0, 8), round(y1 - y0, 8), found.masks[k]
            flags = {key: True for key in ("difficult", "truncated") if getattr(found, key)[k] and not found.crowd[k]}
            annotations.append(
                {"id": len(annotations) + 1, "image_id": number, "category_id": numbers[found.classes[k]]}
                | {"bbox": [x0, y0, width, height], "iscrowd": int(found.crowd[k]), "score": found.scores[k]}
                | {"area": int(mask.pixels().sum()) if mask else round(width * height, 2)}
                | {"segmentation": mask.run_lengths(found.size) if mask else []}
                | ({"attributes": flags} if flags else {})
            )
    categories = [{"id": number, "name": name, "supercategory": ""} for name, number in numbers.items()]
    head = {"info": {"description": CREDIT}, "licenses": []}
    path.write_text(json.dumps(head | {"images": listed, "annotations": annotations, "categories": categories}))
