"""Which images hold the object, and whether the group shares one at all.

Most is read off the embeddings of each image's best box: unit vectors, centred on the generic mean.
"""

from typing import NamedTuple

import numpy as np

from coloc import boxes
from coloc.grids import floats, unit
from coloc.methods.consensus.views import View

PRESENT = 0.52  # an image holds the object if it scores this share of the members' median. Higher drops odd views
OUTLYING = 2.6  # deviations below the median from which it is unsure. Fewer catch more near kinds, and more members
LEAST_GAP = 0.25  # the share of the median by which it must also fall short, since near-copies hardly deviate
UNRELATED = 0.25  # how well the cores of unrelated photos agree
BY_CHANCE = 0.15  # and how much better, over the root of their number
BLENDS = 1.1  # the `blending` from which a thing is no object. Lower doubts furniture, and higher passes landscapes
FILLS, SAMENESS = 0.7, 0.78  # of the frame; the length of the mean unit token. Lower takes a screen for a texture
INSIDE = 0.6  # of a score map's peak


class Presence(NamedTuple):
    members: np.ndarray  # the images that hold the object
    scores: np.ndarray  # each image's mean cosine to the other members
    threshold: float  # below which an image is absent
    bar: float  # below which it is unsure


def agreement(embeddings: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Each embedding's mean cosine to the members other than itself; 1 if there are none."""
    own = members.astype(int)
    others = own.sum() - own
    return np.where(others, (embeddings @ embeddings[members].sum(0) - own) / np.maximum(others, 1), 1)


def _core(embeddings: np.ndarray) -> np.ndarray:
    """The bare majority of the embeddings that agree best."""
    members = np.ones(len(embeddings), bool)
    for _ in range(3):
        members = np.argsort(np.argsort(-agreement(embeddings, members), kind="stable")) <= len(embeddings) // 2
    return members


def judge(embeddings: np.ndarray, among: np.ndarray, rivals: np.ndarray | None = None) -> Presence:
    """Grow the members from the core of `among`. The threshold stays clear of `rivals`, the images of other kinds."""
    members, eligible = among.copy(), np.ones_like(among) if rivals is None else among | ~rivals
    members[among] = _core(embeddings[among])
    for _ in range(5):
        scores = agreement(embeddings, members)
        typical = float(np.median(scores[members]))
        threshold = min(PRESENT * typical, typical)
        if rivals is not None and rivals.any():
            threshold = max(threshold, (typical + float(np.quantile(scores[rivals], 0.75))) / 2)
        present = scores[members | eligible & (scores >= threshold)]
        deviation = (np.quantile(present, 0.5) - np.quantile(present, 0.25)) / 0.675  # as a normal distribution's
        bar = (
            max(threshold, typical - max(OUTLYING * deviation, LEAST_GAP * typical)) if len(present) >= 8 else threshold
        )
        members = eligible & ((scores >= bar) | (scores == scores[eligible].max()))
    return Presence(members, scores, threshold, bar)


def coherent(embeddings: np.ndarray) -> bool:
    """Whether the core agrees better than the best boxes of unrelated photographs do."""
    core = _core(embeddings)
    return bool(agreement(embeddings, core)[core].mean() > UNRELATED + BY_CHANCE / np.sqrt(len(embeddings)))


def blending(view: View, inside: np.ndarray, centre: np.ndarray) -> float:
    """How little some patches stand out as an object. It is the sum of three signs, each from 0 to about 1.

    They look like the rest of the image; they exchange attention with it; and they lie along its border.
    """
    if inside.all():
        return 3.0
    sides = np.stack([inside.ravel(), ~inside.ravel()]).astype(np.float32)
    own, rest = view.embed(sides, centre)
    flows = sides @ floats(view.features["affinity"]) @ sides.T / sides.sum(1, keepdims=True)
    border = np.r_[inside[0], inside[-1], inside[1:-1, 0], inside[1:-1, -1]]
    return float(own @ rest + flows[0, 1] + flows[1, 0] + border.mean())


def is_texture(view: View, box: np.ndarray, centre: np.ndarray) -> bool:
    """Whether a box fills the frame with patches that are all alike. An object that fills it has parts."""
    within = boxes.coverage(box[None], view.grid)[0]
    return bool(
        boxes.area(box) > FILLS and np.linalg.norm(within @ unit(view.tokens - centre)) > SAMENESS * within.sum()
    )
