"""Consensus: regions, the concept that they share, and its instances in one image."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from coloc.backbones.networks import PATCHES, Network, transformer
from coloc.backbones.runner import Photo
from coloc.detections import Detections
from coloc.methods.base import WHOLE, Group, Method, Model
from coloc.methods.consensus.concept import Concept, is_blank
from coloc.methods.consensus.kinds import Sighting, kinds
from coloc.methods.consensus.steering import Hints
from coloc.methods.consensus.views import View, distinct, generic_mean
from coloc.parallel import each


class Consensus(Method):
    all_instances = True

    patches: Annotated[int, Field(ge=64, le=2500)] = PATCHES  # an image's area, in patches of 14 x 14 pixels
    sample: Annotated[int, Field(ge=2, le=10_000)] = 400  # the most images that a concept is fitted on
    salience: bool = True  # each of these switches is one ingredient, for ablations
    grow: bool = True
    discriminant: bool = True
    sharpen: bool = True
    split: bool = True
    join: bool = True

    def networks(self) -> list[Network]:
        return [transformer("dinov2", self.patches)]

    def trained(self) -> Mapping[str, Callable[[Group, Path], None]]:
        return {"generic_mean.txt": self._average}

    def _average(self, group: Group, path: Path) -> None:
        means = group.all(lambda photo: photo.features(*self.networks())["tokens"].mean((0, 1), dtype=float))
        np.savetxt(path, np.mean(means, 0), "%.4f")

    def generic_mean(self) -> np.ndarray:
        return generic_mean()

    def describe(self, photo: Photo) -> View:
        return View.of(photo.features(*self.networks()))

    def sighting(self, concept: Concept, view: View) -> Sighting:
        return concept.instances(view.features, self.sharpen, self.split, self.join)

    def fit(self, group: Group) -> Model:
        photos = [p for p in group.sample(self, self.sample).values() if not is_blank(self.described(p).features)]
        photos = [photos[k] for k in distinct([self.described(photo) for photo in photos])]
        views = [self.described(photo) for photo in photos]
        kind = next(kinds(views, self, Hints(), lambda c, some: each(lambda view: self.sighting(c, view), some)))
        concept = replace(kind.concept, threshold=np.inf) if kind.verdict == "nothing-in-common" else kind.concept
        scores = {photo.digest: score for photo, score in zip(photos, kind.judged.scores, strict=True)}
        return Fitted(self, concept, scores, kind.verdict if len(views) > 1 else "unjudged")


@dataclass
class Fitted(Model):
    method: Consensus
    concept: Concept
    scores: dict[str, float]
    verdict: str = "unjudged"

    def predict(self, photo: Photo) -> Detections:
        """The best box scores its likeness to the concept. Further ones that pass are marked down by their mass."""
        view, concept = self.method.described(photo), self.concept
        if is_blank(view.features):
            return Detections.predicted(view.features["size"], WHOLE, 0, "absent")
        found, looks = self.method.sighting(concept, view)
        likeness, mass = looks @ concept.prototype, np.array([instance.mass for instance in found])
        likeness[0] = self.scores.get(photo.digest, likeness[0])
        scores = np.minimum(likeness, likeness[0]) * (mass / max(mass[0], 1e-30)) ** 0.15
        further = [k for k in np.argsort(-scores) if k and likeness[k] >= concept.threshold]
        status = "found" if likeness[0] >= concept.threshold else "absent"
        boxes = np.array([found[k].box for k in [0, *further]])
        return Detections.predicted(view.features["size"], boxes, [likeness[0], *scores[further]], status)
