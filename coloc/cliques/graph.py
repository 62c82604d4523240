"""Graphs for the clique solvers.

A weight matrix is symmetric, with weights of at least 0 on edges, `NO_EDGE` elsewhere and 0 on the
diagonal. It is int16 where that is exact, which lets 40,000 vertices fit in 3.2 GB, or else float64.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from coloc.errors import ColocError
from coloc.parallel import each

NO_EDGE = -1
SCALE = 10_000  # the integer weight of a cosine of 1
MAX_VERTICES = 50_000
_TILE = 512


def _weights(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    cosines = a @ b.T
    cosines *= SCALE / 2
    cosines += SCALE / 2 + 0.5
    return cosines.astype(np.int16)


class DotGraph:
    """A vertex for each candidate of each image, joined to those of all other images.

    `parts` holds a (k, d) array of vectors for each image; k may vary.
    """

    def __init__(self, parts: Sequence[np.ndarray]) -> None:
        self.vectors = np.concatenate(parts, dtype=np.float32)
        self.offsets = np.cumsum([0, *map(len, parts)])

    @cached_property
    def weights(self) -> np.ndarray:
        """The matrix of SCALE (1 + cos) / 2 for unit vectors. It ranks full cliques as cosines do."""
        n = len(self.vectors)
        if n > MAX_VERTICES:
            raise ColocError(f"{n:,} candidates exceed a weight matrix's limit of {MAX_VERTICES:,}")
        matrix = np.empty((n, n), np.int16)

        def fill(first: int) -> None:
            a = slice(first, first + _TILE)
            for b in (slice(i, i + _TILE) for i in range(first, n, _TILE)):
                tile = _weights(self.vectors[a], self.vectors[b])
                matrix[a, b], matrix[b, a] = tile, tile.T

        each(fill, range(0, n, _TILE))
        for start, stop in pairwise(self.offsets):
            matrix[start:stop, start:stop] = NO_EDGE
        np.fill_diagonal(matrix, 0)
        return matrix

    def weigh(self, clique: np.ndarray) -> float:
        """A clique's weight under `weights`, without building the matrix."""
        chosen = self.vectors[clique]
        return float(np.triu(_weights(chosen, chosen), 1).sum(dtype=np.int64))
