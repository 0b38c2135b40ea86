"""A scan of every point in int16, for data too wide for a tree to prune.

Points and events are rounded to a grid, where squared distances are exact in int32 as |p|^2 - 2 p.e + |e|^2.
By the triangle inequality, such a distance is off by no more than the two roundings' lengths.
Each leaf stays in the first-level cache while a tile of events passes over it.
"""

import math
from typing import NamedTuple

import numpy as np

from ...events.jit import Array, aligned, inline, kernel
from ..simd import LANES, add, add_pair_products, as_floats, below, load, minimum, splat, store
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
from .space import Search, Space

# The largest norms on the grid. Twice a point fits int16, and the square of their sum fits int32.
_POINT_NORM, _EVENT_NORM = 16_000, 30_000
_LARGEST = 2**31 - 1
_TILE = 64
_EPSILON = epsilon(0)


class Gridded(NamedTuple):
    """A block of events as a scan reads it. The slack is NaN for one that is off the grid."""

    events: Array
    pairs: Array
    norms: Array
    slack: Array


class Scan:
    def __init__(self, space: Space, ids: Array) -> None:
        self._space, dims, count = space, len(space.scale), -(-len(ids) // LEAF)
        self._steps = _POINT_NORM / (space.radius or 1)
        self._pairs = -(-dims // 2)
        grid, self._error = np.zeros((count * LEAF, 2 * self._pairs), np.int16), 0.0
        for at in range(0, len(ids), 1 << 16):
            exact = space.scaled(ids[at : at + (1 << 16)]) * self._steps
            grid[at : at + len(exact), :dims] = rounded = np.rint(exact)
            self._error = max(self._error, np.linalg.norm(exact - rounded, axis=1).max())
        # A leaf is its points' squared norms, then -2 times each pair of their features.
        leaves = aligned(count * (1 + self._pairs) * LEAF, np.int32).reshape(count, 1 + self._pairs, LEAF)
        norms = np.einsum("ij,ij->i", grid, grid, dtype=np.int32)
        norms[len(ids) :] = _LARGEST
        leaves[:, 0] = norms.reshape(count, LEAF)
        leaves[:, 1:] = (grid * np.int16(-2)).view(np.int32).reshape(count, LEAF, self._pairs).swapaxes(1, 2)
        self._leaves, self._ids = leaves.reshape(-1), ids.astype(np.int32)

    def locate(self, events: Array) -> Gridded:
        count = events.shape[1]
        grid, norms, slack = np.zeros((count, 2 * self._pairs), np.int16), np.empty(count), np.empty(count)
        _snap(events, self._space.scale * self._steps, self._error, grid, norms, slack)
        return Gridded(events, grid.view(np.int32), norms, slack)

    def search(self, block: Gridded, search: Search) -> int:
        """Answer a search, but for events with too many near-ties, whose slack it sets to NaN.

        Returns how many candidates it ranked exactly.
        """
        tile, room = min(len(search.todo), _TILE), LEAF + (4 * search.k + 192 if search.mode < AT_MOST else 0)
        scratch = (
            np.empty(2 * LEAF + tile, np.float32),
            np.empty((tile, search.width), np.float32),
            np.empty((tile, room), np.float32),
            np.empty((tile, room), np.int32),
            np.empty((3, tile), np.int32),
        )
        space = self._space
        return _search(self._leaves, self._ids, space.points, space.scale, *block, *search, self._steps, *scratch)


@kernel
def _snap(events: Array, steps: Array, point_error: float, grid: Array, norms: Array, slack: Array) -> None:
    norms[:] = 0
    slack[:] = 0
    for j in range(len(steps)):
        for i in range(len(norms)):
            exact = events[j, i] * steps[j]
            rounded = np.rint(exact) if abs(exact) <= _EVENT_NORM else _EVENT_NORM + 1.0
            grid[i, j] = rounded
            norms[i] += rounded * rounded
            slack[i] += (exact - rounded) ** 2
    for i in range(len(norms)):
        slack[i] = math.sqrt(slack[i]) + point_error + 1e-6 if norms[i] <= _EVENT_NORM**2 else np.nan


@inline
def _limit(bound: np.float32, norm: float) -> int:
    """What |p|^2 - 2 p.e is below for each point nearer than `bound`."""
    return int(min(bound * (1 + _EPSILON) + 1, _LARGEST) - norm)


@inline
def _measure(leaves: Array, at: int, pairs: Array, event: int, limit: int, norm: float, distances: Array) -> bool:
    """Whether any point of a leaf is below the limit, and if so the squared distances of all."""
    a, b, c, d = load(leaves, at), load(leaves, at + 16), load(leaves, at + 32), load(leaves, at + 48)
    for j in range(pairs.shape[1]):
        at += LEAF
        x = splat(pairs[event, j])
        a = add_pair_products(a, x, load(leaves, at))
        b = add_pair_products(b, x, load(leaves, at + 16))
        c = add_pair_products(c, x, load(leaves, at + 32))
        d = add_pair_products(d, x, load(leaves, at + 48))
    if not below(minimum(minimum(a, b), minimum(c, d)), splat(np.int32(limit))):
        return False
    rest, most = splat(np.int32(norm)), splat(np.int32(_LARGEST - norm))
    store(distances, 0, as_floats(add(minimum(a, most), rest)))
    store(distances, 16, as_floats(add(minimum(b, most), rest)))
    store(distances, 32, as_floats(add(minimum(c, most), rest)))
    store(distances, 48, as_floats(add(minimum(d, most), rest)))
    return True


@kernel
def _search(
    leaves: Array,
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
    floats: Array,
    best: Array,
    found: Array,
    places: Array,
    integers: Array,
) -> int:
    distances, bounds = floats[: 2 * LEAF], floats[2 * LEAF :]
    active, limits, counts = integers[0], integers[1], integers[2]
    stride, ranked = (1 + pairs.shape[1]) * LEAF, 0
    padding = np.float32(_LARGEST)  # What the empty places of the last leaf measure.
    for start in range(0, len(todo), _TILE):
        tile = todo[start : start + _TILE]
        for t, i in enumerate(tile):
            best[t][:] = FAR
            bounds[t] = min(first_bound(mode, radii[i] * steps, slacks[i], _EPSILON), padding)
            active[t], limits[t], counts[t] = t, _limit(bounds[t], norms[i]), 0
        left = len(tile)
        for leaf in range(len(leaves) // stride):
            for turn in range(left - 1, -1, -1):
                t = np.uint32(active[turn])
                i = np.uint64(tile[t])
                if not _measure(leaves, leaf * stride, pairs, i, limits[t], norms[i], distances):
                    continue
                bound, slack = bounds[t], slacks[i]
                if leaf == 0 and k <= LANES and mode != AT_MOST:
                    bound = min(bound, widened(rough_kth(distances, k), slack, _EPSILON))
                count = offer(distances, within(distances, bound), leaf * LEAF, best[t], found[t], places[t], counts[t])
                kth = best[t, k - 1]
                bounds[t] = bound = min(bound, kth if mode == AT_LEAST else widened(kth, slack, _EPSILON))
                limits[t], done = _limit(bound, norms[i]), mode == AT_MOST and kth < FAR
                if mode >= AT_MOST:
                    count = 0
                elif count + LEAF > found.shape[1]:
                    count = narrow(found[t], places[t], count, bound)
                    if count + 2 * LEAF > found.shape[1]:
                        slacks[i], done = np.nan, True
                counts[t] = count
                if done:
                    left -= 1
                    active[turn] = active[left]
            if not left:
                break
        for t, i in enumerate(tile):
            if mode >= AT_MOST:
                radii[i] = true_bound(mode, best[t, k - 1], slacks[i], _EPSILON) / steps
            elif not math.isnan(slacks[i]):
                count = narrow(found[t], places[t], counts[t], bounds[t])
                conclude(mode, places[t][:count], ids, points, scale, events, i, nearest, exact)
                ranked += count if count > k else 0
    return ranked
