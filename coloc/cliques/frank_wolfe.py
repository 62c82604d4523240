"""A reconstruction of Ma and Latecki's (2012) Frank-Wolfe on the continuous relaxation.

It maximises x'Bx over [0, 1]^n, where B is the weight on edges and -gamma on other pairs. Two rows
of the matrix count as one step, as in a swap. It draws no random numbers.
"""

import numpy as np

from coloc.jit import kernel

_kernel = kernel()


@_kernel
def _add_row(total: np.ndarray, row: np.ndarray, sign: float, gamma: float) -> None:
    for u in range(len(row)):
        total[u] += sign * (row[u] if row[u] >= 0 else -gamma)


@_kernel
def _ascend(weights: np.ndarray, start: int, gamma: float) -> tuple[np.ndarray, np.ndarray, int]:
    """Return x, Bx and the rows read, after at most 500 iterations from one vertex."""
    x, q, y, by = np.zeros((4, len(weights)))
    x[start], rows = 1, 1
    _add_row(q, weights[start], 1.0, gamma)
    for _ in range(500):
        for v in np.flatnonzero((q > 0) != (y > 0)):
            y[v], rows = 1 - y[v], rows + 1
            _add_row(by, weights[v], 2 * y[v] - 1, gamma)
        direction, p = y - x, by - q
        a, b = (direction * q).sum(), (direction * p).sum()
        if a <= 1e-9 * abs((x * q).sum()):
            break
        step = 1.0 if 2 * a + b > 0 else min(1.0, -a / b)
        x += step * direction
        q += step * p
    return x, q, rows


def frank_wolfe(weights: np.ndarray, steps: int) -> tuple[np.ndarray, list[tuple[int, float]]]:
    """Start from the vertices by descending row sum until `steps` are spent. A start always finishes."""
    sums = np.array([row.clip(0).sum(dtype=np.float64) for row in weights])
    best, history, rows = np.zeros(len(weights), bool), [(0, -1.0)], 0
    for start in np.argsort(-sums, kind="stable"):
        x, q, read = _ascend(weights, start, sums.max())
        clique, allowed = np.zeros_like(best), np.ones_like(best)
        for v in np.lexsort((-q, -x)):
            if allowed[v]:
                clique[v] = True
                allowed &= weights[v] >= 0
        rows += read + int(clique.sum())
        weight = weights[np.ix_(clique, clique)].sum(dtype=np.float64) / 2
        if weight > history[-1][1]:
            best = clique
            history.append((rows // 2, weight))
        if rows >= 2 * steps:
            break
    return best, history
