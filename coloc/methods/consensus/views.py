"""An image as Consensus sees it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coloc.backbones.cache import Features
from coloc.grids import cells, floats, resize, unit
from coloc.methods.consensus.instances import Instance
from coloc.methods.consensus.regions import Regions, propose

LAYOUT = 24  # cells along each side of an image's colours in small
FLAT = 0.08  # the range of normalized colour within which an image is blank: about two levels of 255


@dataclass(eq=False)
class View:
    """What only a fit needs is computed when it is first asked for."""

    features: Features
    motion: np.ndarray | None = None  # in a video: for each cell of `colours`, from 0 to 1
    votes: tuple[np.ndarray, np.ndarray] | None = None  # a head's: each patch's objectness and box
    latest: tuple[np.ndarray, np.ndarray, list[Instance]] | None = None  # a discriminant, its map and its instances

    @property
    def grid(self) -> tuple[int, ...]:
        return self.features["attention"].shape

    @property
    def tokens(self) -> np.ndarray:
        """(patches, d)"""
        return cells(self.features["tokens"])

    @cached_property
    def regions(self) -> Regions:
        return propose(self.features["tokens"], self.features["attention"])

    @cached_property
    def mean(self) -> np.ndarray:
        return self.tokens.mean(0)

    @cached_property
    def layout(self) -> np.ndarray:
        return resize(floats(self.features["colours"]).transpose(2, 0, 1), (LAYOUT, LAYOUT)).transpose(1, 2, 0)

    @property
    def is_blank(self) -> bool:
        return bool(max(map(np.ptp, cells(self.features["colours"]).T)) < FLAT)

    def embed(self, weights: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """For each of (k, patches) weights: the mean token less the centre, at unit length."""
        weights = weights.astype(np.float32)
        return unit(weights @ self.tokens / (weights.sum(-1, keepdims=True) + 1e-12) - centre)
