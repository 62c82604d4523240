"""Edge-weighted graphs as DIMACS text: `c` comments, `p edge n m`, then m lines `e i j w`."""

import math
from array import array
from pathlib import Path

import numpy as np

from coloc.cliques.graph import NO_EDGE
from coloc.errors import ColocError
from coloc.files import staged

MAX_VERTICES = 20_000  # 3.2 GB, if the weights need float64


def read(path: Path) -> np.ndarray:
    """Return the weight matrix. An edge without a weight gets (i + j) mod 200 + 1, as in the literature."""
    n, promised, number = 0, 0, 0
    ends, lines, values = array("i"), array("i"), array("d")
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        try:
            for number, line in enumerate(file, 1):
                match line.split():
                    case ["e", first, second, *rest] if n and len(rest) < 2:
                        i, j = int(first), int(second)
                        weight = float(rest[0]) if rest else (i + j) % 200 + 1
                        if not (0 < i <= n and 0 < j <= n and i != j and 0 <= weight < math.inf):
                            raise ValueError(f"expected two different vertices in 1..{n} and a weight >= 0")
                        ends.extend((i - 1, j - 1) if i < j else (j - 1, i - 1))
                        values.append(weight)
                        lines.append(number)
                    case ["p", "edge" | "col", vertices, edges] if not n:
                        n, promised, header = int(vertices), int(edges), number
                        if not 0 < n <= MAX_VERTICES:
                            raise ValueError(f"{n:,} vertices; the limit is 1 to {MAX_VERTICES:,}")
                    case [word, *_] if not word.startswith("c"):
                        raise ValueError("expected 'e i j w'" if n else "expected 'p edge n m'")
        except ValueError as error:
            raise ColocError(f"{path}, line {number}: {error}") from error
    if not n:
        raise ColocError(f"{path}, line {number + 1}: the file ends without 'p edge n m'")
    (rows, columns), weights = np.reshape(ends, (-1, 2)).T, np.asarray(values)
    small = np.array_equal(weights, weights.clip(0, 2**15 - 1).round())
    matrix = np.full((n, n), NO_EDGE, np.int16 if small else np.float64)
    matrix[rows, columns] = matrix[columns, rows] = weights
    if (clashes := np.flatnonzero(matrix[rows, columns] != weights)).size:
        raise ColocError(f"{path}, line {lines[clashes[0]]}: this edge comes again with another weight")
    if promised not in (len(weights), (matrix >= 0).sum() // 2):
        raise ColocError(f"{path}, line {header}: {promised} edges promised, {len(weights)} found")
    np.fill_diagonal(matrix, 0)
    return matrix


def write(path: Path, weights: np.ndarray) -> None:
    n = len(weights)
    edges = sum(int((row >= 0).sum()) - 1 for row in weights) // 2
    with staged(path) as draft, draft.open("w") as file:
        file.write(f"p edge {n} {edges}\n")
        for i, row in enumerate(weights, 1):
            file.write("".join([f"e {i} {j} {w}\n" for j, w in enumerate(row[i:].tolist(), i + 1) if w >= 0]))
