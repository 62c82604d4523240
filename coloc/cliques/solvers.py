"""Every solver behind one call."""

from typing import NamedTuple

import numpy as np

from coloc.cliques import local_search
from coloc.cliques.frank_wolfe import frank_wolfe
from coloc.cliques.graph import DotGraph
from coloc.cliques.sweep import sweep


class Clique(NamedTuple):
    vertices: np.ndarray  # zero-based, ascending
    weight: float
    history: np.ndarray  # (step, weight) of each improvement


def solve(graph: np.ndarray | DotGraph, solver: str, steps: int, seed: int = 0) -> Clique:
    """Search a weight matrix or a `DotGraph` for about `steps` steps of O(n) work each.

    `solver` is one of `coloc.cliques.SOLVERS`, or `sweep`, which needs a `DotGraph`.
    """
    rng = np.random.default_rng(seed)
    if solver == "sweep" and isinstance(graph, DotGraph):
        vertices, history = sweep(graph, steps, rng)
    else:
        weights = graph.weights if isinstance(graph, DotGraph) else graph
        state = local_search.empty_state(weights)
        mask, history = {
            "cers": lambda: local_search.cers(state, steps, rng.integers(len(weights), size=2**16)),
            "lscc": lambda: local_search.lscc(state, steps, rng, 0),
            "lscc-bms": lambda: local_search.lscc(state, steps, rng, 100),
            "tbma": lambda: local_search.tbma(state, steps, rng, max(float(weights.max()), 1e-9)),
            "frank-wolfe": lambda: frank_wolfe(weights, steps),
        }[solver]()
        vertices, history = np.flatnonzero(mask), history[1:]
    return Clique(vertices, float(history[-1][1]), np.array(history))
