"""MEWC: candidates, their descriptors, the graph, and its heaviest clique."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from coloc.backbones.cache import Features
from coloc.backbones.networks import NETWORKS, Network
from coloc.backbones.runner import Runner
from coloc.cliques.graph import MAX_VERTICES, DotGraph
from coloc.cliques.solvers import Clique, solve
from coloc.errors import ColocError
from coloc.grids import pool, unit
from coloc.images import Source
from coloc.localizers import group
from coloc.localizers.group import Detection, Fitted
from coloc.methods.mewc import candidates
from coloc.parallel import each
from coloc.settings import Mewc

CONSTANTS = Path(__file__).parents[1] / "constants"


class Search(NamedTuple):
    """One seed's clique, and the box that it gives each image."""

    clique: Clique
    detections: list[Detection]


def networks(settings: Mewc) -> list[Network]:
    return [NETWORKS[settings.detector], NETWORKS[settings.backbone]]


def shipped_embedding(settings: Mewc) -> np.ndarray | None:
    """The embedding trained on COCO at the default settings."""
    return np.load(CONSTANTS / f"triplet-{settings.backbone}.npy") if settings.triplet else None


def train(
    sources: Sequence[Source], truth: Sequence[tuple[np.ndarray, list[str]]], settings: Mewc, runner: Runner
) -> np.ndarray:
    """Train the embedding on images with their true boxes (in pixels) and category names."""
    from coloc.methods.mewc import triplet  # imports torch

    features, names = [], []
    pairs = runner.all(networks(settings), sources, lambda detected, maps: (detected, maps["last"]))
    for (detected, grid), (boxes, categories) in zip(pairs, truth, strict=True):
        proposed = detected["boxes"][candidates.select(detected, settings)]
        chosen, kinds = triplet.examples(proposed, boxes / np.tile(detected["size"], 2), categories)
        features.append(unit(pool(grid, chosen)))
        names += kinds
    return triplet.train(np.concatenate(features), names, settings.margin)


def vertices(settings: Mewc, embedding: np.ndarray | None, detected: Features, maps: Features) -> Features:
    """One image's candidate `boxes` (fractions), their unit `vectors`, and its `size`."""
    boxes = detected["boxes"][candidates.select(detected, settings)]
    vectors = unit(pool(maps["last"], boxes))
    vectors = vectors if embedding is None else unit(vectors @ embedding.astype(np.float32))
    return {"boxes": boxes, "vectors": vectors, "size": detected["size"]}


def graph(sources: Sequence[Source], settings: Mewc, runner: Runner) -> DotGraph:
    """The graph of some images, in their order, with the shipped embedding."""
    items = runner.all(networks(settings), sources, partial(vertices, settings, shipped_embedding(settings)))
    return DotGraph([item["vectors"] for item in items])


def search(items: Sequence[Features], settings: Mewc) -> list[Search]:
    """Build the graph once, and solve it with each seed. A box scores its mean cosine to the others."""
    order = np.argsort([item["vectors"].sum() for item in items], kind="stable")  # by content, not by name
    graph = DotGraph([items[i]["vectors"] for i in order])
    if settings.solver != "sweep":
        graph.weights  # noqa: B018  (built here, before the threads share it)

    def once(seed: int) -> Search:
        clique = solve(graph, settings.solver, settings.steps_per_image * len(items), seed)
        vertex = graph.offsets[:-1].copy()  # an image that the clique misses keeps its top candidate
        vertex[np.searchsorted(graph.offsets, clique.vertices, "right") - 1] = clique.vertices
        chosen, back = graph.vectors[vertex], np.argsort(order)
        scores = (chosen @ chosen.sum(0) - 1) / max(len(items) - 1, 1)
        picks = zip(items, (vertex - graph.offsets[:-1])[back], scores[back], strict=True)
        return Search(clique, [Detection.of(item, item["boxes"][k], score) for item, k, score in picks])

    if settings.solver == "frank-wolfe":  # it draws no random numbers
        return [once(0)] * settings.seeds
    return each(once, range(settings.seeds))


def localize(sources: Sequence[Source], settings: Mewc, runner: Runner) -> list[Detection]:
    """The first seed's boxes, with the shipped embedding."""
    if len(sources) * settings.k > MAX_VERTICES:
        raise ColocError(
            f"MEWC takes at most {MAX_VERTICES // settings.k:,} images, not {len(sources):,}; use consensus"
        )
    prepare = partial(vertices, settings, shipped_embedding(settings))

    def fit(items: Mapping[int, Features]) -> Fitted:
        return Fitted(search([*items.values()], settings.model_copy(update={"seeds": 1}))[0].detections, None)

    return group.run(sources, networks(settings), runner, len(sources), prepare, fit)
