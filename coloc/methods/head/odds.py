"""From the strengths of boxes to their scores, statuses and doubt.

A box's odds are its strength over the one from which it is found, and its score is odds / (1 + odds). So the boxes of
any class and either head are found from a score of one half, and can be compared.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from coloc import boxes
from coloc.detections import Detections
from coloc.methods.base import WHOLE
from coloc.methods.consensus.concept import Category, Located

FOUND = 0.3  # of a typical best box's strength. Lower gains recall, and loses precision
LISTED = 0.03  # the odds from which a box is listed, as unsure
MAYBE = 0.2  # the odds of its best box from which an image is unsure rather than absent
BY_LIKENESS = 3  # the power of a box's likeness over a typical one's, where the class need not be there at all
SAME = 0.5  # the overlap from which two opinions speak of one object
SMALL = 0.02  # the share of the image under which tiles see an object better than the whole view does
BY_TILES = 0.5  # what a tile's odds are worth beside the whole view's. More finds more small things, and more parts
DOUBT = {  # the weights of a logistic model of whether an image needs correcting
    "constant": 1.8,
    "odds": -0.45,  # the logarithm of its best box's
    "likeness": -3.0,  # that box's, over a typical one's
    "agreement": -1.5,  # its overlap with Consensus's own box
    "runner-up": 0.7,  # the second box's odds over the first's
    "borderline": 1.0,  # the logarithm of 1 plus the number of boxes near the line between found and not
}


def typicality(category: Category, likeness: np.ndarray, most: float = 1) -> np.ndarray:
    return (likeness / (category.prototype @ category.prototype)).clip(0.01, most) ** BY_LIKENESS


def _borderline(odds: np.ndarray) -> float:
    return float((4 * odds / (1 + odds) ** 2 * np.minimum(odds / MAYBE, 1)).sum())


def detections(
    size: Any, corners: np.ndarray, odds: np.ndarray, status: str | None = None, doubt: float | None = None
) -> Detections:
    """From boxes in fractions, best first. Unless it is given, the image's status follows from its best box."""
    corners, odds = (corners, odds) if len(odds) else (WHOLE[None], np.zeros(1))
    status = status or ("found" if odds[0] >= 1 else "unsure" if odds[0] >= MAYBE else "absent")
    listed = (np.arange(len(odds)) == 0) | ((odds >= LISTED) & (status != "absent"))
    statuses = np.where(odds >= 1, status, "unsure").astype(object)
    statuses[0] = status
    if doubt is None:  # the boxes that may be wrong or missed, against those that are sure
        unsure = _borderline(odds) + (status != "found") * (1 if status == "unsure" else 0.5)
        doubt = unsure / (unsure + np.sqrt((odds >= 1).sum() + 1))
    return Detections.predicted(size, corners[listed], (odds / (1 + odds))[listed], statuses[listed], doubt=doubt)


def of_concept(category: Category, located: Located, size: Any, digest: str, foreign: bool) -> Detections:
    """In a group or a folder that shares the class, an image's best box is found unless it is unlike the others'."""
    likeness = category.likeness(located.embeddings, digest)
    status, odds = category.status(likeness[0]), located.strengths / category.strength / FOUND
    if foreign or status == "absent":
        odds = odds * typicality(category, likeness)
    order = np.argsort(-odds, kind="stable") if foreign else np.argsort(-np.minimum(odds, odds[0]), kind="stable")
    odds, best = np.minimum(odds[order], odds[order[0]]), order[0]
    signs = {
        "constant": 1,
        "odds": np.log(odds[0] + 0.01),
        "likeness": likeness[best] / (category.prototype @ category.prototype),
        "agreement": located.agreement[best],
        "runner-up": odds[1:].max(initial=0) / (odds[0] + 1e-9),
        "borderline": np.log1p(_borderline(odds[1:])),
    }
    doubt = float(expit(sum(weight * signs[name] for name, weight in DOUBT.items())))
    return detections(size, located.boxes[order], odds, None if foreign else status, doubt)


def _odds(found: Detections) -> np.ndarray:
    return found.scores / np.maximum(1 - found.scores, 1e-4)


def rescored(found: Detections, category: Category) -> Detections:
    """Consensus's own boxes score their likeness, and share their image's status. Bring them to this scale."""
    odds = typicality(category, found.scores, most=2)
    odds = 1 + odds / FOUND if found.status == "found" else odds / (1 + odds)
    return replace(found, scores=(odds / (1 + odds)).round(4))


def _pooled(a: Detections, b: Detections, weights: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
    """Where both have a box, its odds add up and its edges are averaged."""
    corners, odds = np.r_[a.fractions, b.fractions], np.r_[_odds(a) * weights[0], _odds(b) * weights[1]] + 1e-9
    leaders = boxes.suppress(corners, odds, SAME)
    shares = (boxes.iou(corners[leaders, None], corners) > SAME) * odds
    order = np.argsort(-shares.sum(1), kind="stable")
    return (shares @ corners / shares.sum(1, keepdims=True))[order], shares.sum(1)[order]


def blend(concept: Detections, tuned: Detections, trust: float) -> Detections:
    """The two opinions on an image, the second with the share `trust`."""
    corners, odds = _pooled(concept, tuned, (1 - trust, trust))
    found = detections(concept.size, corners, odds, concept.status if trust <= 0.5 else None)
    return replace(found, doubt=(1 - trust) * concept.doubt + trust * found.doubt)


def with_small(whole: Detections, tiled: Detections) -> Detections:
    """Add the small boxes that tiles gave, unless they are parts of what the whole view found."""
    large = whole.having("found").fractions
    large = large[boxes.area(large) > 4 * SMALL]
    areas = boxes.area(tiled.fractions)
    parts = (boxes.overlap(tiled.fractions[:, None], large) > 0.8 * areas[:, None]).any(1)
    if not len(small := tiled[(areas < SMALL) & ~parts & (tiled.scores > 0)]):
        return whole
    corners, odds = _pooled(whole, small, (1, BY_TILES))
    return detections(whole.size, corners, odds, None if whole.status == "absent" else whole.status, whole.doubt)
