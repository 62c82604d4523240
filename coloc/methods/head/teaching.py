"""How the shipped head is made: DETR boxes some unlabelled images, and the head learns them, without their classes."""

from functools import partial
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from PIL import Image

from coloc import boxes, images
from coloc.backbones import devices
from coloc.backbones.networks import NETWORKS
from coloc.backbones.runner import Photo
from coloc.grids import turned
from coloc.methods.base import Group
from coloc.methods.head.network import Head
from coloc.methods.head.training import Example, Schedule, shown, train
from coloc.parallel import each

SCHEDULE = Schedule(steps=4000, batch=16, rate=1e-2, dropout=0.1)
SURE, POSSIBLE = 0.8, 0.3  # DETR's objectness from which a box is taught, and from which it is at least not background
SAME = 0.7  # the overlap at which two of DETR's boxes are one
VIEWS = (  # besides the whole image: the grids that a cropped view may have, and the least share of its width
    ([(17, 23), (23, 17), (20, 20)], 0.45),
    ([(12, 16), (16, 12), (14, 14)], 0.75),  # for `--fast`
)
MOSAIC = (18, 22)  # the grid of a view that holds four images, which makes things small and many
HELD_OUT = {"bird": 16, "bus": 6, "cow": 21, "motorbike": 4, "sofa": 63}  # VOC's classes, with COCO's ids
DINO = NETWORKS["dinov2"]


def teacher(photo: Photo) -> np.ndarray:
    """DETR's boxes (k, 6): fractions, 1 if it is sure, and COCO's id of the class."""
    found = photo.features(NETWORKS["detr"])
    kept = boxes.suppress(found["boxes"], found["objectness"], SAME)
    kept = kept[found["objectness"][kept] > POSSIBLE]
    return np.c_[found["boxes"][kept], found["objectness"][kept] > SURE, found["classes"][kept].argmax(1)]


def _crop(
    source: images.Source, taught: np.ndarray, size: tuple[int, int], least: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A random part of an image as pixels of `size`, and its boxes."""
    rgb = images.read(source).rgb
    sides = np.divide(size, rgb.size) / np.divide(size, rgb.size).max() * rng.uniform(least, 1)
    corner = rng.random(2) * (1 - sides)
    window = np.r_[corner, corner + sides].clip(0, 1)
    pixels = np.array(rgb.resize(size, Image.Resampling.BICUBIC, tuple(window * np.tile(rgb.size, 2))))
    turn = int(rng.random() < 0.5)
    return turned(pixels, turn), shown(taught, np.r_[window, turn])


def _examples(group: Group, taught: dict[int, np.ndarray], index: int) -> list[Example]:
    rng, views = np.random.default_rng(index), []
    for grids, least in VIEWS:
        rows, columns = grids[rng.integers(len(grids))]
        views.append(
            _crop(group.sources[index], taught[index], (columns * DINO.stride, rows * DINO.stride), least, rng)
        )
    height, width = np.multiply(MOSAIC, DINO.stride).tolist()
    x, y = (rng.uniform(0.35, 0.65, 2) * [width, height]).astype(int).tolist()
    canvas, placed = np.zeros((height, width, 3), np.uint8), []
    quarters = (0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)
    for i, (x0, y0, x1, y1) in zip([index, *rng.choice(list(taught), 3)], quarters, strict=True):
        canvas[y0:y1, x0:x1], some = _crop(group.sources[i], taught[i], (x1 - x0, y1 - y0), 0.7, rng)
        placed.append((some * [*(x1 - x0, y1 - y0) * 2, 1] + [*(x0, y0) * 2, 0]) / [*(width, height) * 2, 1])
    views.append((canvas, np.concatenate(placed)))
    run = partial(devices.run, DINO, device=group.runner.device, precision=group.runner.precision)
    whole = Example.of(group.photo(index).features(DINO), taught[index][:, :5])
    return [whole, *(Example.of(run(pixels), some) for pixels, some in views)]


def teach(group: Group, path: Path, held_out: bool = False) -> None:
    """Train a head on a group's images; if `held_out`, without those in which DETR sees any of those classes."""
    without = list(HELD_OUT.values()) if held_out else []
    taught = {i: found for i, found in enumerate(group.all(teacher)) if not np.isin(found[:, 5], without).any()}
    examples = [example for some in each(partial(_examples, group, taught), taught) for example in some]
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        fresh = Head()
    path.write_bytes(safetensors.numpy.save(train(fresh, examples, SCHEDULE, group.runner.progress).arrays()))
