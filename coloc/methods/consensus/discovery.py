"""Find what a group shares: a clique of regions, grown to whole objects, then a discriminant."""

from collections.abc import Sequence
from typing import Any as Consensus

import numpy as np

from coloc.cliques.graph import DotGraph
from coloc.cliques.sweep import best_climb, climb
from coloc.grids import cells, moments
from coloc.methods.consensus.concept import Concept
from coloc.methods.consensus.steering import Hints, like_example, unlike
from coloc.methods.consensus.views import View, changing, generic_mean

STARTS = 12  # images whose three strongest regions each start a search
RIDGE = 8  # in units of the tokens' mean variance
OWN_SAY = 2.0  # a region's own weight counts as much as this many images that agree with it
FEW = 1.5  # salience keeps a power of FEW / images while the clique grows
SLACK = 0.02  # wholes agree as well as their parts do; growth that loses more has spread to the scene


def _graph(looks: Sequence[np.ndarray], weights: Sequence[np.ndarray]) -> DotGraph:
    """Looks times their weights. One more coordinate, alike for all, lets weight count by itself."""
    own = np.sqrt(OWN_SAY / len(looks))
    return DotGraph([np.c_[x, np.full(len(x), own)] * w[:, None] for x, w in zip(looks, weights, strict=True)])


def starts(graph: DotGraph, rankings: Sequence[range | np.ndarray]) -> list[int]:
    """The vertices to search from, given each image's candidates from the strongest down."""
    seeds = np.unique(np.linspace(0, len(rankings) - 1, STARTS).astype(int))
    return [graph.offsets[i] + k for i in seeds for k in rankings[i][:3]]


def choose(
    views: Sequence[View], looks: Sequence[np.ndarray], prior: Sequence[np.ndarray], settings: Consensus
) -> np.ndarray:
    """One region of each image.

    The first clique favours salient regions, which finds the object, but often only its head. The
    second starts from it and all but forgets salience, so it settles on the nearest whole thing.
    """

    def weights(power: float) -> list[np.ndarray]:
        power *= settings.salience
        return [v.regions.wholeness * v.regions.salience**power * p for v, p in zip(views, prior, strict=True)]

    first = weights(1)
    if len(views) == 1:
        return np.array([first[0].argmax()])
    graph, flat = _graph(looks, first), np.concatenate(looks)
    clique = best_climb(graph, starts(graph, [np.argsort(-w) for w in first]))
    for power in (0, 0.15, 0.4) if settings.grow else ():
        grown = climb(_graph(looks, weights(max(power, FEW / len(views)))), graph.vectors[clique].sum(0))[0]
        if np.linalg.norm(flat[grown].mean(0)) > (1 - SLACK) * np.linalg.norm(flat[clique].mean(0)):
            return grown - graph.offsets[:-1]
    return clique - graph.offsets[:-1]


def discriminant(views: Sequence[View], masks: Sequence[np.ndarray]) -> Concept:
    """Ridge regression from tokens to the masks, scaled to a mean of 1 inside them and 0 outside."""
    centre = generic_mean()
    grids, width = [view.features["tokens"] for view in views], len(centre)
    mean, covariance = moments(grids)
    inside = np.sum([mask @ cells(grid) for grid, mask in zip(grids, masks, strict=True)], 0, float)
    n, chosen = sum(map(len, masks)), sum(mask.sum() for mask in masks)
    outside = (n * mean - inside) / (n - chosen)
    gap = inside / chosen - outside
    weights = np.linalg.solve(covariance + RIDGE * np.trace(covariance) / width * np.eye(width), gap)
    weights /= gap @ weights
    return Concept(weights.astype(np.float32), float(np.float32(outside @ weights)), centre, 0 * centre, 0.0)


def discover(
    views: Sequence[View], prior: Sequence[np.ndarray], settings: Consensus, hints: Hints = Hints()
) -> tuple[Concept, list[np.ndarray]]:
    """The concept of some distinct images, with no prototype yet, and each image's chosen mask.

    `prior` weighs each image's regions.
    """
    centre = (np.mean([view.mean for view in views], 0) + generic_mean()) / 2
    looks = [view.looks(centre) for view in views]
    prior = [a * b for a, b in zip(prior, changing(views), strict=True)]
    if hints.example:
        prior = [p * like_example(v, x, hints.example, centre) for p, v, x in zip(prior, views, looks, strict=True)]
    if hints.without:
        prior = [a * b for a, b in zip(prior, unlike(looks, hints.without, centre), strict=True)]
    masks = [view.regions.masks[k] for view, k in zip(views, choose(views, looks, prior, settings), strict=True)]
    empty = [np.zeros(view.features["attention"].size, bool) for view in hints.without]
    return discriminant([*views, *hints.without], masks + empty), masks
