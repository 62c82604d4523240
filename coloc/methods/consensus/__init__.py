"""Consensus: the clique without a detector. It needs no labels, and neither does its backbone.

`regions` proposes, `discovery` finds the clique and its discriminant, `instances` turns a score map into boxes, and
`presence` judges them. `fitting` takes those steps on a sample.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from coloc import boxes, images
from coloc.backbones.networks import PATCHES, Network, Transformer, transformer
from coloc.backbones.runner import Photo
from coloc.detections import Detections
from coloc.methods.base import Group, Method
from coloc.methods.consensus import instances, presence
from coloc.methods.consensus.concept import Category
from coloc.methods.consensus.views import View
from coloc.parallel import each

SMALL = 0.3  # the share of the image under which a box gets a second look. More costs time, and gains nothing
MARGIN = 0.25  # of that box's sides, around it in the crop
CROP = 2 / 3  # the crop's patches, as a share of the image's
BY_MASS = 0.15  # the power of its mass by which a further instance is marked down


class Located(NamedTuple):
    """One class's instances in one image, best first. There is at least one."""

    boxes: np.ndarray  # (k, 4) in fractions
    strengths: np.ndarray  # (k,)
    embeddings: np.ndarray  # (k, d)
    agreement: np.ndarray  # (k,) how well another opinion supports each, from 0 to 1
    objectness: np.ndarray  # (k,) the head's, or 1


@lru_cache(4)
def _vector(path: Path) -> np.ndarray:
    return np.loadtxt(path, dtype=np.float32)


class Consensus(Method):
    all_instances = True

    backbone: Transformer = "dinov2"
    patches: Annotated[int, Field(ge=64, le=2500)] = PATCHES  # an image's area, in the backbone's patches
    sample: Annotated[int, Field(ge=2, le=10_000)] = 400  # the most images that a concept is fitted on
    salience: bool = True  # each of these switches is one ingredient, for ablations
    grow: bool = True
    discriminant: bool = True
    sharpen: bool = True
    split: bool = True
    join: bool = True
    second_look: bool = True

    def supervision(self) -> str:
        return "none" if "dino" in self.backbone else f"as {self.backbone}"

    def networks(self) -> list[Network]:
        return [transformer(self.backbone, self.patches)]

    def trained(self) -> Mapping[str, Callable[[Group, Path], None]]:
        return {self._mean_file(): self._average}

    def _mean_file(self) -> str:
        return "generic_mean.txt" if self.backbone == "dinov2" else f"generic_mean-{self.backbone}.txt"

    def _average(self, group: Group, path: Path) -> None:
        means = group.all(lambda photo: photo.features(transformer(self.backbone))["tokens"].mean((0, 1), dtype=float))
        np.savetxt(path, np.mean(means, 0), "%.4f")

    def generic_mean(self) -> np.ndarray:
        """The mean token of unlabelled COCO images."""
        return _vector(self.constant(self._mean_file()))

    def describe(self, photo: Photo) -> View:
        return View(photo.features(*self.networks()))

    def score_map(self, category: Category, view: View) -> np.ndarray:
        return category.score_map(view)

    def instances(self, scores: np.ndarray, view: View) -> tuple[np.ndarray, list[instances.Instance]]:
        """The refined score map, and its instances."""
        fine = instances.refine(scores, view.features["colours"], self.sharpen)
        return fine, instances.find(fine, view.grid, view.features["affinity"], self.split, self.join)

    def locate(self, category: Category, view: View) -> Located:
        found = self.instances(self.score_map(category, view), view)[1]
        corners, patches, masses = map(np.array, zip(*found, strict=True))
        strengths = (masses / max(masses[0], 1e-30)) ** BY_MASS
        return Located(corners, strengths, view.embed(patches, category.centre), *np.ones((2, len(found))))

    def examine(self, category: Category, views: Sequence[View]) -> Category:
        """Judge, on some images that hold it, whether a concept is an object."""

        def blending(view: View) -> float:
            return presence.blending(view, instances.relative(category.score_map(view)) > presence.INSIDE, category.centre)

        return replace(category, verdict="unsure" if np.median(each(blending, views)) > presence.BLENDS else "shared")

    def look_again(self, category: Category, photo: Photo, box: np.ndarray) -> np.ndarray:
        """A small box is a patch or two across, so it is found again in a crop."""
        sides = box[2:] - box[:2]
        window = (box + MARGIN * np.r_[-sides, sides]).clip(0, 1)
        view = View(next(photo.windows(transformer(self.backbone, round(CROP * self.patches)), [window])))
        found = self.instances(category.score_map(view), view)[1]
        return boxes.from_window(found[0].box, window)

    def detect(self, category: Category, photo: Photo) -> Detections:
        """The best box scores its likeness to the concept. Further ones that pass are marked down by their mass."""
        view = self.described(photo)
        corners, strengths, embeddings, *_ = self.locate(category, view)
        likeness, steady = category.likeness(embeddings, photo.digest), 1.0
        scores, status = np.minimum(likeness, likeness[0]) * strengths, category.status(likeness[0])
        further = [k for k in np.argsort(-scores, kind="stable") if k and likeness[k] >= category.threshold]
        if self.second_look and category.verdict != "unsure" and boxes.area(corners[0]) < SMALL:
            first, corners[0] = corners[0].copy(), self.look_again(category, photo, corners[0])
            steady = float(boxes.iou(first, corners[0]))
        kept = [0] if status == "absent" else [0, *further]
        doubt = 1 - steady * np.clip(likeness[0] / (category.prototype @ category.prototype), 0, 1) / len(kept) ** 0.5
        return Detections.predicted(view.features["size"], corners[kept], scores[kept], status, doubt=doubt)
