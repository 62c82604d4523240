"""The heaviest clique of a dot-product graph, without its matrix, in O(n d) memory.

One vector f from each image weighs (|S|^2 - sum |f|^2) / 2, where S is their sum. So an image's best
vector is the one with the largest f . (S - its current f), and visiting the images in turn never
lowers the weight.
"""

from collections.abc import Iterable

import numba
import numpy as np

from coloc.cliques.graph import DotGraph
from coloc.jit import kernel
from coloc.parallel import each


@numba.njit(inline="always")  # as a callee, its sum could be ordered anew when loaded from numba's cache
def _closest(vectors: np.ndarray, target: np.ndarray, current: int) -> int:
    """The row with the largest dot product. `current` stays unless another is clearly better."""
    best, top = 0, np.float32(-np.inf)
    for v in range(len(vectors)):
        dot = np.float32(0)
        for j in range(len(target)):
            dot += vectors[v, j] * target[j]
        if v == current:
            dot += np.float32(1e-6) * (1 + abs(dot))
        if dot > top:
            best, top = v, dot
    return best


@kernel(fastmath={"reassoc", "contract"})
def _climb(vectors: np.ndarray, offsets: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, float, int]:
    clique, total, target = offsets[:-1].copy(), np.zeros(len(start)), start.copy()
    for i in range(len(clique)):
        clique[i] += _closest(vectors[offsets[i] : offsets[i + 1]], start, -1)
        total += vectors[clique[i]]
    sweeps, changed = 1, True
    while changed and sweeps < 100:
        sweeps, changed = sweeps + 1, False
        for i, u in enumerate(clique):
            for j in range(len(target)):
                target[j] = total[j] - vectors[u, j]
            v = offsets[i] + _closest(vectors[offsets[i] : offsets[i + 1]], target, u - offsets[i])
            if v != u:
                total += vectors[v]
                total -= vectors[u]
                clique[i], changed = v, True
    return clique, ((total**2).sum() - (vectors[clique].astype(np.float64) ** 2).sum()) / 2, sweeps


def climb(graph: DotGraph, start: np.ndarray) -> tuple[np.ndarray, float, int]:
    """Take each image's vector closest to the direction `start`, then sweep to a local optimum.

    Return a vertex for each image, the sum of their pairwise dot products, and the number of sweeps.
    """
    return _climb(graph.vectors, graph.offsets, start.astype(np.float32))


def best_climb(graph: DotGraph, starts: Iterable[int]) -> np.ndarray:
    """The heaviest clique that a climb from any of these vertices reaches."""
    return max(each(lambda v: climb(graph, graph.vectors[v]), starts), key=lambda found: found[1])[0]


def sweep(graph: DotGraph, steps: int, rng: np.random.Generator) -> tuple[np.ndarray, list[tuple[int, float]]]:
    """Climb from random vertices. A sweep reads n d numbers, so it counts as d / 2 steps."""
    best, top, history, spent = graph.offsets[:-1], -np.inf, [], 0
    for v in rng.permutation(len(graph.vectors)):
        clique, weight, sweeps = climb(graph, graph.vectors[v])
        spent += sweeps * graph.vectors.shape[1] // 2
        if weight > top:
            best, top = clique, weight
            history.append((spent, graph.weigh(clique)))
        if spent >= steps:
            break
    return best, history
