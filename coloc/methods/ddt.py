"""The baselines on convolutional maps: SCDA, DDT and DDT+ (Wei et al. 2017, 2019)."""

from collections.abc import Iterable

import numpy as np
from scipy import linalg

from coloc import boxes


def _largest(mask: np.ndarray) -> np.ndarray:
    """The largest 8-connected component. An empty mask stands for the whole image."""
    labels, found = boxes.components(mask)
    return labels == np.bincount(labels.ravel())[1:].argmax() + 1 if len(found) else ~mask


def scda(grid: np.ndarray) -> np.ndarray:
    """SCDA's response: how much more active than the mean each cell of an (h, w, d) map is."""
    activity = grid.sum(-1, dtype=np.float32)
    return activity - activity.mean()


class Projection:
    """DDT's response: the first principal component of all the descriptors in a group's (h, w, d) maps.

    Its sign is chosen so that the images' borders project below zero on average.
    """

    def __init__(self, grids: Iterable[np.ndarray]) -> None:
        count, total, scatter, border = 0, np.zeros(()), np.zeros(()), []
        for grid in grids:
            x = grid.reshape(-1, grid.shape[-1]).astype(np.float32)
            count, total, scatter = count + len(x), total + x.sum(0, dtype=float), scatter + (x.T @ x).astype(float)
            border.append(np.concatenate([grid[0], grid[-1], grid[:, 0], grid[:, -1]]).mean(0, dtype=float))
        mean, last = total / count, len(total) - 1
        axis = linalg.eigh(scatter / count - np.outer(mean, mean), subset_by_index=[last, last])[1][:, 0]
        axis *= -1 if (np.mean(border, 0) - mean) @ axis > 0 else 1
        self.axis, self.offset = axis.astype(np.float32), np.float32(mean @ axis)

    def __call__(self, grid: np.ndarray) -> np.ndarray:
        return grid.astype(np.float32) @ self.axis - self.offset


def box(response: np.ndarray, before: np.ndarray | None = None) -> np.ndarray:
    """The fractional box around the largest positive component.

    DDT+ keeps only the part of it that is positive in the projection of the layer `before` as well.
    """
    mask = _largest(response > 0)
    if before is not None and (mask & (before > 0)).any():
        mask &= before > 0
    return boxes.fractions(boxes.around(mask), mask.shape)
