"""A scan of every point in int16, for data too wide for a tree to prune.

Points and events are rounded to a grid, where squared distances are exact in int32 as |p|^2 - 2 p.e + |e|^2.
By the triangle inequality, such a distance is off by no more than the two roundings' lengths.

Leaves are clusters. An event first visits the few whose centres are nearest, which gives it a tight bound. Then each
leaf stays in the first-level cache while a tile of events passes over it, and is left after the leading principal
axes, its head, if those alone put all of its points out of reach.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...events.jit import Array, address_of, aligned, apart, inline, kernel, peek
from ...events.simd import (
    LANES,
    add,
    add_pair_products,
    as_floats,
    below,
    lane_keys,
    load,
    minimum,
    splat,
    store,
    take_least,
)
from .ranking import (
    AT_LEAST,
    AT_MOST,
    FAR,
    LEAF,
    conclude,
    epsilon,
    first_bound,
    narrow,
    offer,
    rough_kth,
    true_bound,
    widened,
    within,
)
from .space import Search, Space, halves

# The largest norms on the grid. Twice a point fits int16, and the square of their sum fits int32.
_POINT_NORM, _EVENT_NORM = 16_000, 30_000
_LARGEST = 2**31 - 1
_TILE = 64
_SEEDS = 4
# An event's state: the address of its pairs, its squared norm, the limits for a head and a whole leaf, its next
# seed, and its number of candidates, or -1 once it is finished.
_PAIRS, _NORM, _HEAD_LIMIT, _LIMIT, _SEED, _COUNT = range(6)
_EPSILON = epsilon(0)


class Gridded(NamedTuple):
    """A block of events as a scan reads it. The slack is NaN for one that is off the grid."""

    events: Array
    pairs: Array
    norms: Array
    slack: Array


def _clusters(points: Array, rows: Array) -> Array:
    """Rows in an order that makes leaves compact: halved again and again across their own widest direction."""
    if len(rows) <= LEAF:
        return rows
    sample = points[rows[:: 1 + len(rows) // 512]].astype(np.float32)
    sample -= np.median(sample[:31], 0)
    sample /= 1 + np.sqrt(np.linalg.norm(sample, axis=1, keepdims=True))  # So that a few outliers do not decide.
    direction = sample[len(sample) // 2] - sample[0]
    for _ in range(4):
        direction = (sample @ direction) @ sample
        direction /= np.abs(direction).max() or 1
    return np.concatenate([_clusters(points, rows[half]) for half in halves(points[rows] @ direction, LEAF)])


def best_head(space: Space, ids: Array, neighbours: Array) -> int:
    """The pairs of axes after which a check saves the most, given the neighbours of the first few points."""
    dims, probes = len(space.scale), space.points[: len(neighbours)]
    reach = (((space.points[neighbours[:, :32]] - probes[:, None]) * space.scale) ** 2).sum(2).max(1)
    _, sample = next(space.rotated_points(ids[-8192:]))
    sample = sample[_clusters(sample / (space.radius or 1) * _POINT_NORM, np.arange(len(sample)))]
    probes, pairs = probes @ space.turn.rows.T, -(-dims // 2)
    costs = {pairs: float(pairs)}
    for head in {pairs * eighths // 8 for eighths in (1, 2, 3, 4, 5)} - {0}:
        p, e = sample[:, : 2 * head], probes[:, : 2 * head]
        near = (e**2).sum(1)[:, None] - 2 * e @ p.T + (p**2).sum(1) < 1.1 * reach[:, None]
        passing = np.logical_or.reduceat(near, np.arange(0, len(sample), LEAF), 1).mean()
        costs[head] = head + passing * (pairs - head + 3) + 12 * passing * (1 - passing)  # The last: missed branches.
    return min(costs, key=lambda head: (costs[head], head))


def _leaves(grid: Array, head: int) -> Array:
    """Each leaf is its points' squared norms and -2 times each pair of their axes: for the head, then for the tail."""
    size, pairs = len(grid), grid.shape[1] // 2
    count, grid = -(-size // LEAF), np.pad(grid, [(0, -size % LEAF), (0, 0)])
    leaves, at = aligned(count * (2 + pairs) * LEAF, np.int32).reshape(count, 2 + pairs, LEAF), 0
    for part, padding in [(grid[:, : 2 * head], _LARGEST), (grid[:, 2 * head :], 0)]:
        norms, width = np.einsum("ij,ij->i", part, part, dtype=np.int32), part.shape[1] // 2
        norms[size:] = padding
        leaves[:, at] = norms.reshape(count, LEAF)
        if width:
            leaves[:, at + 1 : at + 1 + width] = (
                (part * np.int16(-2)).view(np.int32).reshape(count, LEAF, width).swapaxes(1, 2)
            )
        at += 1 + width
    return leaves.reshape(-1)


class Scan:
    def __init__(self, space: Space, ids: Array, head: int) -> None:
        self._space, self._head, self._steps = space, head, _POINT_NORM / (space.radius or 1)
        dims, self._error = len(space.scale), 0.0
        self._width = dims + dims % 2
        grid = np.zeros((len(ids), self._width), np.int16)
        for part, rotated in space.rotated_points(ids):
            grid[part, :dims] = np.rint(rotated * self._steps)
            self._error = max(self._error, np.linalg.norm(rotated * self._steps - grid[part, :dims], axis=1).max())
        order = _clusters(grid, np.arange(len(ids)))
        grid = grid[order]
        centres = np.array([grid[at : at + LEAF].mean(0) for at in range(0, len(grid), LEAF)], np.int16).reshape(
            -1, self._width
        )
        self._arrays = (
            _leaves(grid, head),
            _leaves(centres, head),
            ids[order].astype(np.int32),
            space.points,
            space.scale,
        )
        self._count = len(centres)

    def over(self, ids: Array) -> "Scan":
        """A scan of some of its points, which reads the same blocks."""
        scan = Scan(self._space, ids, self._head)
        scan._error = max(scan._error, self._error)  # A block's slack must hold for every scan that reads it.
        return scan

    def locate(self, events: Array) -> Gridded:
        count = events.shape[1]
        grid, norms, slack = np.zeros((count, self._width), np.int16), np.empty((2, count)), np.empty(count)
        _snap(self._space.turn.times(events), self._steps, self._head, self._error, grid, norms, slack)
        return Gridded(events, grid.view(np.int32), norms, slack)

    def search(self, block: Gridded, search: Search) -> int:
        """Answer a search, but for events with too many near-ties, whose slack it sets to NaN.

        Returns its work, in units of one pair of axes over one leaf.
        """
        tile, room = min(len(search.todo), _TILE), LEAF + (4 * search.k + 192 if search.mode < AT_MOST else 0)
        scratch = (
            np.empty((tile, LEAF + LANES), np.float32),
            np.empty(tile, np.float32),
            np.empty((tile, search.width), np.float32),
            np.empty((tile, room), np.float32),
            np.empty((tile, room), np.int32),
            np.empty((2, tile), np.uint32),
            np.empty((tile, _COUNT + 1), np.int64),
            np.empty((tile, self._count + -self._count % LEAF), np.int32),
            np.empty(room),
        )
        arguments: tuple[Any, ...] = *self._arrays, *block, *search, self._steps, self._head, *scratch
        return _search(*arguments)


@kernel
def _snap(exact: Array, steps: float, head: int, point_error: float, grid: Array, norms: Array, slack: Array) -> None:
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
    return int(min(float(bound) * (1 + _EPSILON) + 1, _LARGEST) - norm)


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
    rest, most = splat(np.int32(state[_NORM])), splat(np.int32(_LARGEST - state[_NORM]))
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
            count, tails = count + stage - 1, tails + 1
    return count, tails


@inline
def _take_nearest(keys: Array) -> int:
    """Take the least out of some vectors of lane keys, and return its place."""
    least = load(keys, 0)
    for at in range(LANES, len(keys), LANES):
        least = minimum(least, load(keys, at))
    key, _ = take_least(least)
    place = key & (LANES - 1)
    while keys[place] != key:
        place += LANES
    keys[place] = _LARGEST
    return place  # type: ignore[no-any-return]


@kernel
def _search(
    leaves: Array,
    centres: Array,
    ids: Array,
    points: Array,
    scale: Array,
    events: Array,
    pairs: Array,
    norms: Array,
    slacks: Array,
    mode: int,
    k: int,
    todo: Array,
    radii: Array,
    nearest: Array,
    exact: Array,
    steps: float,
    head: int,
    distances: Array,
    bounds: Array,
    best: Array,
    found: Array,
    places: Array,
    lists: Array,
    states: Array,
    keys: Array,
    doubles: Array,
) -> int:
    active, hits, width, leaf_count, work = lists[0], lists[1], pairs.shape[1], -(-len(ids) // LEAF), 0
    seeds = min(_SEEDS + k // LANES + min(leaf_count // 256, _SEEDS), leaf_count)
    exactly = ids, points, scale, events, doubles, nearest, exact
    for start in range(0, len(todo), _TILE):
        tile = todo[start : start + _TILE]
        for t, i in enumerate(tile):
            state, active[t] = states[t], t
            state[_PAIRS], state[_NORM], state[_COUNT] = address_of(pairs[i]), norms[1, i], 0
            state[_HEAD_LIMIT] = state[_LIMIT] = _LARGEST
            for group in range(keys.shape[1] // LEAF):
                _measure(centres, group, width, head, state, distances[t])
                for at in range(0, LEAF, LANES):
                    store(keys[t], group * LEAF + at, lane_keys(load(distances[t], at)))
            best[t][:] = FAR
            # The empty places of the last leaf measure as much as an int32 can.
            bounds[t] = min(first_bound(mode, radii[i] * steps, slacks[i], _EPSILON), np.float32(_LARGEST))
            state[_HEAD_LIMIT], state[_LIMIT] = _limit(bounds[t], norms[0, i]), _limit(bounds[t], norms[1, i])
        left = len(tile)
        for step in range(-seeds, leaf_count if seeds < leaf_count else 0):
            for t in active[: left if step < 0 else 0]:
                states[t, _SEED] = _take_nearest(keys[t])
            hit, tails = _sweep(leaves, step, width, head, active[:left], states, distances, hits)
            work, finished = work + left * (3 + head) + tails * (6 + width - head), False
            for t in hits[:hit]:
                state, i, bound = states[t], tile[t], bounds[t]
                leaf, slack = step if step >= 0 else state[_SEED], slacks[i]
                if step >= 0 and keys[t, step] == _LARGEST:  # It was a seed.
                    continue
                if step == -seeds and k <= LANES and bound >= np.float32(_LARGEST):
                    bound = min(bound, widened(rough_kth(distances[t], k), slack, _EPSILON))
                near = within(distances[t], bound)
                count = offer(distances[t], near, leaf * LEAF, best[t], found[t], places[t], state[_COUNT])
                kth = best[t, k - 1]
                bounds[t] = bound = min(bound, kth if mode == AT_LEAST else widened(kth, slack, _EPSILON))
                state[_HEAD_LIMIT], state[_LIMIT] = _limit(bound, norms[0, i]), _limit(bound, norms[1, i])
                if mode >= AT_MOST:
                    count = -1 if mode == AT_MOST and kth < FAR else 0
                elif count + LEAF > found.shape[1]:
                    count = narrow(found[t], places[t], count, bound)
                    if count + 2 * LEAF > found.shape[1]:
                        slacks[i], count = np.nan, -1
                state[_COUNT] = count
                finished |= count < 0
            if finished:
                before, left = left, 0
                for t in active[:before]:
                    active[left] = t
                    left += states[t, _COUNT] >= 0
                if not left:
                    break
        for t, i in enumerate(tile):
            kth, slack = best[t, k - 1], slacks[i]
            if mode >= AT_MOST:
                radii[i] = true_bound(mode, kth, slack, _EPSILON) / steps
            elif not math.isnan(slack):
                candidates = places[t][: narrow(found[t], places[t], states[t, _COUNT], bounds[t])]
                work += len(scale) * conclude(mode, kth, slack, _EPSILON, found[t], candidates, i, exactly)
    return work
