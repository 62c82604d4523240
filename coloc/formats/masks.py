"""Masks as PNG files, and the crops and cut-outs of boxes."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from coloc import boxes, images
from coloc.detections import Detections
from coloc.errors import ColocError
from coloc.formats import pictures
from coloc.formats.records import Item, blaming, gather, printable, shape, whole_pixels
from coloc.mask import Mask, numbered
from coloc.parallel import each

FEW = 64  # a mask with more values than this has many instances or soft edges, or is a photograph


def foreground(path: Path, channels: int = 3) -> np.ndarray:
    """The (h, w) pixels of a mask file that are not 0, in a palette's numbers or in any of its first `channels`."""
    with blaming(path, "a mask"), Image.open(path) as image:
        values = (
            np.max([*map(np.asarray, image.convert("RGB").split()[:channels])], 0)
            if len(image.getbands()) > 1
            else np.asarray(image)
        )
    shares = np.bincount(values.ravel()) / values.size
    if np.count_nonzero(shares) <= FEW:
        return values != 0
    if shares[0] + shares[-1] > 0.8 and shares[-1] > shares[1:-1].sum():  # two values, and soft edges between them
        return values > len(shares) / 2
    if shares[0] < 0.2:
        raise ColocError(f"{path}: expected a mask, but it looks like a photograph")
    return values != 0


def read(path: Path, channels: int = 3) -> Detections:
    """One box around the foreground; none if there is none."""
    pixels = foreground(path, channels)
    shapes = [shape("object", boxes.around(pixels), masks=Mask.of(pixels))] if pixels.any() else []
    return gather(shapes, *pixels.shape[::-1])


def rasterize(outlines: Sequence[Any], size: tuple[int, int], scale: Any = (1, 1)) -> np.ndarray:
    """The union of what the readers give as `masks`, in an image of `size`. Polygons are multiplied by `scale`."""
    from pycocotools import mask as coco

    (width, height), union = size, np.zeros(size[::-1], bool)
    for outline in outlines:
        if isinstance(outline, Mask):
            union |= outline.array(size)
            continue
        if isinstance(outline, list):
            polygons = [(np.reshape(one, (-1, 2)) * scale).ravel().tolist() for one in outline if len(one) >= 6]
            outline = coco.merge(coco.frPyObjects(polygons, height, width)) if polygons else None
        elif isinstance(outline["counts"], list):
            outline = coco.frPyObjects(outline, height, width)
        if outline:
            union |= resized(coco.decode(outline) > 0, size)
    return union


def resized(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.NEAREST))


def write(items: Sequence[Item], classes: Sequence[str], folder: Path) -> None:
    """A PNG for each image: 0 outside, and k on its k-th row."""

    def one(item: Item) -> None:
        canvas = numbered(item.detections.masks, item.detections.size)
        Image.fromarray(canvas).save(folder / f"{item.stem}.png", compress_level=1)

    folder.mkdir()
    each(one, items)


def write_crops(items: Sequence[Item], classes: Sequence[str], folder: Path) -> None:
    """Each box at full resolution: a JPEG, or with a mask a transparent PNG. Several classes get a folder each."""
    places = {name: folder / re.sub(r'^\.|^$|[/\\:*?"<>|]', "_", printable(name)) for name in classes}

    def one(item: Item) -> None:
        found = item.detections
        with images.opened(item.source) as picture:
            for k, (x0, y0, x1, y1) in enumerate(whole_pixels(found.boxes.clip(0, np.tile(found.size, 2)))):
                box = x0, y0, max(x1, x0 + 1), max(y1, y0 + 1)
                (place := places[found.classes[k]] if len(classes) > 1 else folder).mkdir(exist_ok=True)
                crop, mask = picture.rgb.crop(box), found.masks[k]
                if mask:
                    crop.putalpha(Image.fromarray(mask.pixels()).crop(tuple(np.subtract(box, mask[:2] * 2).tolist())))
                pictures.save(crop, place / f"{item.stem}-{k + 1}.{'png' if mask else 'jpg'}")

    folder.mkdir()
    each(one, items)
