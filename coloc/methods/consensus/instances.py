"""From a score map over patches to boxes: sharpen it, threshold it, part touching instances and join broken ones."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg, ndimage

from coloc import boxes
from coloc.grids import floats, resize
from coloc.jit import kernel

THRESHOLD = 0.64  # of the image's peak score, for an object of the USUAL share. Higher gives parts, and lower halos
USUAL = 1 / 8
BY_SIZE = 0.06  # small objects bleed and large ones fade, so the threshold falls with area to this power
COLOUR = 0.13  # the difference of normalized RGB at which a neighbour's weight falls to a quarter
CUT = 0.14  # two pieces are two instances if the normalized cut between them costs less. Higher parts bodies
PEAKED = 4  # instances rank by area times their mean score to this power. Lower prefers large, faint things
FAINT = 0.03  # a piece needs this share of the heaviest one's mass. Lower finds more, and more that is wrong
MOST, CUTS = 12, 4  # components that are examined, and cuts within cuts. They bound the time
PEAK = 0.995  # the quantile that stands for an image's peak score


class Instance(NamedTuple):
    box: np.ndarray  # as fractions of the image
    patches: np.ndarray  # how much of each patch it covers
    mass: float


@kernel(fastmath=True)
def _bilateral(scores: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """Average each cell with the cells of like colour among 7 x 7 around it, three cells apart."""
    height, width = scores.shape
    out = np.empty_like(scores)
    for y, x in np.ndindex(height, width):
        total, weights = np.float32(0), np.float32(0)
        for v in range(max(y - 9, y % 3), min(y + 10, height), 3):
            for u in range(max(x - 9, x % 3), min(x + 10, width), 3):
                distance = np.float32(1)
                for c in range(3):
                    distance += (colours[y, x, c] - colours[v, u, c]) ** 2
                weight = np.float32(1) / (distance * distance)
                total, weights = total + weight * scores[v, u], weights + weight
        out[y, x] = total / weights
    return out


def refine(scores: np.ndarray, colours: np.ndarray, sharpen: bool = True) -> np.ndarray:
    """Bring an (h, w) score map to the size of `colours`, with a peak of 1.

    A token bleeds into the patches around it. Those have the background's colours, so their scores fall.
    """
    scores = resize(scores, colours.shape)
    if sharpen:
        scores = _bilateral(scores, floats(colours) / np.float32(COLOUR))
    return relative(scores)


def relative(scores: np.ndarray) -> np.ndarray:
    """Scaled to a peak of 1."""
    if scores.max() <= 0:  # nothing here is like the object, but there is still a best guess
        scores = scores - scores.min()
    rank = int(PEAK * (scores.size - 1) + 0.5)
    return scores / max(float(np.partition(scores.ravel(), rank)[rank]), float(scores.max()) / 10, 1e-9)


def normalized_cut(affinity: np.ndarray) -> tuple[np.ndarray, float]:
    """Shi and Malik's bisection of a symmetric matrix: one side's mask, and cut / vol(A) + cut / vol(B)."""
    degree, n = affinity.sum(1), len(affinity)
    second = linalg.eigh(affinity / np.sqrt(np.outer(degree, degree)), subset_by_index=[n - 2, n - 2])[1][:, 0]
    order = np.argsort(second / np.sqrt(degree))
    volume = degree[order].cumsum()[:-1]
    ordered = affinity[order][:, order]
    cut = volume - (2 * np.tril(ordered).sum(1) - ordered.diagonal()).cumsum()[:-1]
    cost = cut / volume + cut / (degree.sum() - volume)
    return np.argsort(order) <= cost.argmin(), float(cost.min())


def _parted(mask: np.ndarray, patch: np.ndarray, affinity: np.ndarray, cut: float, depth: int) -> Iterator[np.ndarray]:
    """Cut a component where its patches pay each other little attention."""
    core = np.flatnonzero(np.bincount(patch[mask]) * 2 >= patch.size / len(affinity))
    if cut and depth and len(core) >= 4:
        ties = affinity[:, core] + affinity[core].T + 1e-9
        first, cost = normalized_cut(ties[core])
        if cost < cut:
            side = ties[:, first].mean(1) > ties[:, ~first].mean(1)
            side[core] = first
            yield from _parted(mask & side[patch], patch, affinity, cut, depth - 1)
            yield from _parted(mask & ~side[patch], patch, affinity, cut, depth - 1)
            return
    yield mask


def _joined(pieces: list[Instance], affinity: np.ndarray) -> list[Instance]:
    """Join pieces that pay each other much attention, such as a dog on both sides of a tree. Closest first."""
    while len(pieces) > 1:
        shares = np.array([piece.patches for piece in pieces])
        ties = shares @ affinity @ shares.T + 1e-9
        ties = ties + ties.T
        leaving = ties / (ties + ties.diagonal())
        cost = np.triu(leaving + leaving.T, 1)
        if cost.max() < CUT:
            break
        first, second = divmod(int(cost.argmax()), len(pieces))
        a, b = pieces[first], pieces.pop(second)
        pieces[first] = Instance(boxes.enclose(np.array([a.box, b.box])), a.patches + b.patches, a.mass + b.mass)
    return pieces


def find(
    scores: np.ndarray, grid: tuple[int, ...], affinity: np.ndarray, cut: float = CUT, join: bool = True
) -> list[Instance]:
    """The instances in a refined score map, heaviest first. There is at least one."""
    zoom = len(scores) // grid[0]
    patch = np.arange(len(affinity)).reshape(grid).repeat(zoom, 0).repeat(zoom, 1)
    threshold = THRESHOLD / (max((scores > THRESHOLD).mean(), 1 - PEAK) / USUAL) ** BY_SIZE
    labels, _ = ndimage.label(scores >= min(threshold, scores.max()))
    pieces, affinity = [], floats(affinity)
    for label in np.argsort(-np.bincount(labels.ravel(), scores.ravel())[1:])[:MOST] + 1:
        for mask in _parted(labels == label, patch, affinity, cut, CUTS):
            share = np.bincount(patch[mask], minlength=len(affinity)).astype(np.float32) / zoom**2
            box = boxes.fractions(boxes.around(mask), mask.shape)
            pieces.append(Instance(box, share, float(share.sum() * scores[mask].mean() ** PEAKED)))
    heaviest = max(pieces, key=lambda piece: piece.mass)
    pieces = [piece for piece in pieces if piece is heaviest or piece.mass > FAINT * heaviest.mass]
    return sorted(_joined(pieces, affinity) if join else pieces, key=lambda instance: -instance.mass)
