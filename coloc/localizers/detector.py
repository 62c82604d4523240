"""`consensus-detector`: the clique over a COCO detector's boxes, for objects that COCO knows."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from coloc.backbones.cache import Features
from coloc.backbones.networks import NETWORKS
from coloc.backbones.runner import Runner
from coloc.boxes import area
from coloc.cliques.graph import DotGraph
from coloc.cliques.sweep import best_climb
from coloc.grids import pool, unit
from coloc.images import Source
from coloc.localizers import group
from coloc.localizers.group import Detection, Findings, Fitted
from coloc.methods.consensus import presence
from coloc.methods.consensus.discovery import starts
from coloc.methods.consensus.views import generic_mean
from coloc.methods.mewc import candidates
from coloc.settings import Candidates

SAMPLE = 2500


def vertices(settings: Candidates, detected: Features, dino: Features) -> Features:
    """A candidate's vector: its class probabilities, then its look times the root of its objectness.

    Larger boxes weigh a little more, which settles a near tie such as a table against its chairs.
    """
    kept = candidates.select(detected, settings)
    boxes, objectness = detected["boxes"][kept], detected["objectness"][kept, None]
    looks = unit(pool(dino["tokens"], boxes) - generic_mean())
    vectors = (
        np.c_[detected["classes"][kept] * objectness, looks * np.sqrt(objectness)] * area(boxes)[:, None] ** 0.1 * 0.7
    )
    return {"boxes": boxes, "vectors": vectors, "size": detected["size"]}


def _detection(prototype: np.ndarray, threshold: float, item: Features) -> Detection:
    scores = item["vectors"] @ prototype
    order = np.argsort(-scores, kind="stable")[: max(1, (scores >= threshold).sum())]
    return Detection.of(item, item["boxes"][order], scores[order], scores.max() >= threshold)


def localize(sources: Sequence[Source], settings: Candidates, runner: Runner) -> tuple[list[Detection], Findings]:
    prepare = partial(vertices, settings)

    def fit(items: Mapping[int, Features]) -> Fitted:
        parts = sorted({item["vectors"].tobytes(): item["vectors"] for item in items.values()}.values(), key=np.sum)
        graph = DotGraph(parts)
        chosen = graph.vectors[best_climb(graph, starts(graph, [range(len(part)) for part in parts]))]
        prototype = chosen[presence.judge(unit(chosen), np.ones(len(chosen), bool)).members].mean(0)
        box = partial(_detection, prototype, presence.PRESENT * float(np.median(chosen @ prototype)))
        return Fitted([*map(box, items.values())], lambda *features: box(prepare(*features)))

    networks = [NETWORKS[settings.detector], NETWORKS["dinov2"]]
    return group.run(sources, networks, runner, SAMPLE, prepare, fit), Findings()
