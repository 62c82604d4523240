"""Attention in 16-bit integers, for x86 CPUs: they multiply twice as many of those at a time as floats.

Neither torch nor oneDNN has such a kernel. Its rounding is far below that of the 8-bit layers around it.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic

from coloc.jit import kernel

LANES = 16 if binding.get_host_cpu_features().get("avx512bw") else 8  # 32-bit sums in a register
ROWS, COLUMNS = 6, 2 * LANES  # a tile of sums, which fills twelve registers
LEVELS = 4095  # of queries, keys and values: a sum of 128 products fits in 32 bits
ONE = 32767  # a probability of 1
_kernel = kernel(fastmath=True, error_model="numpy")


@intrinsic
def _multiply(_: Any, a: Any, b: Any, out: Any) -> tuple[Any, Any]:
    """out = a b, for int16 `a` (ROWS, k) and `b` from `_panels`, into int32 `out` (ROWS, m). All are contiguous.

    This is written as LLVM's vectors because no plain loop compiles to the multiply-and-add-pairs instruction.
    """

    def emit(context: Any, code: Any, signature: Any, arguments: Any) -> None:
        a, b, out = (context.make_array(t)(context, code, x) for t, x in zip(signature.args, arguments, strict=True))
        word = ir.IntType(32)
        sums, wide = ir.VectorType(word, LANES), ir.VectorType(word, COLUMNS)
        shorts = ir.VectorType(ir.IntType(16), COLUMNS)
        panels, pairs = cgutils.unpack_tuple(code, b.shape)[:2]

        def at(array: Any, kind: Any, row: Any, length: Any, column: Any) -> Any:
            row, column = (pairs.type(i) if isinstance(i, int) else i for i in (row, column))
            return code.gep(code.bitcast(array.data, kind.as_pointer()), [code.add(code.mul(row, length), column)])

        def pick(vector: Any, lanes: Any) -> Any:
            return code.shuffle_vector(vector, vector, sums(list(lanes)))

        tile = {place: cgutils.alloca_once(code, sums) for place in np.ndindex(ROWS, 2)}
        with cgutils.for_range(code, panels) as panel:
            for total in tile.values():
                code.store(sums(None), total)
            with cgutils.for_range(code, pairs) as k:
                line = code.add(code.mul(panel.index, pairs), k.index)
                right = [code.load(at(b, shorts, line, pairs.type(2), j), align=2) for j in (0, 1)]
                for i in range(ROWS):
                    pair = code.insert_element(sums(None), code.load(at(a, word, i, pairs, k.index)), word(0))
                    left = code.sext(code.bitcast(pick(pair, [0] * LANES), shorts), wide)
                    for j in (0, 1):
                        products = code.mul(left, code.sext(right[j], wide))
                        added = code.add(pick(products, range(0, COLUMNS, 2)), pick(products, range(1, COLUMNS, 2)))
                        code.store(code.add(code.load(tile[i, j]), added), tile[i, j])
            for (i, j), total in tile.items():
                place = code.add(code.mul(panels, pairs.type(i)), panel.index)
                code.store(code.load(total), at(out, sums, place, pairs.type(2), j), align=4)

    return numba.void(a, b, out), emit


@_kernel
def _panels(b: np.ndarray) -> np.ndarray:
    """Lay out (k, m) in the order in which `_multiply` reads it."""
    packed = np.empty((b.shape[1] // COLUMNS, len(b) // 2, COLUMNS, 2), np.int16)
    for panel in range(len(packed)):
        for k in range(packed.shape[1]):
            for j in range(COLUMNS):
                packed[panel, k, j, 0] = b[2 * k, panel * COLUMNS + j]
                packed[panel, k, j, 1] = b[2 * k + 1, panel * COLUMNS + j]
    return packed


@_kernel
def _to_shorts(x: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """From (n, heads, d) to (heads, rows, d) integers, padded with zeros, and each head's step."""
    n, heads, d = x.shape
    bits, top, q = x.view(np.int32).reshape(n, -1), np.zeros(heads * d, np.int32), np.zeros((heads, rows, d), np.int16)
    for i in range(n):
        for j in range(heads * d):
            top[j] = max(top[j], np.int32(bits[i, j] & 0x7FFFFFFF))  # without its sign, a float sorts as its bits
    steps = np.array([np.float32(some.max() / LEVELS + 1e-20) for some in top.view(np.float32).reshape(heads, d)])
    for head in range(heads):
        scale = np.float32(1) / steps[head]
        for i in range(n):
            for j in range(d):
                q[head, i, j] = np.int32(np.rint(x[i, head, j] * scale))
    return q, steps


@numba.njit(inline="always")  # as a callee, its sum would be ordered anew when loaded from numba's cache
def _softmax(scores: np.ndarray, scale: float, scratch: np.ndarray, out: np.ndarray) -> None:
    """Of scale * scores, without the padding. exp(x) is a cubic in x / 32, squared five times."""
    one, rate = np.float32(1), np.float32(scale / 32)
    for i in range(ROWS):
        top, total = scores[i, 0], np.float32(0)
        for j in range(len(scratch)):
            top = max(top, scores[i, j])
        for j in range(len(scratch)):
            x = max((np.float32(scores[i, j]) - np.float32(top)) * rate, -one)
            y = one + x * (one + x * (np.float32(1 / 2) + x * np.float32(1 / 6)))
            for _ in range(5):
                y *= y
            scratch[j] = y
            total += y
        share = np.float32(ONE) / total
        for j in range(len(scratch)):
            out[i, j] = np.int32(scratch[j] * share + np.float32(0.5))


@_kernel
def _head(q: np.ndarray, k: np.ndarray, v: np.ndarray, scale: float, step: float, out: np.ndarray) -> None:
    """out = step softmax(scale q k') v, a few rows at a time, so that the scores stay in the nearest cache."""
    (n, d), m = out.shape, len(k)
    keys, values, scratch = _panels(k.T), _panels(v), np.empty(n, np.float32)
    scores, shares, mixed = np.empty((ROWS, m), np.int32), np.zeros((ROWS, m), np.int16), np.empty((ROWS, d), np.int32)
    for first in range(0, n, ROWS):
        _multiply(q[first : first + ROWS], keys, scores)
        _softmax(scores, scale, scratch, shares)
        _multiply(shares, values, mixed)
        for i in range(min(ROWS, n - first)):
            for j in range(d):
                out[first + i, j] = np.float32(mixed[i, j]) * np.float32(step / ONE)


def attend(qkv: np.ndarray) -> np.ndarray:
    """softmax(q k' / sqrt(d)) v, from (b, n, 3, heads, d) to (b, n, heads, d). d is 32, 64, 96 or 128."""
    images, n, _, heads, d = qkv.shape
    m, out = -(-n // COLUMNS) * COLUMNS, np.empty((images, n, heads, d), np.float32)
    for image in range(images):
        shorts, steps = _to_shorts(qkv[image].reshape(n, 3 * heads, d), m + ROWS)
        for q in range(heads):
            k, v = heads + q, 2 * heads + q
            scale = float(steps[q] * steps[k]) / d**0.5
            _head(shorts[q], shorts[k, :m], shorts[v, :m], scale, steps[v], out[image, :, q])
    return out
