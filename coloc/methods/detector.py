"""`consensus-detector`: the clique over a COCO detector's boxes, for objects that COCO knows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from coloc.backbones.cache import Features
from coloc.backbones.networks import NETWORKS, Network
from coloc.backbones.runner import Photo
from coloc.boxes import area
from coloc.cliques.graph import DotGraph
from coloc.cliques.sweep import best_climb
from coloc.detections import Detections
from coloc.grids import pool, unit
from coloc.methods.base import Group, Model
from coloc.methods.consensus import Consensus, presence
from coloc.methods.consensus.discovery import starts
from coloc.methods.mewc.candidates import Candidates, select

SAMPLE = 2500
BY_AREA = 0.1  # the power of its area by which a box weighs more. It settles a table against its chairs
LENGTH = 0.7  # of each half of a vector, so that scores stay below 1


class ConsensusDetector(Candidates):
    all_instances = True

    def networks(self) -> list[Network]:
        return [NETWORKS[self.detector], NETWORKS["dinov2"]]

    def trained(self) -> Mapping[str, Callable[[Group, Path], None]]:
        return Consensus().trained()

    def describe(self, photo: Photo) -> Features:
        """A candidate's vector: its class probabilities, then its embedding times the root of its objectness."""
        detected, dino = map(photo.features, self.networks())
        kept = select(detected, self)
        boxes, objectness = detected["boxes"][kept], detected["objectness"][kept, None]
        embeddings = unit(pool(dino["tokens"], boxes) - Consensus(constants=self.constants).generic_mean())
        vectors = np.c_[detected["classes"][kept] * objectness, embeddings * np.sqrt(objectness)]
        return {"boxes": boxes, "vectors": vectors * area(boxes)[:, None] ** BY_AREA * LENGTH, "size": detected["size"]}

    def fit(self, group: Group) -> Model:
        every = [self.described(photo)["vectors"] for photo in group.sample(self, SAMPLE).values()]
        parts = sorted({vectors.tobytes(): vectors for vectors in every}.values(), key=np.sum)  # copies count once
        graph = DotGraph(parts)
        chosen = graph.vectors[best_climb(graph, starts(graph, [range(len(part)) for part in parts]))]
        prototype = chosen[presence.judge(unit(chosen), np.ones(len(chosen), bool)).members].mean(0)
        return Prototype(self, prototype, presence.PRESENT * float(np.median(chosen @ prototype)))


@dataclass
class Prototype(Model):
    method: ConsensusDetector
    vector: np.ndarray
    threshold: float

    def predict(self, photo: Photo) -> Detections:
        vertices = self.method.described(photo)
        scores = vertices["vectors"] @ self.vector
        order = np.argsort(-scores, kind="stable")[: max(1, (scores >= self.threshold).sum())]
        status = "found" if scores.max() >= self.threshold else "absent"
        return Detections.predicted(
            vertices["size"], vertices["boxes"][order], scores[order], status, doubt=1 - scores.max()
        )
