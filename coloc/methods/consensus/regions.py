"""Label-free candidates: the top of a Ward tree over an image's patches."""

from typing import NamedTuple

import numba
import numpy as np

from coloc import boxes
from coloc.grids import cells, unit
from coloc.jit import kernel

MERGES = 29  # the last merges of the tree; each gives two regions. More reach smaller objects, and more parts
BORDER = 4  # how much contact with the image's border a salient region may have. More lets backgrounds in
ATTENTION = 0.25  # the power of the class token's attention in salience. More prefers heads to bodies
ATTENDED = 1.5  # times the mean attention, beyond which a region gains nothing
CLOSURE = 0.55  # the power of a region's share of what resembles it. More prefers wholes, and then scenes
COMPACT = 0.12  # the power of its short side over its long one. More holds back horizons, and poles too


class Regions(NamedTuple):
    masks: np.ndarray  # (k, patches)
    means: np.ndarray  # (k, d) mean tokens
    salience: np.ndarray  # (k,) away from the border, and attended to by the class token
    wholeness: np.ndarray  # (k,) compact, and leaving out little that resembles it

    def average(self, values: np.ndarray) -> np.ndarray:
        """The mean of a map over the patches within each region."""
        return self.masks @ values.astype(np.float32).ravel() / self.masks.sum(1)

    def extended(self, masks: np.ndarray, tokens: np.ndarray) -> Regions:
        """With some more (k, patches), which count as the best of the others in salience and in wholeness."""
        means, best = masks @ tokens / masks.sum(1, keepdims=True), np.ones(len(masks))
        more = masks, means.astype(np.float32), best * self.salience.max(), best * self.wholeness.max()
        return Regions(*map(np.concatenate, zip(self, more, strict=True)))


@numba.njit(inline="always")  # as a callee, its sum could be ordered anew when loaded from numba's cache
def _ward_cost(mean: np.ndarray, size: np.ndarray, a: int, b: int) -> float:
    """|A| |B| / (|A| + |B|) times the squared distance of the means."""
    total = np.float32(0)
    for j in range(mean.shape[1]):
        total += (mean[a, j] - mean[b, j]) ** 2
    return total * size[a] * size[b] / (size[a] + size[b])


@kernel(fastmath={"reassoc", "contract"})
def ward(x: np.ndarray, width: int, merges: int) -> np.ndarray:
    """Merge adjacent clusters of a grid of vectors (n, d); return the masks joined by the last merges."""
    n = len(x)
    mean, size, masks = np.concatenate((x, x)), np.ones(2 * n), np.zeros((2 * n, n), np.bool_)
    np.fill_diagonal(masks[:n], True)
    pairs = [(i, i + 1) for i in range(n) if (i + 1) % width] + [(i, i + width) for i in range(n - width)]
    edges, cost = np.array(pairs), np.array([_ward_cost(mean, size, a, b) for a, b in pairs])
    live, seen, children = len(edges), np.zeros(2 * n, np.int64), np.zeros((n - 1, 2), np.int64)
    for new in range(n, 2 * n - 1):
        u, v = edges[cost[:live].argmin()]
        children[new - n, 0], children[new - n, 1], seen[u], seen[v] = u, v, new, new
        size[new], masks[new] = size[u] + size[v], masks[u] | masks[v]
        mean[new] = mean[u] + (mean[v] - mean[u]) * np.float32(size[v] / size[new])
        for e in range(live - 1, -1, -1):
            a, b = edges[e, 0], edges[e, 1]
            other = b if a == u or a == v else a if b == u or b == v else -1
            if other >= 0 and seen[other] == new:  # the merged edge, or a second one to this neighbour
                live -= 1
                edges[e], cost[e] = edges[live], cost[live]
            elif other >= 0:
                edges[e, 0], edges[e, 1], seen[other] = other, new, new
                cost[e] = _ward_cost(mean, size, other, new)
    return masks[children[-merges:].ravel()]


def propose(tokens: np.ndarray, attention: np.ndarray) -> Regions:
    """Regions of one image, from its tokens (h, w, d) and its class token's attention (h, w)."""
    grid, x = attention.shape, cells(tokens)
    masks = ward(unit(x), grid[1], MERGES)
    members, area = masks.astype(np.float32), masks.sum(1, dtype=np.float32)

    border = np.pad(np.zeros(np.subtract(grid, 2), np.float32), 1, constant_values=1).ravel()
    inland = np.exp(-((members @ border) ** 2) / area / BORDER)
    attended = np.minimum(members @ attention.ravel() / area / attention.mean(), ATTENDED)

    centred = unit(x - x.mean(0) / 2)
    flow = members @ np.maximum(centred @ centred.T, 0)
    closed = (flow * members).sum(1) / flow.sum(1)
    extents = boxes.around(masks.reshape(-1, *grid))
    sides = extents[:, 2:] - extents[:, :2]
    compact = sides.min(1) / sides.max(1)
    return Regions(masks, members @ x / area[:, None], inland * attended**ATTENTION, closed**CLOSURE * compact**COMPACT)
