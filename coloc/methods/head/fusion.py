"""Consensus says what the common thing is, and the head says where each instance's box is. This joins the two."""

import numpy as np

from coloc import boxes
from coloc.methods.consensus import instances
from coloc.methods.consensus.concept import Category, Located
from coloc.methods.consensus.presence import INSIDE
from coloc.methods.consensus.views import View

VOTERS, CANDIDATES = 150, 25  # patches whose boxes are considered, and boxes that stay. They bound the time
SAME = 0.6  # the overlap from which two patches vote for one box. Lower blurs neighbours into each other
POWERS = {  # a box's strength is the product of these, each to its power. A higher power trusts that sign more
    "objectness": 1.5,  # the head's
    "score": 2.0,  # of the patch that proposed it
    "fill": 0.5,  # the mean score within it; it holds back loose boxes, and thin objects
    "likeness": 1.0,  # to the prototype
    "support": 0.5,  # the share of its high-scoring patches that vote for it; it holds back groups and parts
    "cover": 0.1,  # its share of the image's high-scoring patches; it prefers the main instance
}
AGREES, MIX = 0.7, 0.3  # at this overlap with Consensus's own box, it moves this far towards that one's finer edges
DISTINCT = 0.5  # the overlap from which the weaker of two boxes is dropped. Higher keeps more of a crowd, and doubles


def mean_within(values: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """The mean of an (h, w) map within each of some boxes in fractions."""
    sums = np.pad(values.cumsum(0).cumsum(1), ((1, 0), (1, 0)))
    x0, y0, x1, y1 = (corners * (np.array(values.shape[::-1] * 2) - 0.01)).astype(int).T + [[0], [0], [1], [1]]
    return (sums[y1, x1] - sums[y0, x1] - sums[y1, x0] + sums[y0, x0]) / ((x1 - x0) * (y1 - y0))


def elect(votes: np.ndarray, weights: np.ndarray, most: int = CANDIDATES) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From each patch's box: the leading patches (k,), who votes with each (k, n), and their mean boxes (k, 4)."""
    top = np.argsort(-weights, kind="stable")[:VOTERS]
    leaders = top[boxes.suppress(votes[top], weights[top], SAME)][:most]
    voters = boxes.iou(votes[leaders, None], votes) > SAME
    voters[np.arange(len(leaders)), leaders] = True
    shares = voters * (weights.astype(float) + 1e-30)
    return leaders, voters, shares @ votes / shares.sum(1, keepdims=True)


def locate(category: Category, view: View, fine: np.ndarray, own: np.ndarray, scores: np.ndarray) -> Located:
    """`scores` is the score map, `fine` the refined one, and `own` holds the boxes that Consensus finds in that."""
    objectness, votes = view.votes  # type: ignore[misc]
    relative = instances.relative(scores).ravel().clip(0, 1)
    leaders, voters, corners = elect(votes, relative**2 * objectness)
    within, high = boxes.coverage(corners, view.grid), (relative > INSIDE).astype(np.float32)
    embeddings = view.embed(within * (relative**2 + 1e-4), category.centre)
    signs = {
        "objectness": (voters * objectness).max(1),
        "score": relative[leaders],
        "fill": mean_within(fine.clip(0, 1), corners),
        "likeness": embeddings @ category.prototype,
        "support": (voters @ high / np.maximum(within @ high, 1)).clip(0, 1) + 0.05,
        "cover": within @ high / max(high.sum(), 1) + 0.02,
    }
    overlaps = boxes.iou(corners[:, None], own)
    agreement, nearest = overlaps.max(1), own[overlaps.argmax(1)]
    strengths = np.prod([signs[name].clip(1e-3) ** power for name, power in POWERS.items()], 0) * (1 + agreement)
    corners = np.where(agreement[:, None] > AGREES, corners + MIX * (nearest - corners), corners)
    kept = boxes.suppress(corners, strengths, DISTINCT)
    return Located(corners[kept], strengths[kept], embeddings[kept], agreement[kept], signs["objectness"][kept])
