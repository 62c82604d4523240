"""Consensus: the clique without a detector. It needs no labels, and neither does its backbone.

`regions` proposes, `discovery` finds the clique and its discriminant, `instances` turns a score map into boxes, and
`presence` judges them. `fitting` takes those steps on a sample, `guided` with a user's labels, and `classes` for each
class of a group.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from coloc import boxes, images
from coloc.backbones.networks import PATCHES, Network, Transformer, transformer
from coloc.backbones.runner import Photo
from coloc.detections import Detections
from coloc.grids import unit
from coloc.methods.base import Group, Guidance, Labelled, Method, Model
from coloc.methods.consensus import classes, instances, motion, presence
from coloc.methods.consensus.concept import Category, Located
from coloc.methods.consensus.guided import Course
from coloc.methods.consensus.regions import Regions
from coloc.methods.consensus.views import View
from coloc.parallel import each

SMALL = 0.3  # the share of the image under which a box gets a second look. More costs time, and gains nothing
MARGIN = 0.25  # of that box's sides, around it in the crop
CROP = 2 / 3  # the crop's patches, as a share of the image's
FOREIGN = 0.8  # of a typical likeness, which a box needs outside its class's folder
BY_MASS = 0.15  # the power of its mass by which a further instance is marked down
Patches = Annotated[int, Field(ge=64, le=2500)]  # an image's area, in the backbone's patches


@lru_cache(4)
def _vector(path: Path) -> np.ndarray:
    return np.loadtxt(path, dtype=np.float32)


class Consensus(Method):
    all_instances = guided = True

    backbone: Transformer = "dinov2"
    patches: Patches = PATCHES
    sample: Annotated[int, Field(ge=2, le=10_000)] = 400  # the most images that a concept is fitted on
    salience: bool = True  # each of these switches is one ingredient, for ablations
    grow: bool = True
    discriminant: bool = True
    sharpen: bool = True
    split: bool = True
    join: bool = True
    second_look: bool = True
    motion: bool = True  # in a video, prefer what moves
    estimate: bool = Field(default=True, exclude=True)  # try half of the labels on the other half. It changes no box
    masks: Literal["none", "edges", "sam"] = "none"

    def supervision(self) -> str:
        own = "none" if "dino" in self.backbone else f"as {self.backbone}"
        return own if self.masks != "sam" else "SAM's masks" if own == "none" else f"{own}; SAM's masks"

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
        view = View(photo.features(*self.networks()))
        if self.motion and isinstance(photo.source, images.Frame):
            view.motion = motion.saliency(photo.source, view.features["colours"].shape[:2])
        return view

    def fit(self, group: Group) -> Model:
        return self.fit_guided(
            group, Guidance(labelled=[Labelled(group.photo(i), some) for i, some in group.labels.items()])
        )

    def fit_guided(self, group: Group, guidance: Guidance) -> Model:
        return classes.fit(self, group, guidance)

    def score_map(self, category: Category, view: View) -> np.ndarray:
        return motion.favour(category.score_map(view), view.motion)

    def things(self, view: View) -> Regions | None:
        """An image's objects as regions, where something knows them better than the Ward tree does."""
        return None

    def tune(self, group: Group, category: Category, course: Course) -> tuple[Category, np.ndarray | None]:
        """Learn more of a class from its labels. Return it, and the counts on labels held out in turn, if any were."""
        return category, course.held_out(self, [None, None])

    def tell_apart(
        self, group: Group, categories: Mapping[str, Category], folders: Mapping[str, Sequence[int]]
    ) -> dict[str, Category]:
        """Better concepts for some classes that were not found alone, from what sets their folders apart."""
        return {}

    def outline(self, photo: Photo, found: Detections, categories: Mapping[str, Category]) -> Detections:
        """With a mask for each box that counts."""
        from coloc.methods.consensus import outlines

        return outlines.add(self, photo, found, categories)

    def instances(self, category: Category, view: View) -> tuple[np.ndarray, list[instances.Instance]]:
        """The refined score map, and its instances. A view keeps the latest, since a fit and then its boxes ask."""
        if (latest := view.latest) is None or latest[0] is not category.weights:
            fine = instances.refine(self.score_map(category, view), view.features["colours"], self.sharpen)
            cut = instances.CUT if self.split else 0
            found = instances.find(fine, view.grid, view.features["affinity"], cut, self.join)
            view.latest = latest = category.weights, fine, found
        return latest[1:]

    def locate(self, category: Category, view: View) -> Located:
        found = self.instances(category, view)[1]
        corners, patches, masses = map(np.array, zip(*found, strict=True))
        strengths = (masses / max(masses[0], 1e-30)) ** BY_MASS
        return Located(corners, strengths, view.embed(patches, category.centre), *np.ones((2, len(found))))

    def examine(self, category: Category, views: Sequence[View]) -> Category:
        """Judge, on some images that hold it, whether a concept is an object."""

        def blending(view: View) -> float:
            return presence.blending(
                view, instances.relative(category.score_map(view)) > presence.INSIDE, category.centre
            )

        return replace(category, verdict="unsure" if np.median(each(blending, views)) > presence.BLENDS else "shared")

    def _likest_region(self, category: Category, view: View) -> np.ndarray:
        """Without the discriminant, an image gets the region that would add the most to the clique."""
        merits = unit(view.regions.means - category.centre) @ category.prototype * view.regions.wholeness
        return boxes.fractions(boxes.around(view.regions.masks[merits.argmax()].reshape(view.grid)), view.grid)

    def crop(self, photo: Photo, window: np.ndarray, share: float) -> View:
        """A window of an image, in a share of the usual patches."""
        return View(next(photo.windows(transformer(self.backbone, round(share * self.patches)), [window])))

    def look_again(self, category: Category, photo: Photo, box: np.ndarray) -> np.ndarray:
        """A small box is a patch or two across, so it is found again in a crop."""
        view = self.crop(photo, window := boxes.widened(box, MARGIN), CROP)
        return boxes.from_window(self.instances(category, view)[1][0].box, window)

    def detect(self, category: Category, photo: Photo, foreign: bool = False) -> Detections:
        """The best box scores its likeness to the concept. Further ones that pass are marked down by their mass.

        An image is `foreign` if it lies outside the class's folder, where the class need not be at all.
        """
        view = self.described(photo)
        corners, strengths, embeddings, *_ = self.locate(category, view)
        likeness, steady = category.likeness(embeddings, photo.digest), 1.0
        scores, status = np.minimum(likeness, likeness[0]) * strengths, category.status(likeness[0])
        least = max(category.threshold, FOREIGN * (category.prototype @ category.prototype) if foreign else -1)
        status = "absent" if likeness[0] < least else status
        further = [k for k in np.argsort(-scores, kind="stable") if k and likeness[k] >= least]
        if not self.discriminant:
            corners[0] = self._likest_region(category, view)
        elif (
            self.second_look
            and not (foreign and status == "absent")
            and category.verdict != "unsure"
            and boxes.area(corners[0]) < SMALL
        ):
            first, corners[0] = corners[0].copy(), self.look_again(category, photo, corners[0])
            steady = float(boxes.iou(first, corners[0]))
        kept = [0] if status == "absent" else [0, *further]
        doubt = 1 - steady * np.clip(likeness[0] / (category.prototype @ category.prototype), 0, 1) / len(kept) ** 0.5
        return Detections.predicted(view.features["size"], corners[kept], scores[kept], status, doubt=doubt)
