"""ASOC: a mediator box between saliency and co-saliency (Jerripothula and Mukherjee 2021, section 3).

Maps are (h, w) arrays in [0, 1]. Boxes are in their pixels, as x0, y0, x1, y1: the paper's l, t, r, b.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from skimage.filters import threshold_otsu

from coloc import boxes

Step = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class Mediation(NamedTuple):
    saliency: np.ndarray  # the reference box z^s
    cosaliency: np.ndarray  # the reference box z^c
    prior: np.ndarray  # the map A
    path: list[np.ndarray]  # the mediator after each round; the last is the answer


def rescale(values: np.ndarray) -> np.ndarray:
    """Stretch a map to [0, 1]. A flat one becomes 0."""
    return (values - values.min()) / (np.ptp(values) or 1)


def otsu(values: np.ndarray) -> float:
    """Otsu's threshold on 256 levels. Counting them here takes a third of the time of `np.histogram`."""
    low, step = values.min(), np.ptp(values) / 256
    if not step:
        return float(low)
    counts = np.bincount(np.minimum((values - low) / step, 255).astype(np.uint8).ravel())
    return float(threshold_otsu(hist=(counts, low + step * (np.arange(len(counts)) + 0.5))))


def high(values: np.ndarray) -> np.ndarray:
    """The pixels above Otsu's threshold. The box around them is the map's reference box."""
    return values > otsu(values)


def quality(values: np.ndarray, above: np.ndarray) -> float:
    """QCCE's score in (0, 1]: how little the normal densities of the high pixels and of the others overlap."""
    levels = np.linspace(0, 1, 256)
    if not above.any() or above.all():
        return float(1 / (1 + np.log10(1 + len(levels))))  # as two densities that coincide

    def density(side: np.ndarray) -> np.ndarray:
        spread = max(side.std(), 1 / 512)
        return np.exp(-0.5 * ((levels - side.mean()) / spread) ** 2) / spread / np.sqrt(2 * np.pi)

    foreground, background = density(values[above]), density(values[~above])
    # The sum with the cut at each level. It is least where the densities cross, or else at an end.
    overlap = foreground.cumsum() + background.sum() - background.cumsum()
    return float(1 / (1 + np.log10(1 + max(overlap.min(), 0))))


def object_prior(saliency: np.ndarray, cosaliency: np.ndarray, high_s: np.ndarray, high_c: np.ndarray) -> np.ndarray:
    """Eq. 2: saliency, mixed with co-saliency by their qualities where only co-saliency is high."""
    q_s, q_c = quality(saliency, high_s), quality(cosaliency, high_c)
    mixed = (q_s * saliency + q_c * cosaliency) / (q_s + q_c)
    return np.where(high_c & ~high_s, mixed, saliency)


def costs(anchor: np.ndarray, references: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Eq. 3 and 4: the diagonal of M for each of (k, 4) boxes. The rest of M is log 1 = 0."""
    deviation = np.maximum(np.abs(references - anchor), 0.5) / np.tile(size, 2)
    return -boxes.iou(anchor, references)[:, None] * np.log(deviation)


def closed_form(references: np.ndarray, weights: np.ndarray, extent: np.ndarray) -> np.ndarray:
    """The minimum of Eq. 1, which is separable but for the gap of one pixel between opposite sides."""
    total = weights.sum(0)
    mean = (weights * references).sum(0) / total
    start, end = np.maximum(mean[:2], extent[:2]), np.minimum(mean[2:], extent[2:])
    # Where the sides would come closer than the gap, they move as one.
    joint = (total[:2] * mean[:2] + total[2:] * (mean[2:] - 1)) / (total[:2] + total[2:])
    joint = joint.clip(extent[:2], extent[2:] - 1)
    return np.where(np.tile(end - start >= 1, 2), np.hstack([start, end]), np.hstack([joint, joint + 1]))


def quadratic_program(references: np.ndarray, weights: np.ndarray, extent: np.ndarray) -> np.ndarray:
    """Eq. 1 as the paper states it."""
    import cvxpy  # takes a second

    z = cvxpy.Variable(4)
    cost = sum(m @ cvxpy.square(z - box) for box, m in zip(references, weights, strict=True))
    constraints = [z[2:] >= z[:2] + 1, z[:2] >= extent[:2], z[2:] <= extent[2:]]
    cvxpy.Problem(cvxpy.Minimize(cost), constraints).solve(cvxpy.HIGHS)
    return np.asarray(z.value)


def mediate(
    saliency: np.ndarray,
    cosaliency: np.ndarray,
    extent: np.ndarray,
    tolerance: float = 2,
    rounds: int = 30,
    step: Step = closed_form,
) -> Mediation:
    """Start from the co-saliency box, and solve Eq. 1 until the squared move is below `tolerance`.

    `extent` is the box around the image's edges. The mediator stays put where Eq. 3 gives no costs.
    """
    high_s, high_c = high(saliency), high(cosaliency)
    z_s, z_c, prior = boxes.around(high_s), boxes.around(high_c), object_prior(saliency, cosaliency, high_s, high_c)
    labels, regions = boxes.components(high(prior))
    mediator, path = z_c, []
    for _ in range(rounds):
        (x0, y0), (x1, y1) = np.floor(mediator[:2]).astype(int), np.ceil(mediator[2:]).astype(int)
        touched = np.bincount(labels[y0:y1, x0:x1].ravel(), minlength=len(regions) + 1)[1:] > 0
        previous, references = mediator, np.array([z_c, z_s, mediator])
        if touched.any():
            weights = costs(boxes.enclose(regions[touched]), references, saliency.shape[::-1])
            mediator = step(references, weights, extent) if weights.any(0).all() else mediator
        path.append(mediator)
        if ((mediator - previous) ** 2).sum() < tolerance:
            break
    return Mediation(z_s, z_c, prior, path)
