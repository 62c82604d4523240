"""Which images hold the object, and whether the group shares one at all.

Everything is read off the looks of each image's best box: unit vectors, centred on the generic mean.
"""

from typing import NamedTuple

import numpy as np

from coloc.grids import unit

PRESENT = 0.52  # an image holds the object if it scores this share of the members' median
FEWEST = 3  # images that make a kind


class Presence(NamedTuple):
    members: np.ndarray  # the images that hold the object
    scores: np.ndarray  # each image's mean cosine to the other members
    prototype: np.ndarray
    threshold: float


def agreement(looks: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Each look's mean cosine to the members other than itself; 1 if there are none."""
    others = members.sum() - members
    return np.where(others, (looks @ looks[members].sum(0) - members) / np.maximum(others, 1), 1)


def _core(looks: np.ndarray) -> np.ndarray:
    """The bare majority of the looks that agree best."""
    members = np.ones(len(looks), bool)
    for _ in range(3):
        members = np.argsort(np.argsort(-agreement(looks, members), kind="stable")) < len(looks) // 2 + 1
    return members


def judge(looks: np.ndarray, among: np.ndarray, rivals: np.ndarray | None = None) -> Presence:
    """Grow the members from the core of `among`. The threshold stays clear of `rivals`, another kind."""
    members = among.copy()
    members[among] = _core(looks[among])
    for _ in range(5):
        scores = agreement(looks, members)
        typical = float(np.median(scores[members]))
        threshold = min(PRESENT * typical, typical)
        if rivals is not None and rivals.any():
            threshold = max(threshold, (typical + float(np.median(scores[rivals]))) / 2)
        members = (scores >= threshold) | (scores == scores.max())
    return Presence(members, scores, looks[members].mean(0), threshold)


def coherent(looks: np.ndarray) -> bool:
    """Whether the core agrees better than the best boxes of unrelated photographs do."""
    core = _core(looks)
    return bool(agreement(looks, core)[core].mean() > 0.25 + 0.15 / np.sqrt(len(looks)))


def apart(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two sets of looks agree within themselves far better than with each other.

    The views of one class, such as sailing boats and ships, stay under the bar; so do cats and dogs.
    """
    within = [agreement(x, np.ones(len(x), bool)).mean() for x in (a, b)]
    gap = np.sqrt(abs(within[0] * within[1])) - a.mean(0) @ b.mean(0)
    return bool(min(within) > 0.28 and gap > 0.255 + 0.3 / (len(a) + len(b)))


def second_kind(looks: np.ndarray, wanted: np.ndarray | None = None) -> np.ndarray:
    """If the looks fall into two kinds, the rarer one, or the one less like the direction `wanted`."""
    side = np.linalg.svd(looks - looks.mean(0), full_matrices=False)[0][:, 0] > 0
    for _ in range(8):
        side = looks @ (unit(looks[side].sum(0)) - unit(looks[~side].sum(0))) > 0
    if min(side.sum(), (~side).sum()) < max(FEWEST, 0.15 * len(looks)) or not apart(looks[side], looks[~side]):
        return np.zeros(len(looks), bool)
    if wanted is not None:
        return min(side, ~side, key=lambda part: unit(looks[part].sum(0)) @ wanted)
    return min(side, ~side, key=lambda part: (part.sum(), np.linalg.norm(looks[part].sum(0))))
