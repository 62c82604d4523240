"""Small objects: a coarse pass over tiles finds where to look, and a crop around each such place gives its boxes."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from coloc import boxes
from coloc.backbones.networks import transformer
from coloc.backbones.runner import Photo
from coloc.methods.consensus.views import View

TILE, CROP = 20, 14  # patches along a side
COARSE, FINE = 2.8, 5.6  # patches across a typical object, in a tile and in a crop. More cost time, with the square
OVERLAP = 0.25  # of neighbouring tiles, so that an object on a seam lies whole in one of them
MOST_TILES = MOST_CROPS = 600  # for an image. Beyond that, tiles grow and the faintest places get no crop
CROPS_A_TILE = 6  # on average
WORTH = 0.004  # the strength from which a place gets a crop. Lower finds a little more, in more time
CUT = 0.4  # what a box that the edge of its tile cuts is still worth
SAME, DISTINCT = 0.5, 0.45  # the overlaps from which boxes are averaged, and from which the weaker is dropped
NESTED = 0.3  # what a box is still worth that lies within a stronger one, or around it
Propose = Callable[[View], tuple[np.ndarray, np.ndarray]]  # boxes in fractions of a view, and their strengths


def grid(size: tuple[int, int], side: float) -> list[np.ndarray]:
    """Square windows of about `side` pixels that cover an image, in its fractions."""
    while True:
        sides = np.minimum(side, size)
        counts = [
            math.ceil((whole - part) / ((1 - OVERLAP) * part) - 0.1) + 1
            for whole, part in zip(size, sides, strict=True)
        ]
        if math.prod(counts) <= MOST_TILES:
            break
        side *= 1.1
    sides = np.where(np.equal(counts, 1), size, sides)
    xs, ys = (np.linspace(0, whole - part, count) for whole, part, count in zip(size, sides, counts, strict=True))
    return [np.array([x, y, x + sides[0], y + sides[1]]) / np.tile(size, 2) for y in ys for x in xs]


def square(centre: np.ndarray, side: float, size: tuple[int, int]) -> np.ndarray:
    """A window around a point, moved to lie within the image. From pixels to fractions."""
    side = min(side, *size)
    corner = np.clip(centre - side / 2, 0, np.subtract(size, side))
    return np.r_[corner, corner + side] / np.tile(size, 2)


def _proposals(propose: Propose, views: Iterable[View], windows: Iterable[np.ndarray]) -> np.ndarray:
    """(k, 5): boxes in fractions of the image, and strengths."""
    found = [np.zeros((0, 5))]
    for view, window in zip(views, windows, strict=True):
        corners, strengths = propose(view)
        cut = np.c_[
            (corners[:, :2] < 0.02) & (window[:2] > 1e-6), (corners[:, 2:] > 0.98) & (window[2:] < 1 - 1e-6)
        ].any(1)
        found.append(
            np.c_[boxes.from_window(corners, window), strengths * np.where(cut, CUT, 1)][strengths > WORTH / 4]
        )
    return np.concatenate(found)


def _crops(coarse: np.ndarray, size: tuple[int, int], typical: float, patch: float, most: int) -> list[np.ndarray]:
    """Around the strongest places first. One crop serves all the boxes that lie well inside it."""
    waiting, windows = coarse[np.argsort(-coarse[:, 4], kind="stable")], list[np.ndarray]()
    waiting = waiting[waiting[:, 4] > WORTH, :4]
    while len(waiting) and len(windows) < most:
        box = waiting[0] * np.tile(size, 2)
        own = math.sqrt(math.sqrt(boxes.area(box)) * typical)  # between its size and the typical one
        side = max(own * CROP / FINE, 1.4 * (box[2:] - box[:2]).max())
        window = square((box[:2] + box[2:]) / 2, side, size)
        if side / CROP > 0.8 * patch or side > min(size):  # it is large enough as it is
            waiting = waiting[1:]
            continue
        inner = window + np.r_[window[2:] - window[:2], window[:2] - window[2:]] * 0.05 * ((window > 0) & (window < 1))
        windows.append(window)
        waiting = waiting[1:][boxes.within(waiting[1:], inner)[1] < 0.95]
    return windows


def _merged(coarse: np.ndarray, fine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An object gets one box, however many windows saw it. Where both passes did, their strengths add up."""
    every, is_fine = np.r_[coarse, fine], np.arange(len(coarse) + len(fine)) >= len(coarse)
    top = np.argsort(-every[:, 4], kind="stable")[: 8 * MOST_CROPS]
    corners, strengths, is_fine, merged = every[top, :4], every[top, 4], is_fine[top], []
    alive = np.ones(len(top), bool)
    for i in (i for i in range(len(top)) if alive[i]):
        overlaps = boxes.iou(corners[i], corners)
        near = np.where(overlaps > SAME, strengths, 0)
        near[i], alive[overlaps > DISTINCT] = strengths[i], False
        merged.append([*near @ corners / near.sum(), near[is_fine].max(initial=0) + near[~is_fine].max(initial=0)])
    found = np.reshape(merged, (-1, 5))
    found = found[np.argsort(-found[:, 4], kind="stable")]
    areas = boxes.area(found[:, :4])
    nested = [
        (boxes.overlap(box[:4], found[:k, :4]) > 0.7 * np.minimum(areas[k], areas[:k])).any()
        for k, box in enumerate(found)
    ]
    found[:, 4] *= np.where(nested, NESTED, 1)
    found = found[np.argsort(-found[:, 4], kind="stable")]
    return found[:, :4], found[:, 4]


def search(
    photo: Photo, whole: View, typical: float, propose: Propose, crops: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Any boxes in fractions and their strengths, best first, for objects about `typical` pixels across."""
    size = tuple(whole.features["size"].tolist())
    side = 2 ** (round(2 * math.log2(TILE * typical / COARSE)) / 2)  # in steps, so that classes and rounds share tiles
    patch = size[0] / whole.grid[1]
    if side / TILE > 0.75 * patch:
        windows, views = [np.array([0.0, 0, 1, 1])], iter([whole])
    else:
        windows = grid(size, side)
        views, patch = (
            map(View, photo.windows(transformer(patches=TILE**2), windows)),
            (windows[0][2] - windows[0][0]) * size[0] / TILE,
        )
    coarse = _proposals(propose, views, windows)
    closer = _crops(coarse, size, typical, patch, min(CROPS_A_TILE * (len(windows) + 1), MOST_CROPS)) if crops else []
    views = map(View, photo.windows(transformer(patches=CROP**2), closer, keep=False))
    return _merged(coarse, _proposals(propose, views, closer))
