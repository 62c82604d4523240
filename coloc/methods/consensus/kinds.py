"""The kinds of thing in a group: telling whether there are several, and sorting images into them."""

import numpy as np
from scipy.cluster import hierarchy

from coloc.grids import unit
from coloc.methods.consensus.presence import agreement

FEWEST, LEAST_SHARE = 3, 0.12  # images that make a kind, and their share of the group. Fewer are strangers
COHESION = 0.28  # the least mean cosine within a kind
GAP, BY_CHANCE = 0.255, 0.3  # by which kinds agree better within than across, and more over the number of images
MOST = 12  # kinds that `auto` considers
WIDE = 0.25  # the silhouette from which clusters are kinds. Lower parts one class by its views


def apart(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two sets of embeddings agree within themselves far better than with each other.

    The views of one class, such as sailing boats and ships, stay under the bar; so do cats and dogs.
    """
    within = [agreement(x, np.ones(len(x), bool)).mean() for x in (a, b)]
    gap = np.sqrt(abs(within[0] * within[1])) - a.mean(0) @ b.mean(0)
    return bool(min(within) > COHESION and gap > GAP + BY_CHANCE / (len(a) + len(b)))


def enough(count: int, total: int) -> bool:
    return count >= max(FEWEST, LEAST_SHARE * total)


def cluster(embeddings: np.ndarray, count: int) -> np.ndarray:
    """Each embedding's cluster, from 0 for the largest: Ward's, then settled by spherical k-means."""
    if len(embeddings) <= count:
        return np.arange(len(embeddings))
    labels = hierarchy.fcluster(hierarchy.ward(embeddings), count, "maxclust") - 1
    for _ in range(10):
        centres = unit(np.array([embeddings[labels == k].sum(0) for k in np.unique(labels)]))
        labels = (embeddings @ centres.T).argmax(1)
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


def separate(embeddings: np.ndarray, total: int) -> list[np.ndarray]:
    """The positions of each kind among some embeddings: the most clusters that are all large enough and apart."""
    for count in range(min(int(1 / LEAST_SHARE), len(embeddings) // FEWEST), 1, -1):
        labels = cluster(embeddings, count)
        parts = [np.flatnonzero(labels == k) for k in np.unique(labels)]
        if all(enough(len(part), total) for part in parts) and all(
            apart(embeddings[a], embeddings[b]) for k, a in enumerate(parts) for b in parts[:k]
        ):
            return parts
    return [np.arange(len(embeddings))]


def silhouette(embeddings: np.ndarray, labels: np.ndarray) -> float:
    """Rousseeuw's mean silhouette, under the cosine distance."""
    distances = 1 - np.array([agreement(embeddings, labels == k) for k in range(labels.max() + 1)]).T
    own = distances[np.arange(len(labels)), labels].copy()
    distances[np.arange(len(labels)), labels] = np.inf
    widths = (distances.min(1) - own) / np.maximum(distances.min(1), own).clip(1e-9)
    return float(np.where(np.bincount(labels)[labels] > 1, widths, 0).mean())


def natural(embeddings: np.ndarray) -> np.ndarray:
    """Each embedding's cluster, in the number of clusters that has the widest silhouette. One, if none is wide."""
    trials = [cluster(embeddings, count) for count in range(2, min(MOST, len(embeddings) // FEWEST) + 1)]
    widths = [silhouette(embeddings, labels) if labels.any() else 0 for labels in trials]
    return trials[int(np.argmax(widths))] if max(widths, default=0) > WIDE else np.zeros(len(embeddings), int)
