"""The baselines on convolutional maps: SCDA, DDT and DDT+ (Wei et al. 2017, 2019)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import linalg

from coloc import boxes
from coloc.backbones.cache import Features
from coloc.backbones.networks import NETWORKS, ConvNet, Network
from coloc.backbones.runner import Photo
from coloc.detections import Detections
from coloc.grids import cells, floats, moments
from coloc.methods.base import Group, Method, Model

SAMPLE = 2500  # images whose maps are held at once; every group of the papers' data sets fits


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


@dataclass
class Responses(Model):
    """A function from a map to its response, for each layer. A box scores the share of the positive response in it."""

    method: Method
    layers: dict[str, Callable[[np.ndarray], np.ndarray]]

    def predict(self, photo: Photo) -> Detections:
        maps = self.method.described(photo)
        responses = [respond(maps[layer]) for layer, respond in self.layers.items()]
        found, positive = box(*responses), responses[0].clip(0).ravel()
        inside = boxes.coverage(found[None], responses[0].shape) @ positive
        [score] = inside / (positive.sum() + 1e-9)
        return Detections.predicted(maps["size"], found, score, doubt=1 - score)


class Ddt(Method):
    protocol = "no-hard"
    layers: ClassVar[list[str]] = ["last"]

    backbone: ConvNet = "vgg16"

    def supervision(self) -> str:
        return "ImageNet labels"

    def networks(self) -> list[Network]:
        return [NETWORKS[self.backbone]]

    def describe(self, photo: Photo) -> Features:
        maps = photo.features(*self.networks())
        return {key: maps[key] for key in ["size", *self.layers]}

    def fit(self, group: Group) -> Model:
        sample = [self.described(photo) for photo in group.sample(self, SAMPLE).values()]
        return Responses(self, {layer: Projection([maps[layer] for maps in sample]) for layer in self.layers})


class DdtPlus(Ddt):
    layers = ["last", "before"]


class Scda(Ddt):
    """It looks at each image alone."""

    def fit(self, group: Group) -> Model:
        return Responses(self, {"last": scda})
