"""Find what a group shares: a clique of regions, grown to whole objects, then a discriminant."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from coloc.cliques.graph import DotGraph
from coloc.cliques.sweep import climb
from coloc.consensus.concept import Concept
from coloc.consensus.regions import Regions, propose
from coloc.features.cache import Features
from coloc.grids import resize, unit
from coloc.settings import Consensus

GENERIC_MEAN = Path(__file__).parents[1] / "constants" / "generic_mean.txt"
STARTS = 12  # images whose three strongest regions each start a search
RIDGE = 8  # in units of the tokens' mean variance
OWN_SAY = 2.0  # a region's own weight counts as much as this many images that agree with it
FEW = 1.5  # salience keeps a power of FEW / images while the clique grows
SLACK = 0.02  # wholes agree as well as their parts do; growth that loses more has spread to the scene


class View(NamedTuple):
    """One image, ready for the search."""

    features: Features
    regions: Regions
    mean: np.ndarray  # of its tokens
    layout: np.ndarray  # its colours on a 24 x 24 grid

    @classmethod
    def of(cls, features: Features) -> "View":
        layout = resize(features["colours"].astype(np.float32).transpose(2, 0, 1), (24, 24)).transpose(1, 2, 0)
        mean = features["tokens"].astype(np.float32).mean((0, 1))
        return cls(features, propose(features["tokens"], features["attention"]), mean, layout)


class Hints(NamedTuple):
    """What a user may say about the object."""

    example: np.ndarray | None = None  # the mean token of a box around it
    without: Sequence[View] = ()  # images that lack it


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
    shares = []
    for view in views:
        patches = resize(still, view.features["attention"].shape).ravel()
        shares.append(1 - 0.9 * (len(views) > 2) * (view.regions.masks @ patches) / view.regions.masks.sum(1))
    return shares


def _graph(looks: Sequence[np.ndarray], weights: Sequence[np.ndarray]) -> DotGraph:
    """Looks times their weights. One more coordinate, alike for all, lets weight count by itself."""
    own = np.sqrt(OWN_SAY / len(looks))
    return DotGraph([np.c_[x, np.full(len(x), own)] * w[:, None] for x, w in zip(looks, weights, strict=True)])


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
    seeds = np.unique(np.linspace(0, len(views) - 1, STARTS).astype(int))
    starts = [graph.offsets[i] + k for i in seeds for k in np.argsort(-first[i])[:3]]
    clique = max((climb(graph, graph.vectors[v]) for v in starts), key=lambda found: found[1])[0]
    for power in (0, 0.15, 0.4) if settings.grow else ():
        grown = climb(_graph(looks, weights(max(power, FEW / len(views)))), graph.vectors[clique].sum(0))[0]
        if np.linalg.norm(flat[grown].mean(0)) > (1 - SLACK) * np.linalg.norm(flat[clique].mean(0)):
            return grown - graph.offsets[:-1]
    return clique - graph.offsets[:-1]


def discriminant(views: Sequence[View], masks: Sequence[np.ndarray]) -> Concept:
    """Ridge regression from tokens to the masks, scaled to a mean of 1 inside them and 0 outside."""
    centre = generic_mean()
    width = len(centre)
    scatter, inside, total = np.zeros((width, width)), np.zeros(width), np.zeros(width)
    for view, mask in zip(views, masks, strict=True):
        x = view.features["tokens"].reshape(-1, width).astype(np.float32)
        scatter, inside, total = scatter + x.T @ x, inside + mask.astype(np.float32) @ x, total + x.sum(0)
    n, chosen = sum(map(len, masks)), sum(mask.sum() for mask in masks)
    covariance = scatter / n - np.outer(total, total) / n**2
    outside = (total - inside) / (n - chosen)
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
    looks = [unit(view.regions.means - centre) for view in views]
    prior = [a * b for a, b in zip(prior, changing(views), strict=True)]
    if hints.example is not None:
        example = unit(hints.example - centre)
        prior = [p * (x @ example).clip(0.01) for p, x in zip(prior, looks, strict=True)]
    if hints.without:
        elsewhere = [unit(view.regions.means - centre) for view in hints.without]
        others, starts = np.concatenate(elsewhere), np.cumsum([0, *map(len, elsewhere[:-1])])
        usual = [np.quantile(np.maximum.reduceat(x @ others.T, starts, 1), 0.75, 1) for x in looks]
        prior = [p * (1 - u).clip(0.01) for p, u in zip(prior, usual, strict=True)]
    masks = [view.regions.masks[k] for view, k in zip(views, choose(views, looks, prior, settings), strict=True)]
    empty = [np.zeros(view.features["attention"].size, bool) for view in hints.without]
    return discriminant([*views, *hints.without], masks + empty), masks
