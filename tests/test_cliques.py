import ctypes
import json
import platform
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest

from coloc.cliques import SOLVERS, dimacs, local_search
from coloc.cliques.graph import NO_EDGE, SCALE, DotGraph
from coloc.cliques.solvers import solve
from coloc.cliques.sweep import climb
from coloc.errors import ColocError
from coloc.grids import unit


def random_graph(seed, n=11, dtype=np.int16):
    rng = np.random.default_rng(seed)
    upper = np.triu(np.where(rng.random((n, n)) < rng.uniform(0.2, 0.9), 50 * rng.random((n, n)), NO_EDGE), 1)
    return (upper + upper.T).astype(dtype)


def weight(weights, vertices):
    block = weights[np.ix_(vertices, vertices)]
    return block.sum(dtype=float) / 2 if block.min() >= 0 else -np.inf


def brute_force(weights):
    n = len(weights)
    return max(weight(weights, some) for size in range(1, n + 1) for some in combinations(range(n), size))


def dot_graph(seed, images=5):
    rng = np.random.default_rng(seed)
    return DotGraph([unit(rng.normal(0.3, 1, (rng.integers(1, 5), 6))) for _ in range(images)])


@pytest.mark.parametrize("dtype", [np.int16, np.float64])
@pytest.mark.parametrize("seed", range(8))
def test_against_brute_force(seed, dtype):
    weights = random_graph(seed, dtype=dtype)
    best = brute_force(weights)
    for solver in SOLVERS:
        clique = solve(weights, solver, 60_000, seed)
        assert clique.weight == pytest.approx(weight(weights, clique.vertices))
        assert clique.weight >= (0.7 if solver == "frank-wolfe" else 1) * best - 1e-6, solver
        assert (np.diff(clique.history[:, 1]) > 0).all()


@pytest.mark.parametrize("seed", range(8))
def test_one_vertex_of_each_image_against_brute_force(seed):
    graph = dot_graph(seed)
    choices = product(*map(range, graph.offsets[:-1], graph.offsets[1:], strict=True))
    best = max(weight(graph.weights, choice) for choice in choices)
    for solver in ("cers", "lscc", "lscc-bms", "tbma", "sweep"):
        assert solve(graph, solver, 9000, seed).weight == pytest.approx(best, abs=2), solver


def test_the_matrix_across_tiles():
    graph = dot_graph(0, images=500)
    image = np.repeat(np.arange(500), np.diff(graph.offsets))
    expected = np.where(image[:, None] == image, NO_EDGE, SCALE * (1 + graph.vectors @ graph.vectors.T) / 2)
    np.fill_diagonal(expected, 0)
    assert np.abs(graph.weights - expected).max() <= 0.51
    assert (graph.weights == graph.weights.T).all()


def test_no_single_change_improves_a_climb():
    graph = dot_graph(1, images=60)
    clique, total, _ = climb(graph, graph.vectors[0])
    dots = graph.vectors @ graph.vectors[clique].T
    assert total == pytest.approx(np.triu(dots[clique], 1).sum(), rel=1e-5)
    for i, v in enumerate(clique):
        gains = np.delete(dots, i, 1).sum(1)
        assert gains[graph.offsets[i] : graph.offsets[i + 1]].max() <= gains[v] + 1e-4


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("n", [1, 4])
def test_a_graph_without_edges(solver, n):
    clique = solve((np.eye(n) - 1).astype(np.int16), solver, 50)
    assert (len(clique.vertices), clique.weight) == (1, 0)


@pytest.mark.parametrize("name", ["johnson8-4-4", "hamming6-2", "keller4", "c-fat200-1", "C125.9", "p_hat300-1"])
def test_published_optima(real, name):
    optimum = pd.read_csv(real("dimacs/optima.csv"), index_col=0).loc[name, "weight"]
    weights = dimacs.read(real(f"dimacs/{name}.clq"))
    for solver in ("cers", "lscc", "lscc-bms"):
        assert solve(weights, solver, 300_000).weight == optimum, solver


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc's rand")
@pytest.mark.parametrize(("name", "step", "expected"), [("brock200_1", 4094, 21199), ("C250.9", 20224, 96692)])
def test_cers_keeps_step_with_the_authors_program(real, name, step, expected):
    weights, libc = dimacs.read(real(f"dimacs/{name}.clq")), ctypes.CDLL(None)
    libc.srand(1)
    starts = np.array([libc.rand() % len(weights) for _ in range(9999)])
    assert local_search.cers(local_search.empty_state(weights), 25_000, starts)[1][-1] == (step - 1, expected)


@pytest.mark.parametrize("dtype", [np.int16, np.float64])
def test_dimacs_round_trip_and_the_command(tmp_path, command, dtype):
    weights = random_graph(3, dtype=dtype)
    dimacs.write(path := tmp_path / "g.clq", weights)
    path.write_bytes(b"\xef\xbb\xbfc caf\xe9\r\n\r\n" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert np.array_equal(dimacs.read(path), weights)
    answer = json.loads(command("solve", path, "--solver", "lscc", "--steps", 20_000)[1])
    assert answer["weight"] == pytest.approx(brute_force(weights))
    assert answer["weight"] == pytest.approx(weight(weights, np.array(answer["vertices"]) - 1))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("e 1 2 3", "line 1: expected 'p edge"),
        ("", "line 1: the file ends"),
        ("p edge 3 1\ne 1 4 2", "line 2: expected two different"),
        ("p edge 3 1\n\ne 1 2 -2", "line 3: expected two different"),
        ("p edge 3 1\ne 1 2 nan", "line 2"),
        ("p edge 3 1\ne 1 x 2", "line 2"),
        ("p edge 3 2\ne 1 2 5\ne 2 1 6", "another weight"),
        ("c\np edge 3 3\ne 1 2 5", "line 2: 3 edges promised"),
        ("p edge 9999999 1", "line 1: 9,999,999 vertices"),
    ],
)
def test_malformed_graphs(tmp_path, text, message):
    (path := tmp_path / "g.clq").write_text(text)
    with pytest.raises(ColocError, match=message):
        dimacs.read(path)
