"""A user's hints, as weights on the regions of each image."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from coloc.grids import cells, unit
from coloc.methods.consensus.views import View


class Example(NamedTuple):
    """The tokens of one image, in and around a box on the object."""

    inside: np.ndarray
    outside: np.ndarray


class Hints(NamedTuple):
    example: Example | None = None
    without: Sequence[View] = ()  # images that lack the object


def like_example(view: View, looks: np.ndarray, example: Example, centre: np.ndarray) -> np.ndarray:
    """Favour regions that look like the box, and whose patches match within it better than around it.

    The second part tells a rider from the horse, which shows on both sides of the rider's box.
    """
    patches = unit(cells(view.features["tokens"]) - centre)
    inside, outside = ((patches @ unit(tokens - centre).T).max(1, initial=0) for tokens in example)
    share = view.regions.average(expit((inside - outside) / 0.05))
    return share * (looks @ unit(example.inside.mean(0) - centre)).clip(0.01)


def unlike(looks: Sequence[np.ndarray], without: Sequence[View], centre: np.ndarray) -> list[np.ndarray]:
    """Hold back regions that a quarter or more of the images without the object have a match for."""
    elsewhere = [view.looks(centre) for view in without]
    others, starts = np.concatenate(elsewhere), np.cumsum([0, *map(len, elsewhere[:-1])])
    matches = (np.maximum.reduceat(own @ others.T, starts, 1) for own in looks)
    return [(1 - np.quantile(best, 0.75, 1)).clip(0.01) for best in matches]
