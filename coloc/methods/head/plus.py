"""`consensus-plus`: Consensus says what the common thing is, and the head says where each instance's box is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from coloc.backbones.runner import Photo
from coloc.detections import Detections
from coloc.methods.base import Group
from coloc.methods.consensus import Consensus, Patches, presence
from coloc.methods.consensus.concept import Category, Located
from coloc.methods.consensus.guided import Course
from coloc.methods.consensus.regions import Regions
from coloc.methods.consensus.views import View
from coloc.methods.head import fusion, odds, tiles
from coloc.parallel import each

if TYPE_CHECKING:
    from coloc.methods.head.network import Head  # imports torch

KNOWS = 0.5  # the mean objectness of its best boxes from which the head knows a thing
WORSE = 0.012  # by which its boxes may be less like each other than Consensus's. More lets it box a machine's parts
THING = 0.15  # the objectness from which a box is a region for labels to choose
TINY = 0.05  # of the image's side: the size of the objects that `tiles` looks for


class ConsensusPlus(Consensus):
    backbone: Literal["dinov2"] = "dinov2"
    patches: Patches = 336  # fewer than Consensus's, which pays for the head's time
    head: Literal["all", "held-out"] = "all"  # the second saw no image of five of VOC's classes
    vote: bool = True  # in each group, on whether to trust the head
    fuse: bool = True  # let Consensus's own boxes support the head's, and place their edges
    tiles: bool = False  # also look for small objects

    def supervision(self) -> str:
        return "COCO boxes, through DETR" + ("; SAM's masks" if self.masks == "sam" else "")

    def _head_file(self) -> str:
        return "head.safetensors" if self.head == "all" else "head-held-out.safetensors"

    def trained(self) -> Mapping[str, Callable[[Group, Path], None]]:
        return {**super().trained(), self._head_file(): self._teach}

    def _teach(self, group: Group, path: Path) -> None:
        from coloc.methods.head import teaching

        teaching.teach(group, path, held_out=self.head == "held-out")

    def network(self) -> Head:
        from coloc.methods.head import network

        return network.load(self.constant(self._head_file()))

    def describe(self, photo: Photo) -> View:
        view = super().describe(photo)
        view.votes = self.network().votes(view.features)
        return view

    def things(self, view: View) -> Regions | None:
        objectness, votes = view.votes  # type: ignore[misc]
        leaders, voters, _ = fusion.elect(votes, objectness)
        if not (sure := objectness[leaders] > THING).any():
            return None
        means = voters[sure].astype(np.float32) @ view.tokens / voters[sure].sum(1, keepdims=True, dtype=np.float32)
        return Regions(voters[sure], means, np.ones(sure.sum()), objectness[leaders[sure]])

    def locate(self, category: Category, view: View) -> Located:
        if not category.strength:
            return super().locate(category, view)
        fine, found = self.instances(category, view)
        own = np.array([one.box for one in found] if self.fuse else [np.zeros(4)])
        return fusion.locate(category, view, fine, own, self.score_map(category, view))

    def examine(self, category: Category, views: Sequence[View]) -> Category:
        """The head is used where it knows the thing, and its boxes agree with each other as well as Consensus's do."""
        own = np.array([one.embeddings[0] for one in each(partial(super().locate, category), views)])
        trusting = replace(category, prototype=own.mean(0), strength=1.0, verdict="shared")
        located = each(partial(self.locate, trusting), views)
        losses = (own - [one.embeddings[0] for one in located]) @ trusting.prototype
        knows = np.mean([one.objectness[0] for one in located]) > KNOWS
        textures = [
            presence.is_texture(view, one.boxes[0], category.centre) for view, one in zip(views, located, strict=True)
        ]
        if self.vote and np.mean(textures) > 0.5:
            return replace(category, verdict="unsure")
        if self.vote and not (knows and losses.mean() - losses.std() / np.sqrt(len(views)) < WORSE):
            return super().examine(category, views)
        return replace(trusting, strength=float(np.float32(np.median([one.strengths[0] for one in located]))))

    def tune(self, group: Group, category: Category, course: Course) -> tuple[Category, np.ndarray | None]:
        from coloc.methods.head import tuning

        return tuning.tune(self, group, category, course)

    def tell_apart(
        self, group: Group, categories: Mapping[str, Category], folders: Mapping[str, Sequence[int]]
    ) -> dict[str, Category]:
        from coloc.methods.head import contrast, tuning

        found = {}
        for name, (lessons, sure) in contrast.lessons(group, list(categories), folders).items():
            tuned = replace(tuning.from_guesses(self, group, lessons), trust=float(sure))
            found[name] = replace(categories[name], tuned=tuned, verdict="shared" if sure else "unsure")
        return found

    def detect(self, category: Category, photo: Photo, foreign: bool = False) -> Detections:
        view, tuned = self.described(photo), category.tuned
        if not tuned:
            return self._by_concept(category, photo, foreign)
        from coloc.methods.head import tuning

        corners, strengths = tuning.locate(tuned, photo, view)
        own = odds.detections(view.features["size"], corners, strengths / tuned.bar)
        if not tuned.trust:
            return replace(own, statuses="unsure" if own.status != "absent" or not foreign else "absent")
        if tuned.trust >= 1:
            return own
        return odds.blend(self._by_concept(category, photo, foreign), own, tuned.trust)

    def _by_concept(self, category: Category, photo: Photo, foreign: bool) -> Detections:
        """With its scores as `odds` has them."""
        view = self.described(photo)
        if category.strength:
            found = odds.of_concept(category, self.locate(category, view), view.features["size"], photo.digest, foreign)
        else:
            found = odds.rescored(super().detect(category, photo, foreign), category)
        if not self.tiles or category.verdict in ("unsure", "nothing-in-common"):
            return found
        side = float(np.sqrt(np.prod(found.size))) * TINY
        corners, strengths = tiles.search(photo, view, side, partial(self._small, category), crops=False)
        return odds.with_small(
            found, odds.detections(found.size, corners, strengths / (category.strength or 1) / odds.FOUND)
        )

    def _small(self, category: Category, view: View) -> tuple[np.ndarray, np.ndarray]:
        view.votes = view.votes or self.network().votes(view.features)
        located = self.locate(category, view)
        return located.boxes, located.strengths * odds.typicality(category, located.embeddings @ category.prototype)
