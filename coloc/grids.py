"""Maps over an image, and the descriptors taken from them."""

from functools import lru_cache

import numpy as np
from scipy import ndimage

from coloc.boxes import coverage


def unit(x: np.ndarray) -> np.ndarray:
    """Scale the last axis to length 1. Zero stays zero."""
    return x / (np.sqrt(np.einsum("...d,...d->...", x, x))[..., None] + 1e-9)


def pool(grid: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The mean of an (h, w, d) map within each of n fractional boxes, as (n, d)."""
    share = coverage(boxes, grid.shape)
    return share @ grid.reshape(-1, grid.shape[-1]).astype(np.float32) / (share.sum(1, keepdims=True) + 1e-9)


@lru_cache(256)
def _interpolation(cells: int, size: int) -> np.ndarray:
    return ndimage.zoom(np.eye(cells, dtype=np.float32), (size / cells, 1), order=1, grid_mode=True, mode="nearest")


def resize(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Bilinear interpolation of a small (..., h, w) map to the first two sizes of `shape`."""
    return _interpolation(values.shape[-2], shape[0]) @ values @ _interpolation(values.shape[-1], shape[1]).T
