"""A scan of every point in int16, for data too wide for a tree to prune.

Points and events are rounded to a grid, where squared distances are exact in int32 as |p|^2 - 2 p.e + |e|^2.
By the triangle inequality, such a distance is off by no more than the two roundings' lengths.

Leaves are clusters, which `sweep.py` visits.
"""

from typing import NamedTuple

import numpy as np

from ...events.kernels.jit import Array, aligned
from ...events.kernels.simd import LANES
from . import sweep
from .ranking import AT_MOST, LEAF
from .space import Query, Space, halves
from .sweep import LARGEST, POINT_NORM, STATE_WORDS, TILE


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
    dims = len(space.scale)
    probes = space.points[: len(neighbours)]
    reach = (((space.points[neighbours[:, :32]] - probes[:, None]) * space.scale) ** 2).sum(2).max(1)
    _, sample = next(space.rotated_points(ids[-8192:]))
    sample = sample[_clusters(sample / (space.radius or 1) * POINT_NORM, np.arange(len(sample)))]
    probes = probes @ space.rotation.rows.T
    pairs = -(-dims // 2)
    costs = {pairs: float(pairs)}
    for head in {pairs * eighths // 8 for eighths in (1, 2, 3, 4, 5)} - {0}:
        p = sample[:, : 2 * head]
        e = probes[:, : 2 * head]
        near = (e**2).sum(1)[:, None] - 2 * e @ p.T + (p**2).sum(1) < 1.1 * reach[:, None]
        passing = np.logical_or.reduceat(near, np.arange(0, len(sample), LEAF), 1).mean()
        costs[head] = head + passing * (pairs - head + 3) + 12 * passing * (1 - passing)  # The last: missed branches.
    return min(costs, key=lambda head: (costs[head], head))


def _leaves(grid: Array, head: int) -> Array:
    """Each leaf is its points' squared norms and -2 times each pair of their axes: for the head, then for the tail."""
    size = len(grid)
    pairs = grid.shape[1] // 2
    count = -(-size // LEAF)
    grid = np.pad(grid, [(0, -size % LEAF), (0, 0)])
    leaves = aligned(count * (2 + pairs) * LEAF, np.int32).reshape(count, 2 + pairs, LEAF)
    at = 0
    for part, padding in [(grid[:, : 2 * head], LARGEST), (grid[:, 2 * head :], 0)]:
        norms = np.einsum("ij,ij->i", part, part, dtype=np.int32)
        width = part.shape[1] // 2
        norms[size:] = padding
        leaves[:, at] = norms.reshape(count, LEAF)
        if width:
            doubled = (part * np.int16(-2)).view(np.int32)
            leaves[:, at + 1 : at + 1 + width] = doubled.reshape(count, LEAF, width).swapaxes(1, 2)
        at += 1 + width
    return leaves.reshape(-1)


class Scan:
    def __init__(self, space: Space, ids: Array, head: int) -> None:
        self._space = space
        self._head = head
        self._steps = POINT_NORM / (space.radius or 1)
        dims = len(space.scale)
        self._error = 0.0
        self._width = dims + dims % 2
        grid = np.zeros((len(ids), self._width), np.int16)
        for part, rotated in space.rotated_points(ids):
            grid[part, :dims] = np.rint(rotated * self._steps)
            self._error = max(self._error, np.linalg.norm(rotated * self._steps - grid[part, :dims], axis=1).max())
        order = _clusters(grid, np.arange(len(ids)))
        grid = grid[order]
        centres = np.array([grid[at : at + LEAF].mean(0) for at in range(0, len(grid), LEAF)], np.int16)
        leaves = _leaves(grid, head), _leaves(centres.reshape(-1, self._width), head)
        self._arrays = *leaves, ids[order].astype(np.int32), space.points, space.scale
        self._count = len(centres)

    def over(self, ids: Array) -> "Scan":
        """A scan of some of its points, which reads the same blocks."""
        scan = Scan(self._space, ids, self._head)
        scan._error = max(scan._error, self._error)  # A block's slack must hold for every scan that reads it.
        return scan

    def locate(self, events: Array) -> Gridded:
        count = events.shape[1]
        grid = np.zeros((count, self._width), np.int16)
        norms, slack = np.empty((2, count)), np.empty(count)
        sweep.round_to_grid(
            self._space.rotation.times(events), self._steps, self._head, self._error, grid, norms, slack
        )
        return Gridded(events, grid.view(np.int32), norms, slack)

    def search(self, block: Gridded, query: Query) -> int:
        """Answer a query, but for events with too many near-ties, whose slack it sets to NaN.

        Returns its work, in units of one pair of axes over one leaf.
        """
        tile = min(len(query.todo), TILE)
        room = LEAF + (4 * query.k + 192 if query.mode < AT_MOST else 0)
        scratch = (
            np.empty((tile, LEAF + LANES), np.float32),
            np.empty(tile, np.float32),
            np.empty((tile, query.width), np.float32),
            np.empty((tile, room), np.float32),
            np.empty((tile, room), np.int32),
            np.empty(tile, np.uint32),
            np.empty(tile, np.uint32),
            np.empty((tile, STATE_WORDS), np.int64),
            np.empty((tile, self._count + -self._count % LEAF), np.int32),
            np.empty(room),
        )
        return sweep.search((*self._arrays, self._steps, self._head), tuple(block), tuple(query), scratch)
