"""The clique solvers on real graphs, against native programs, on one core."""

import json
import shlex
import subprocess
import tracemalloc
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import Rows, seconds, voc
from coloc.cliques import SOLVERS, dimacs
from coloc.cliques.graph import DotGraph
from coloc.cliques.solvers import solve
from coloc.cliques.sweep import climb
from coloc.grids import unit
from coloc.methods.base import Group
from coloc.methods.mewc import Mewc

STEPS, LIMIT = 50_000, 20  # for our solvers; seconds for a peer


def against_peers(peers: Mapping[str, str] | None = None) -> Rows:
    """The time to come within 1 part in 10,000 of the best of the five solvers, without reading the graph."""
    for name, count in (("horse", 200), ("bird", 300)):
        graph = DotGraph([vertices["vectors"] for vertices in Group(voc(name)[:count]).all(Mewc().describe)])
        label, found = f"{name}, {len(graph.vectors):,} vertices", {}
        for solver in (*SOLVERS, "sweep"):
            found[solver] = solve(graph, solver, STEPS)
        target = max(found[solver].weight for solver in SOLVERS) * (1 - 1e-4)
        results = {}
        for solver in ("sweep", "cers"):
            steps = [int(step) for step, weight in found[solver].history if weight >= target]
            enough = steps[0] + (solver == "cers") if steps else STEPS
            needed = float(np.median([seconds(solve, graph, solver, enough) for _ in range(5)]))
            results[solver] = {"weight": solve(graph, solver, enough).weight, "seconds": needed}
        results["cers"]["steps_per_second"] = STEPS / seconds(solve, graph, "cers", STEPS)
        with TemporaryDirectory() as scratch:
            dimacs.write(path := Path(scratch, "graph.clq"), graph.weights)
            for peer, command in (peers or {}).items():
                results[peer] = json.loads(
                    subprocess.check_output([*shlex.split(command), path, str(target), str(LIMIT)])
                )
        for solver, result in results.items():
            yield {
                "graph": label,
                "solver": solver,
                "reached": "yes" if result["weight"] >= target else f"no ({result['weight'] / target - 1:.2%})",
                "seconds": round(result["seconds"], 4),
                "times the sweep's": round(result["seconds"] / results["sweep"]["seconds"]),
                "steps a second": round(result["steps_per_second"]) if "steps_per_second" in result else "",
            }


def million_vertices() -> Rows:
    """Synthetic: 50,000 images of 20 random vectors, one of which leans towards a common direction."""
    rng = np.random.default_rng(0)
    vectors, planted = rng.standard_normal((50_000, 20, 128), np.float32), rng.integers(20, size=50_000)
    vectors[np.arange(50_000), planted] += 0.6
    graph = DotGraph(list(unit(vectors)))
    climb(DotGraph([graph.vectors[:2]]), graph.vectors[0])  # load the kernel
    tracemalloc.start()
    clique, _, sweeps = climb(graph, graph.vectors[0])
    extra = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield {
        "vertices": len(graph.vectors),
        "sweeps": sweeps,
        "seconds": round(seconds(climb, graph, graph.vectors[0]), 2),
        "GB": round((graph.vectors.nbytes + extra) / 1e9, 2),
        "planted vertices found, %": round(100 * (clique % 20 == planted).mean(), 1),
    }
