"""Find what a group shares: a clique of regions, grown to whole objects, then a discriminant."""

from collections.abc import Sequence

import numpy as np

from coloc.cliques.graph import DotGraph
from coloc.cliques.sweep import best_climb, climb
from coloc.grids import moments, unit
from coloc.methods.consensus.regions import Regions
from coloc.methods.consensus.views import View
from coloc.parallel import each

STARTS = 12  # images whose three strongest regions each start a search. More only cost time
RIDGE = 14  # in units of the tokens' mean variance. Less fits the regions' faults, and more blurs like classes
OWN_WEIGHT = 2.0  # a region's own weight counts as much as this many images that agree with it. It steers small groups
FEW = 1.5  # salience keeps a power of FEW / images while the clique grows, since few images also share their scene
GROWTH = (0, 0.2)  # the powers of salience at which growth is tried, from the boldest
SLACK = (0.005, 0.03)  # wholes agree as well as their parts do. From the first loss to the second, growth is a scene
DRIFT = (0.86, 0.92)  # where growth keeps this little of the first clique, a milder one leads the same way, and is off


def _graph(embeddings: Sequence[np.ndarray], weights: Sequence[np.ndarray]) -> DotGraph:
    """Embeddings times their weights. One more coordinate, alike for all, lets weight count by itself."""
    own = np.sqrt(OWN_WEIGHT / len(embeddings))
    return DotGraph([np.c_[x, np.full(len(x), own)] * w[:, None] for x, w in zip(embeddings, weights, strict=True)])


def starts(graph: DotGraph, rankings: Sequence[range | np.ndarray]) -> list[int]:
    """The vertices to search from, given each image's candidates from the strongest down."""
    seeds = np.unique(np.linspace(0, len(rankings) - 1, STARTS).astype(int))
    return [graph.offsets[i] + k for i in seeds for k in rankings[i][:3]]


def choose(
    regions: Sequence[Regions],
    priors: Sequence[np.ndarray],
    centre: np.ndarray,
    salience: bool = True,
    grow: bool = True,
) -> list[np.ndarray]:
    """The mask of one region of each image, from 0 to 1. `priors` weigh the regions.

    The first clique favours salient regions, which finds the object, but often only its head. The
    second starts from it and all but forgets salience, so it settles on the nearest whole thing.
    Where it may have spread to the scene instead, the two are mixed, so that no rounding can tip the result.
    """

    def weights(power: float) -> list[np.ndarray]:
        return [
            r.wholeness * r.salience ** (power if salience else 0) * p for r, p in zip(regions, priors, strict=True)
        ]

    first, embeddings = weights(1), [unit(some.means - centre) for some in regions]
    if len(regions) == 1:
        return [regions[0].masks[first[0].argmax()]]
    graph, flat = _graph(embeddings, first), np.concatenate(embeddings)
    clique = best_climb(graph, starts(graph, [np.argsort(-w) for w in first]))
    mixture, left, caution, core = [], 1.0, 1.0, flat[clique].mean(0)
    for power in GROWTH if grow else ():
        grown = climb(_graph(embeddings, weights(max(power, FEW / len(regions)))), graph.vectors[clique].sum(0))[0]
        loss = 1 - np.linalg.norm(flat[grown].mean(0)) / np.linalg.norm(core)
        mixture.append((share := left * caution * float(np.interp(loss, SLACK, [1, 0])), grown))
        caution = float(np.interp(flat[grown].mean(0) @ core / (core @ core), DRIFT, [0, 1]))
        if not (left := left - share):
            break
    mixture.append((left, clique))
    return [
        np.sum([share * some.masks[vertices[i] - graph.offsets[i]] for share, vertices in mixture], 0)
        for i, some in enumerate(regions)
    ]


def discriminant(views: Sequence[View], masks: Sequence[np.ndarray], ridge: float = RIDGE) -> tuple[np.ndarray, float]:
    """Ridge regression from tokens to the masks: weights and an offset, for a mean of 1 inside them and 0 outside."""
    mean, covariance = moments([view.features["tokens"] for view in views])
    inside = np.sum(each(lambda view, mask: mask.astype(np.float32) @ view.tokens, views, masks), 0, float)
    n, chosen = sum(map(len, masks)), sum(float(mask.sum()) for mask in masks)
    outside = (n * mean - inside) / max(n - chosen, 1)
    gap = inside / chosen - outside
    weights = np.linalg.solve(covariance + ridge * np.trace(covariance) / len(mean) * np.eye(len(mean)), gap)
    weights /= gap @ weights
    return weights.astype(np.float32), float(np.float32(outside @ weights))
