"""Images as the search sees them, and what their pixels alone say: which are copies, and what never moves."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from coloc.backbones.cache import Features
from coloc.grids import cells, floats, resize, unit
from coloc.methods.consensus.regions import Regions, propose

GENERIC_MEAN = Path(__file__).parents[2] / "constants" / "generic_mean.txt"


class View(NamedTuple):
    """One image, ready for the search."""

    features: Features
    regions: Regions
    mean: np.ndarray  # of its tokens
    layout: np.ndarray  # its colours on a 24 x 24 grid

    @classmethod
    def of(cls, features: Features) -> "View":
        layout = resize(floats(features["colours"]).transpose(2, 0, 1), (24, 24)).transpose(1, 2, 0)
        mean = cells(features["tokens"]).mean(0)
        return cls(features, propose(features["tokens"], features["attention"]), mean, layout)

    def looks(self, centre: np.ndarray) -> np.ndarray:
        """Each region's mean token less the centre, at unit length."""
        return unit(self.regions.means - centre)


@cache
def generic_mean() -> np.ndarray:
    """The mean token of unlabelled COCO images."""
    return np.loadtxt(GENERIC_MEAN, dtype=np.float32)


def distinct(views: Sequence[View]) -> list[int]:
    """One index for each set of near-copies, in an order that depends on content alone."""
    means = unit(np.array([view.mean for view in views]) - generic_mean())
    layouts = unit(np.array([(view.layout - view.layout.mean((0, 1))).ravel() for view in views]))
    alike, kept = means @ means.T, list[int]()
    copies = (alike > 0.97) & (layouts @ layouts.T > 0.9) | (alike > 0.995)
    for i in np.argsort([view.mean[0] for view in views], kind="stable"):
        if not copies[i, kept].any():
            kept.append(int(i))
    return kept


def changing(views: Sequence[View]) -> list[np.ndarray]:
    """How much of each region differs between the images. A logo or a fixed camera's scene does not."""
    layouts = np.array([view.layout for view in views])
    still = np.exp(-(np.quantile(np.abs(layouts - np.median(layouts, 0)).max(-1), 0.75, axis=0) ** 2) / 0.15**2)
    discount = 0.9 * (len(views) > 2)
    return [1 - discount * view.regions.average(resize(still, view.features["attention"].shape)) for view in views]
