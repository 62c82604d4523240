"""Maps over an image, and the descriptors taken from them."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import ndimage

from coloc.boxes import coverage
from coloc.jit import kernel
from coloc.parallel import each

_HALVES = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


@kernel()
def _look_up(table: np.ndarray, keys: np.ndarray) -> np.ndarray:
    values = np.empty(len(keys), table.dtype)
    for i in range(len(keys)):
        values[i] = table[keys[i]]
    return values


def floats(x: np.ndarray) -> np.ndarray:
    """As float32. Features are kept in float16, which a table widens several times faster than numpy does."""
    if x.dtype != np.float16:
        return x.astype(np.float32)
    return _look_up(_HALVES, x.ravel().view(np.uint16)).reshape(x.shape)


def cells(grid: np.ndarray) -> np.ndarray:
    """The descriptors of an (h, w, d) map, as (h w, d) in float32."""
    return floats(grid).reshape(-1, grid.shape[-1])


def moments(grids: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The mean (d,) and the covariance (d, d) of all the descriptors in some (h, w, d) maps."""
    width = grids[0].shape[-1]

    def sums(first: int) -> np.ndarray:
        total = np.zeros((width + 1, width))
        for x in map(cells, grids[first : first + 32]):
            total[0] += x.sum(0)
            total[1:] += x.T @ x
        return total

    means = sum(each(sums, range(0, len(grids), 32)), np.zeros(())) / sum(grid.size // width for grid in grids)
    return means[0], means[1:] - np.outer(means[0], means[0])


def unit(x: np.ndarray) -> np.ndarray:
    """Scale the last axis to length 1. Zero stays zero."""
    return x / (np.sqrt(np.einsum("...d,...d->...", x, x))[..., None] + 1e-9)


def pool(grid: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The mean of an (h, w, d) map within each of n fractional boxes, as (n, d)."""
    share = coverage(boxes, grid.shape)
    return share @ cells(grid) / (share.sum(1, keepdims=True) + 1e-9)


@lru_cache(256)
def _interpolation(cells: int, size: int) -> np.ndarray:
    return ndimage.zoom(np.eye(cells, dtype=np.float32), (size / cells, 1), order=1, grid_mode=True, mode="nearest")


def resize(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Bilinear interpolation of a small (..., h, w) map to the first two sizes of `shape`."""
    return _interpolation(values.shape[-2], shape[0]) @ values @ _interpolation(values.shape[-1], shape[1]).T


def turned(values: np.ndarray, turn: int) -> np.ndarray:
    """An (h, w, ...) array in one of eight ways. From 0 to 7, its bits mirror it, flip it, and then transpose it."""
    values = values[:, ::-1] if turn & 1 else values
    values = values[::-1] if turn & 2 else values
    return values.swapaxes(0, 1) if turn & 4 else values
