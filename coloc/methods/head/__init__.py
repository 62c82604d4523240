"""`consensus-plus`: Consensus with a small box head on the same tokens, so with no further network pass.

`network` is the head, `teaching` makes the shipped one, and `fusion` joins it to a concept.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from coloc.backbones.runner import Photo
from coloc.methods.base import Group
from coloc.methods.consensus import Consensus, Located
from coloc.methods.consensus.concept import Category
from coloc.methods.consensus.views import View
from coloc.methods.head import fusion, network
from coloc.parallel import each

HELD_OUT = {"bird": 16, "bus": 6, "cow": 21, "motorbike": 4, "sofa": 63}  # with COCO's ids
KNOWS = 0.5  # the mean objectness of its best boxes from which the head knows a thing
WORSE = 0.012  # by which its boxes may be less like each other than Consensus's. More lets it box a machine's parts


class ConsensusPlus(Consensus):
    backbone: Literal["dinov2"] = "dinov2"
    head: Literal["all", "held-out"] = "all"  # the second saw no image of five of VOC's classes
    vote: bool = True  # on whether to trust the head, in each group

    def supervision(self) -> str:
        return "COCO boxes, through DETR"

    def _head_file(self) -> str:
        return "head.safetensors" if self.head == "all" else "head-held-out.safetensors"

    def trained(self) -> Mapping[str, Callable[[Group, Path], None]]:
        return {**super().trained(), self._head_file(): self._teach}

    def _teach(self, group: Group, path: Path) -> None:
        from coloc.methods.head import teaching

        teaching.teach(group, path, () if self.head == "all" else HELD_OUT.values())

    def network(self) -> network.Head:
        return network.load(self.constant(self._head_file()))

    def describe(self, photo: Photo) -> View:
        view = super().describe(photo)
        view.votes = self.network().votes(view.features)
        return view

    def locate(self, category: Category, view: View) -> Located:
        if not category.strength:
            return super().locate(category, view)
        fine, found = self.instances(scores := self.score_map(category, view), view)
        return fusion.locate(category, view, fine, np.array([one.box for one in found]), scores)

    def examine(self, category: Category, views: Sequence[View]) -> Category:
        """The head is used where it knows the thing, and its boxes agree with each other as well as Consensus's do."""
        own = np.array([one.embeddings[0] for one in each(partial(super().locate, category), views)])
        trusting = replace(category, prototype=own.mean(0), strength=1.0, verdict="shared")
        located = each(partial(self.locate, trusting), views)
        losses = (own - [one.embeddings[0] for one in located]) @ trusting.prototype
        knows = np.mean([one.objectness[0] for one in located]) > KNOWS
        self._last.append((np.mean([one.objectness[0] for one in located]), losses.mean(), losses.std() / np.sqrt(len(views))))
        if self.vote and not (knows and losses.mean() - losses.std() / np.sqrt(len(views)) < WORSE):
            return super().examine(category, views)
        return replace(trusting, strength=float(np.float32(np.median([one.strengths[0] for one in located]))))

    _last: list = []
