"""CERS, LSCC, LSCC+BMS and TBMA, on one incremental clique state.

A step is one move: a scan of the vertices, and one or two rows of the weight matrix. Each solver
returns its best clique as a mask, and the (step, weight) of every improvement. The kernels share
this file because numba's cache does not notice when a kernel in another file changes.
"""

from typing import NamedTuple

import numpy as np

from coloc.jit import kernel

_kernel = kernel()
Found = tuple[np.ndarray, list[tuple[int, float]]]
ADD, SWAP, LOCKED = 0, 1, 2  # a kind of move is ADD or SWAP, plus LOCKED if its vertex is


class State(NamedTuple):
    """A set C of vertices, and what each vertex v needs to know of it."""

    weights: np.ndarray
    inside: np.ndarray
    gain: np.ndarray  # total weight from v into C
    missed: np.ndarray  # members of C that are not adjacent to v
    partner: np.ndarray  # the XOR of those members: the member itself, if there is one
    free: np.ndarray  # strong configuration checking: may v enter?
    stamp: np.ndarray  # the step at which v last moved


def empty_state(weights: np.ndarray) -> State:
    n = len(weights)
    gain = np.zeros(n, np.int32 if weights.dtype == np.int16 else np.float64)
    missed, partner = np.zeros((2, n), np.uint32)
    return State(weights, np.zeros(n, bool), gain, missed, partner, np.ones(n, bool), np.arange(n) - n)


@_kernel
def _move(state: State, v: int, sign: int, t: int) -> float:
    """Put v in (sign 1) or take it out (sign -1), and return the change of weight."""
    row, gain, missed, partner = state.weights[v], state.gain, state.missed, state.partner
    for u in range(len(row)):
        gain[u] += sign * max(row[u], 0)
    for first in range(0, len(row), 256):  # most stretches of a dense graph's row hold edges only
        stretch, apart = row[first : first + 256], False
        for u in range(len(stretch)):
            apart |= stretch[u] < 0
        for u in range(len(stretch) if apart else 0):
            if stretch[u] < 0:
                missed[first + u] += sign
                partner[first + u] ^= v
    state.inside[v], state.stamp[v] = sign > 0, t
    return float(sign * gain[v])


@_kernel
def _add(state: State, v: int, t: int) -> float:
    row, free = state.weights[v], state.free
    for u in range(len(row)):
        free[u] |= row[u] >= 0
    return _move(state, v, 1, t)


@_kernel
def _drop(state: State, v: int, t: int) -> float:
    state.free[v] = False
    return _move(state, v, -1, t)


@_kernel
def _clear(state: State) -> None:
    state.inside[:], state.gain[:], state.missed[:], state.partner[:] = False, 0, 0, 0


@_kernel
def _best_entries(state: State, vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best of `vertices` for each kind of move, and its gain (-inf if none). Ties go to the oldest."""
    _, inside, gain, missed, partner, free, stamp = state
    best, top, floor = np.zeros(4, np.int64), np.full(4, -np.inf), -np.inf
    for v in vertices:
        if missed[v] == 1:
            kind, change = SWAP, gain[v] - gain[partner[v]]
            if change < floor and free[v]:  # nearly every vertex leaves here
                continue
        elif missed[v] == 0 and not inside[v]:
            kind, change = ADD, gain[v]
        else:
            continue
        kind += 0 if free[v] else LOCKED
        if change >= top[kind] and (change > top[kind] or stamp[v] < stamp[best[kind]]):
            best[kind], top[kind] = v, change
            floor = change if kind == SWAP else floor
    return best, top


@_kernel
def _make_best_move(state: State, best: np.ndarray, top: np.ndarray, t: int) -> tuple[int, int, float]:
    """Add or swap; with nothing to add, drop or swap. Return who entered, who left (or -1), and the gain."""
    if top[ADD] > top[SWAP]:
        return best[ADD], -1, _add(state, best[ADD], t)
    if top[ADD] == -np.inf and top[SWAP] < 0 or top[SWAP] == -np.inf:
        inside, gain, stamp, u = state.inside, state.gain, state.stamp, -1
        for v in range(len(inside)):
            if inside[v] and (u < 0 or (gain[v], stamp[v]) < (gain[u], stamp[u])):
                u = v
        if -gain[u] > top[SWAP]:
            return -1, u, _drop(state, u, t)
    u = int(state.partner[best[SWAP]])
    return best[SWAP], u, _drop(state, u, t) + _move(state, best[SWAP], 1, t)


@_kernel
def _record(state: State, weight: float, t: int, found: Found) -> None:
    clique, history = found
    if weight > history[-1][1]:
        clique[:] = state.inside
        history.append((t, weight))


@_kernel
def cers(state: State, steps: int, starts: np.ndarray) -> Found:
    """CERS (Fan et al. 2017): restart from the next of `starts` when a local optimum comes again.

    A clique's hash is the sum of 2^i modulo a prime. A set of hashes replaces the 1 GB table.
    """
    n, prime = len(state.inside), 10**9 + 7
    powers = np.zeros(n + 1, np.int64)  # the last stands for "no vertex"
    for v in range(n):
        powers[v] = 2 * powers[v - 1] % prime if v else 2
    everyone, seen, found = np.arange(n).astype(np.uint32), {-1}, (state.inside.copy(), [(0, -1.0)])
    size, code, weight, restarts, rising = 0, 0, 0.0, 0, True
    for t in range(steps):
        if size == 0:
            v = starts[restarts % len(starts)]
            size, code, weight, restarts = 1, powers[v], _add(state, v, t), restarts + 1
            _record(state, weight, t, found)
        best, top = _best_entries(state, everyone)
        if size < 2:
            top[SWAP] = -np.inf
        was_rising, rising = rising, top[ADD] > -np.inf or top[SWAP] >= 0
        if was_rising and not rising:
            if code in seen:
                state.stamp[state.inside] = t
                _clear(state)
                size, rising = 0, True
                continue
            seen.add(code)
        entered, left, change = _make_best_move(state, best, top, t)
        size += (entered >= 0) - (left >= 0)
        code = (code + powers[entered] - powers[left]) % prime
        weight += change
        _record(state, weight, t, found)
    return found


@_kernel
def _random_clique(state: State, rng: np.random.Generator, t: int) -> tuple[float, int]:
    """Start afresh from a random maximal clique. Return its weight and the new step count."""
    _clear(state)
    state.free[:], state.stamp[:], weight = True, 0, 0.0
    for v in np.argsort(rng.random(len(state.inside))):
        if state.missed[v] == 0:
            weight, t = weight + _move(state, v, 1, t), t + 1
    return weight, t


@_kernel
def _sampled(state: State, rng: np.random.Generator, draws: int) -> np.ndarray:
    """Best from multiple selection: every add, but no more than `draws` swaps, drawn with replacement."""
    swaps = np.flatnonzero(state.missed == 1)
    if len(swaps) > draws:
        swaps = swaps[(rng.random(draws) * len(swaps)).astype(np.int64)]
    return np.concatenate((np.flatnonzero(state.missed == 0), swaps)).astype(np.uint32)


@_kernel
def lscc(state: State, steps: int, rng: np.random.Generator, draws: int) -> Found:
    """LSCC (Wang et al. 2016), in rounds of 4,000 steps; with `draws` above 0, LSCC+BMS."""
    everyone = np.arange(len(state.inside)).astype(np.uint32)
    found, t = (state.inside.copy(), [(0, -1.0)]), 0
    while t < steps:
        end = min(t + 4000, steps)
        weight, t = _random_clique(state, rng, t)
        _record(state, weight, t, found)
        round_best = weight
        while t < end:
            before = state.free.copy()
            best, top = _best_entries(state, _sampled(state, rng, draws) if draws else everyone)
            for kind in (ADD, SWAP):  # aspiration: a locked vertex may enter to set a record
                if top[kind + LOCKED] > max(top[kind], round_best - weight):
                    best[kind], top[kind] = best[kind + LOCKED], top[kind + LOCKED]
            if top[ADD] == -np.inf and not state.inside.any():
                break
            age = state.stamp[best[SWAP]]
            entered, left, change = _make_best_move(state, best, top, t)
            if left < 0:  # being freed renews a stamp, and swapping in does not
                state.stamp[state.free & ~before] = t
            elif entered >= 0:
                state.stamp[entered] = age
            weight, t = weight + change, t + 1
            round_best = max(round_best, weight)
            _record(state, weight, t, found)
    return found


@_kernel
def _shortlist(score: np.ndarray, vertices: np.ndarray, v: int, value: float) -> None:
    """Replace the weakest entry of a short list."""
    weakest = score.argmin()
    score[weakest], vertices[weakest] = value, v


@_kernel
def _best_exchange(state: State, rho: float, tabu: np.ndarray, needed: float) -> tuple[int, int, float]:
    """TBMA's best allowed (u out, v in, gain), where a conflict costs `rho`.

    It looks at each outsider against its one conflict, and at the five weakest members against
    the five strongest outsiders. A tabu move is allowed if it gains more than `needed`.
    """
    weights, inside, gain, missed, partner, _, stamp = state
    scores, lists = np.full((2, 5), -np.inf), np.full((2, 5), -1)
    weak, strong, out, into, top = -np.inf, -np.inf, -1, -1, -np.inf
    for v in range(len(inside)):
        h = gain[v] - rho * missed[v]
        if inside[v]:
            if -h > weak:
                _shortlist(scores[0], lists[0], v, -h)
                weak = scores[0].min()
            continue
        if h > strong:
            _shortlist(scores[1], lists[1], v, h)
            strong = scores[1].min()
        if missed[v] == 1:
            u = partner[v]
            change = gain[v] - gain[u] + rho * missed[u]
            if change >= top and (change > needed or not (tabu[u] or tabu[v])):
                if change > top or stamp[v] < stamp[into]:
                    out, into, top = int(u), v, change
    for i, j in np.ndindex(5, 5):
        a, b = lists[0, i], lists[1, j]
        if a >= 0 and b >= 0:
            change = scores[0, i] + scores[1, j] - (weights[a, b] if weights[a, b] >= 0 else -rho)
            if change > top and (change > needed or not (tabu[a] or tabu[b])):
                out, into, top = a, b, change
    return out, into, top


@_kernel
def tbma(state: State, steps: int, rng: np.random.Generator, heaviest: float) -> Found:
    """A reconstruction of TBMA (Adamczewski et al. 2015): tabu exchanges under soft constraints.

    A conflict costs the `heaviest` edge once for each member. A cost that does not grow with the set
    is soon outbid, and the search never returns to a clique.
    """
    found, t = (state.inside.copy(), [(0, -1.0)]), 0
    while t < steps:
        weight, t = _random_clique(state, rng, t)
        _record(state, weight, t, found)
        rho = heaviest * state.inside.sum()
        round_best, improved, conflicts, until = weight, t, 0, np.zeros(len(state.inside), np.int64)
        while t < min(steps, improved + 500):
            t += 1
            u, v, _ = _best_exchange(state, rho, until >= t, round_best - weight + rho * conflicts)
            if u < 0:
                continue
            weight += _move(state, u, -1, t) + _move(state, v, 1, t)
            conflicts += np.int64(state.missed[v]) - np.int64(state.missed[u]) + (state.weights[u, v] < 0)
            until[v], until[u] = t + 2 + int(3 * rng.random()), t + 7 + int(8 * rng.random())
            if weight - rho * conflicts > round_best:
                round_best, improved = weight - rho * conflicts, t
            if conflicts == 0:
                _record(state, weight, t, found)
    return found
