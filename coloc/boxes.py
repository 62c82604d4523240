"""Boxes: float x0, y0, x1, y1; zero-based, with the right and bottom edges exclusive."""

from typing import Any

import numpy as np
import scipy  # its submodules load at their first use


def area(boxes: np.ndarray) -> np.ndarray:
    return np.maximum(boxes[..., 2] - boxes[..., 0], 0) * np.maximum(boxes[..., 3] - boxes[..., 1], 0)


def overlap(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The area that boxes (..., 4) share; they broadcast."""
    width, height = (np.minimum(a[..., i + 2], b[..., i + 2]) - np.maximum(a[..., i], b[..., i]) for i in (0, 1))
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Intersection over union of boxes (..., 4); they broadcast."""
    shared = overlap(a, b)
    return shared / np.maximum(area(a) + area(b) - shared, 1e-12)


def enclose(boxes: np.ndarray) -> np.ndarray:
    """The one box around (n, 4) boxes."""
    return np.concatenate([boxes[:, :2].min(0), boxes[:, 2:].max(0)])


def around(mask: np.ndarray) -> np.ndarray:
    """The tight box around each (..., h, w) mask, in its own cells. An empty mask gives its whole extent."""
    spans: list[Any] = [mask.any(-2), mask.any(-1)]
    low, high = [s.argmax(-1) for s in spans], [s.shape[-1] - s[..., ::-1].argmax(-1) for s in spans]
    return np.stack(low + high, -1, dtype=float)


def fractions(boxes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Turn boxes in the cells of an (h, w) map into fractions of it."""
    return boxes / np.array(shape[::-1] * 2)


def components(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Label the 8-connected components from 1, and return the labels and each component's box."""
    labels, _ = scipy.ndimage.label(mask, np.ones((3, 3)))
    found = [(x.start, y.start, x.stop, y.stop) for y, x in scipy.ndimage.find_objects(labels)]
    return labels, np.array(found, float).reshape(-1, 4)


def coverage(boxes: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
    """How much of each cell of an (h, w) grid lies in each of n fractional boxes, as (n, h w)."""

    def along(low: np.ndarray, high: np.ndarray, cells: int) -> np.ndarray:
        return np.diff(np.arange(cells + 1).clip(low[:, None] * cells, high[:, None] * cells))

    rows, columns = along(boxes[:, 1], boxes[:, 3], grid[0]), along(boxes[:, 0], boxes[:, 2], grid[1])
    return (rows[:, :, None] * columns[:, None, :]).reshape(len(boxes), grid[0] * grid[1]).astype(np.float32)


def suppress(boxes: np.ndarray, scores: np.ndarray, threshold: float) -> np.ndarray:
    """Non-maximum suppression: the indices that stay, best first."""
    clash, alive, kept = iou(boxes[:, None], boxes) > threshold, np.ones(len(boxes), bool), []
    for i in np.argsort(-scores, kind="stable"):
        if alive[i]:
            kept.append(i)
            alive &= ~clash[i]
    return np.array(kept, int)


def within(boxes: np.ndarray, window: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Boxes in fractions of a window, cut off at its edges, and the share of each that it shows.

    A fifth number of the window turns them, as `grids.turned` turns its pixels.
    """
    moved, turn = (boxes - np.tile(window[:2], 2)) / np.tile(window[2:4] - window[:2], 2), int(window[4:].sum())
    seen = moved.clip(0, 1)
    for bit, axis in ((1, 0), (2, 1)):
        if turn & bit:
            seen[:, [axis, axis + 2]] = 1 - seen[:, [axis + 2, axis]]
    return seen[:, [1, 0, 3, 2]] if turn & 4 else seen, area(seen) / np.maximum(area(moved), 1e-12)


def from_window(boxes: np.ndarray, window: np.ndarray) -> np.ndarray:
    """Boxes in fractions of a window that is not turned, in the window's own units."""
    return boxes * np.tile(window[2:4] - window[:2], 2) + np.tile(window[:2], 2)


def widened(corners: np.ndarray, margin: float) -> np.ndarray:
    """Boxes in fractions, with `margin` of their sides added all round, as far as the image goes."""
    sides = corners[..., 2:] - corners[..., :2]
    return (corners + margin * np.concatenate([-sides, sides], -1)).clip(0, 1)
