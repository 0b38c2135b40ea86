"""The kernels of a scan.

An event first visits the few leaves whose centres are nearest, which gives it a tight bound. Then each leaf stays in
the first-level cache while a tile of events passes over it, and is left after the leading principal axes, its head,
if those alone put all of its points out of reach.
"""

import math
from typing import Any

import numpy as np

from ...events.kernels import simd
from ...events.kernels.jit import Array, address_of, apart, inline, kernel, peek
from ...events.kernels.simd import LANES, add, add_pair_products, as_floats, below, load, minimum, splat, store
from . import ranking
from .ranking import AT_LEAST, AT_MOST, FAR, LEAF, Arguments, epsilon, widened

# The largest norms on the grid. Twice a point fits int16, and the square of their sum fits int32.
POINT_NORM, _EVENT_NORM = 16_000, 30_000
LARGEST = 2**31 - 1
TILE = 64
_SEEDS = 4
# An event's state: the address of its pairs, its squared norm, the limits for a head and a whole leaf, its next
# seed, and its number of candidates, or -1 once it is finished.
_PAIRS, _NORM, _HEAD_LIMIT, _LIMIT, _SEED, _COUNT, STATE_WORDS = range(7)
_EPSILON = epsilon(0)


@kernel
def round_to_grid(
    exact: Array, steps: float, head: int, point_error: float, grid: Array, norms: Array, slack: Array
) -> None:
    """`norms` gets the squared norms of the heads, and of the whole."""
    slack[:] = 0
    whole = norms[1]
    whole[:] = 0
    for axis in range(len(exact)):
        values = exact[axis]
        for i in range(len(slack)):
            value = values[i] * steps
            values[i] = rounded = np.rint(value) if abs(value) <= _EVENT_NORM else _EVENT_NORM + 1.0
            whole[i] += rounded * rounded
            slack[i] += (value - rounded) ** 2
        for i in range(len(slack)):
            grid[i, axis] = values[i]
        for i in range(len(slack) if axis == min(2 * head, len(exact)) - 1 else 0):
            norms[0, i] = whole[i]
    for i in range(len(slack)):
        slack[i] = math.sqrt(slack[i]) + point_error + 1e-6 if whole[i] <= _EVENT_NORM**2 else np.nan


@inline
def _limit(bound: np.float32, norm: float) -> int:
    """What |p|^2 - 2 p.e is below for each point nearer than `bound`."""
    return int(min(float(bound) * (1 + _EPSILON) + 1, LARGEST) - norm)


@inline
def _add_products(a: Any, b: Any, c: Any, d: Any, leaves: Array, at: int, pairs: int, count: int) -> tuple[Any, ...]:
    for j in range(count):
        at += LEAF
        x = splat(peek(np.int32, pairs, j))
        a = add_pair_products(a, x, load(leaves, at))
        b = add_pair_products(b, x, load(leaves, at + 16))
        c = add_pair_products(c, x, load(leaves, at + 32))
        d = add_pair_products(d, x, load(leaves, at + 48))
    return a, b, c, d


@inline
def _measure(leaves: Array, leaf: int, width: int, head: int, state: Array, distances: Array) -> int:
    """0 if a leaf's head rules it out for an event, 1 if its tail does; else 2, with its points' squared distances."""
    at = leaf * (2 + width) * LEAF
    a, b, c, d = load(leaves, at), load(leaves, at + 16), load(leaves, at + 32), load(leaves, at + 48)
    a, b, c, d = _add_products(a, b, c, d, leaves, at, state[_PAIRS], head)
    if not below(minimum(minimum(a, b), minimum(c, d)), splat(np.int32(state[_HEAD_LIMIT]))):
        return 0
    if head < width:
        at += (1 + head) * LEAF
        a, b = add(a, load(leaves, at)), add(b, load(leaves, at + 16))
        c, d = add(c, load(leaves, at + 32)), add(d, load(leaves, at + 48))
        a, b, c, d = _add_products(a, b, c, d, leaves, at, state[_PAIRS] + 4 * head, width - head)
        if not below(minimum(minimum(a, b), minimum(c, d)), splat(np.int32(state[_LIMIT]))):
            return 1
    rest, most = splat(np.int32(state[_NORM])), splat(np.int32(LARGEST - state[_NORM]))
    store(distances, 0, as_floats(add(minimum(a, most), rest)))
    store(distances, 16, as_floats(add(minimum(b, most), rest)))
    store(distances, 32, as_floats(add(minimum(c, most), rest)))
    store(distances, 48, as_floats(add(minimum(d, most), rest)))
    return 2


@apart
def _sweep(
    leaves: Array, leaf: int, width: int, head: int, active: Array, states: Array, distances: Array, hits: Array
) -> tuple[int, int]:
    """Measure one leaf, or if it is negative each event's seed. Returns how many events it hit, and how many tails."""
    count = tails = 0
    for t in active:
        state = states[t]
        stage = _measure(leaves, leaf if leaf >= 0 else state[_SEED], width, head, state, distances[t])
        if stage:
            hits[np.uint32(count)] = t
            count += stage - 1
            tails += 1
    return count, tails


@inline
def _take_nearest(keys: Array) -> int:
    """Take the least out of some vectors of lane keys, and return its place."""
    least = load(keys, 0)
    for at in range(LANES, len(keys), LANES):
        least = minimum(least, load(keys, at))
    key, _ = simd.take_least(least)
    place = key & (LANES - 1)
    while keys[place] != key:
        place += LANES
    keys[place] = LARGEST
    return place  # type: ignore[no-any-return]


@kernel
def search(index: Arguments, block: Arguments, query: Arguments, scratch: Arguments) -> int:
    """The tuples are those of `Scan.search`."""
    leaves, centres, ids, points, scale, steps, head = index
    events, pairs, norms, slacks = block
    mode, k, todo, radii, nearest, exact = query
    distances, bounds, best, found, places, active, hits, states, keys, doubles = scratch
    width = pairs.shape[1]
    leaf_count = -(-len(ids) // LEAF)
    work = 0
    seeds = min(_SEEDS + k // LANES + min(leaf_count // 256, _SEEDS), leaf_count)
    inputs = ids, points, scale, events, doubles, nearest, exact
    for start in range(0, len(todo), TILE):
        tile = todo[start : start + TILE]
        for t, i in enumerate(tile):
            state = states[t]
            active[t] = t
            state[_PAIRS] = address_of(pairs[i])
            state[_NORM] = norms[1, i]
            state[_COUNT] = 0
            state[_HEAD_LIMIT] = state[_LIMIT] = LARGEST
            for group in range(keys.shape[1] // LEAF):
                _measure(centres, group, width, head, state, distances[t])
                for at in range(0, LEAF, LANES):
                    store(keys[t], group * LEAF + at, simd.lane_keys(load(distances[t], at)))
            best[t][:] = FAR
            # The empty places of the last leaf measure as much as an int32 can.
            bounds[t] = min(ranking.first_bound(mode, radii[i] * steps, slacks[i], _EPSILON), np.float32(LARGEST))
            state[_HEAD_LIMIT], state[_LIMIT] = _limit(bounds[t], norms[0, i]), _limit(bounds[t], norms[1, i])
        left = len(tile)
        for step in range(-seeds, leaf_count if seeds < leaf_count else 0):
            for t in active[: left if step < 0 else 0]:
                states[t, _SEED] = _take_nearest(keys[t])
            hit, tails = _sweep(leaves, step, width, head, active[:left], states, distances, hits)
            work += left * (3 + head) + tails * (6 + width - head)
            finished = False
            for t in hits[:hit]:
                state = states[t]
                i = tile[t]
                bound = bounds[t]
                leaf = step if step >= 0 else state[_SEED]
                slack = slacks[i]
                if step >= 0 and keys[t, step] == LARGEST:  # It was a seed.
                    continue
                if step == -seeds and k <= LANES and bound >= np.float32(LARGEST):
                    bound = min(bound, widened(ranking.rough_kth(distances[t], k), slack, _EPSILON))
                near = ranking.within(distances[t], bound)
                count = ranking.add_candidates(
                    distances[t], near, leaf * LEAF, best[t], found[t], places[t], state[_COUNT]
                )
                kth = best[t, k - 1]
                bounds[t] = bound = min(bound, kth if mode == AT_LEAST else widened(kth, slack, _EPSILON))
                state[_HEAD_LIMIT], state[_LIMIT] = _limit(bound, norms[0, i]), _limit(bound, norms[1, i])
                if mode >= AT_MOST:
                    count = -1 if mode == AT_MOST and kth < FAR else 0
                elif count + LEAF > found.shape[1]:
                    count = ranking.narrow(found[t], places[t], count, bound)
                    if count + 2 * LEAF > found.shape[1]:
                        slacks[i] = np.nan
                        count = -1
                state[_COUNT] = count
                finished |= count < 0
            if finished:
                before = left
                left = 0
                for t in active[:before]:
                    active[left] = t
                    left += states[t, _COUNT] >= 0
                if not left:
                    break
        for t, i in enumerate(tile):
            kth = best[t, k - 1]
            slack = slacks[i]
            if mode >= AT_MOST:
                radii[i] = ranking.true_bound(mode, kth, slack, _EPSILON) / steps
            elif not math.isnan(slack):
                candidates = places[t][: ranking.narrow(found[t], places[t], states[t, _COUNT], bounds[t])]
                work += len(scale) * ranking.pick_nearest(mode, kth, slack, _EPSILON, found[t], candidates, i, inputs)
    return work
