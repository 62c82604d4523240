"""The baselines on convolutional maps: SCDA, DDT and DDT+ (Wei et al. 2017, 2019)."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from coloc import boxes
from coloc.grids import cells, floats, moments


def _largest(mask: np.ndarray) -> np.ndarray:
    """The largest 8-connected component. An empty mask stands for the whole image."""
    labels, found = boxes.components(mask)
    return labels == np.bincount(labels.ravel())[1:].argmax() + 1 if len(found) else ~mask


def scda(grid: np.ndarray) -> np.ndarray:
    """SCDA's response: how much more active than the mean each cell of an (h, w, d) map is."""
    activity = floats(grid).sum(-1)
    return activity - activity.mean()


class Projection:
    """DDT's response: the first principal component of all the descriptors in a group's (h, w, d) maps.

    Its sign is chosen so that the images' borders project below zero on average.
    """

    def __init__(self, grids: Sequence[np.ndarray]) -> None:
        mean, covariance = moments(grids)
        axis = linalg.eigh(covariance, subset_by_index=[len(mean) - 1] * 2)[1][:, 0]
        border = [cells(np.concatenate([grid[0], grid[-1], grid[:, 0], grid[:, -1]])).mean(0) for grid in grids]
        axis *= -1 if (np.mean(border, 0) - mean) @ axis > 0 else 1
        self.axis, self.offset = axis.astype(np.float32), np.float32(mean @ axis)

    def __call__(self, grid: np.ndarray) -> np.ndarray:
        return floats(grid) @ self.axis - self.offset


def box(response: np.ndarray, before: np.ndarray | None = None) -> np.ndarray:
    """The fractional box around the largest positive component.

    DDT+ keeps only the part of it that is positive in the projection of the layer `before` as well.
    """
    mask = _largest(response > 0)
    if before is not None and (mask & (before > 0)).any():
        mask &= before > 0
    return boxes.fractions(boxes.around(mask), mask.shape)
