"""MEWC (Fan and Latecki): the common object is the heaviest clique among a detector's boxes.

`candidates.py` picks the vertices, `triplet.py` trains their embedding, and `coloc.cliques` searches the graph.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from coloc.backbones.cache import Features
from coloc.backbones.networks import NETWORKS, ConvNet, Network
from coloc.backbones.runner import Photo
from coloc.cliques.graph import MAX_VERTICES, DotGraph
from coloc.cliques.solvers import solve
from coloc.detections import Detections
from coloc.errors import ColocError
from coloc.grids import pool, unit
from coloc.methods.base import Group, Model
from coloc.methods.mewc.candidates import Candidates, select
from coloc.parallel import each

TRAINING = ("detector", "nms", "ranking", "k", "margin")  # with the backbone, the settings that an embedding depends on


@lru_cache(4)
def _embedding(path: Path) -> np.ndarray:
    return np.load(path).astype(np.float32)


class Mewc(Candidates):
    ranking: Literal["objectness", "entropy"] = "entropy"
    backbone: ConvNet = "vgg16"
    triplet: bool = True
    margin: Annotated[float, Field(gt=0, le=2)] = 0.25
    solver: Literal["cers", "lscc", "lscc-bms", "tbma", "frank-wolfe", "sweep"] = "cers"
    steps_per_image: Annotated[int, Field(ge=2, le=100_000)] = 20
    seeds: Annotated[int, Field(ge=1, le=100)] = 10

    def networks(self) -> list[Network]:
        return [NETWORKS[self.detector], NETWORKS[self.backbone]]

    def describe(self, photo: Photo) -> Features:
        """An image's vertices: their `boxes` (fractions) and unit `vectors`; and its `size`."""
        detected, maps = map(photo.features, self.networks())
        boxes = detected["boxes"][select(detected, self)]
        vectors = unit(pool(maps["last"], boxes))
        for name in self.trained():
            vectors = unit(vectors @ _embedding(self.constant(name)))
        return {"boxes": boxes, "vectors": vectors, "size": detected["size"]}

    def fit(self, group: Group) -> Clique:
        return self._search(group, 1)[0]

    def fit_seeds(self, group: Group) -> Sequence[Clique]:
        if self.solver == "frank-wolfe":  # it draws no random numbers
            return self._search(group, 1) * self.seeds
        return self._search(group, self.seeds)

    def _search(self, group: Group, seeds: int) -> list[Clique]:
        """Build the graph once, and solve it with each seed."""
        if len(group) * self.k > MAX_VERTICES:
            raise ColocError(f"MEWC takes at most {MAX_VERTICES // self.k:,} images, not {len(group):,}; use consensus")
        group.digests()
        photos = group.sample(self, len(group)).values()
        ordered = sorted(photos, key=lambda photo: self.described(photo)["vectors"].sum())  # by content, not by name
        graph = DotGraph([self.described(photo)["vectors"] for photo in ordered])
        if self.solver != "sweep":
            graph.weights  # noqa: B018  (built here, before the threads share it)

        def once(seed: int) -> Clique:
            clique = solve(graph, self.solver, self.steps_per_image * len(ordered), seed)
            vertex = graph.offsets[:-1].copy()  # an image that the clique misses keeps its top candidate
            vertex[np.searchsorted(graph.offsets, clique.vertices, "right") - 1] = clique.vertices
            chosen = graph.vectors[vertex]
            scores = (chosen @ chosen.sum(0) - 1) / max(len(ordered) - 1, 1)
            picks = zip(vertex - graph.offsets[:-1], scores, strict=True)
            members = {photo.digest: pick for photo, pick in zip(ordered, picks, strict=True)}
            return Clique(self, members, chosen.mean(0), clique.history)

        return each(once, range(seeds))

    def trained(self) -> Mapping[str, Callable[[Group, Path], None]]:
        usual = Mewc()
        changes = "".join(f"-{k}-{getattr(self, k)}" for k in TRAINING if getattr(self, k) != getattr(usual, k))
        return {f"triplet-{self.backbone}{changes}.npy": self._train} if self.triplet else {}

    def _train(self, group: Group, path: Path) -> None:
        """Train the embedding on images with their true boxes and categories."""
        from coloc.methods.mewc import triplet  # imports torch

        features, names = [], []
        for i, (detected, maps) in enumerate(group.all(super().describe)):
            proposed, truth = detected["boxes"][select(detected, self)], group.labels[i]
            chosen, kinds = triplet.examples(proposed, truth.boxes / np.tile(detected["size"], 2), list(truth.classes))
            features.append(unit(pool(maps["last"], chosen)))
            names += kinds
        np.save(path, triplet.train(np.concatenate(features), names, self.margin))


@dataclass
class Clique(Model):
    """A box scores its mean cosine to the clique's others. A new image gets the candidate that would add the most."""

    method: Mewc
    members: dict[str, tuple[int, float]]  # by image digest: its candidate in the clique, and that one's score
    mean: np.ndarray
    history: np.ndarray | None = None

    def predict(self, photo: Photo) -> Detections:
        vertices = self.method.described(photo)
        cosines = vertices["vectors"] @ self.mean
        k, score = self.members.get(photo.digest, (cosines.argmax(), cosines.max()))
        return Detections.predicted(vertices["size"], vertices["boxes"][k], score, doubt=1 - score)

    def candidates(self, photo: Photo) -> Detections:
        vertices = self.method.described(photo)
        return Detections.predicted(vertices["size"], vertices["boxes"], 0)
