"""A 16-ary tree of boxes in float32, along the principal axes. One pass measures all children of a node."""

import math
from typing import NamedTuple

import numpy as np

from ...events.kernels import simd
from ...events.kernels.jit import Array, Integer, aligned, kernel, spliced
from ...events.kernels.simd import LANES, load, maximum, multiply_add, splat, store, subtract
from . import ranking
from .ranking import AT_LEAST, AT_MOST, FAR, LEAF, Arguments, epsilon, widened
from .space import Query, Space, halves

#: Beyond this squared distance from the centre, in typical spreads, even float64 cannot tell the points apart.
_ABSURD = 1e30
_MAX_DEPTH = 8
#: A search that only puts the number of each event's first leaf in place of its radius.
_FIRST_LEAF = AT_LEAST + 1


class Rotated(NamedTuple):
    """A block of events as a tree reads it. The slack is NaN for one that cannot be scored."""

    events: Array
    coordinates: Array
    slack: Array


class Tree:
    def __init__(self, space: Space, ids: Array) -> None:
        self._space = space
        self._size = len(ids)
        points = np.empty((len(ids), len(space.scale)), np.float32)
        for part, rotated in space.rotated_points(ids):
            points[part] = rotated
        self._arrays = _Builder(points, ids).arrays()
        #: Whether to take events in the order of their leaves, so that those are still in cache for the next.
        self.sorting = False

    def over(self, ids: Array) -> "Tree":
        """A tree of other points, which reads the same blocks."""
        return Tree(self._space, ids)

    def locate(self, events: Array) -> Rotated:
        rotated = Rotated(events, np.empty(events.shape, np.float32), np.empty(events.shape[1]))
        _round(self._space.rotation.times(events), rotated.coordinates, rotated.slack)
        return rotated

    def search(self, block: Rotated, query: Query) -> int:
        """Answer a query. Returns how many nodes and leaves it measured."""
        if query.mode < AT_MOST and self.sorting and len(query.todo) >= 256:
            self.search(block, query._replace(mode=_FIRST_LEAF))
            query = query._replace(todo=query.todo[query.radii[query.todo].argsort()])
        dims = len(self._space.scale)
        room = self._size if query.mode < AT_MOST else 0
        floats = np.empty(query.width + 2 * LEAF + dims + room + LEAF, np.float32)
        integers = np.empty((LANES + 1) * _MAX_DEPTH + room + LEAF, np.int32)
        index = *self._arrays, self._space.points, self._space.scale, epsilon(dims)
        return _search(index, tuple(block), tuple(query), (floats, integers, np.empty(room)))


class _Builder:
    """Halves the points along their widest axis until they fill leaves, and makes a node of every four halvings."""

    def __init__(self, points: Array, ids: Array) -> None:
        self._points = points
        self._dims = points.shape[1]
        count = -(-len(points) // LEAF)
        self._leaves = aligned(count * self._dims * LEAF, np.float32).reshape(count, self._dims, LEAF)
        self._leaves[:] = np.inf
        self._source = ids
        self._ids = np.zeros((count, LEAF), np.int32)
        self._filled = 0
        self._boxes: list[Array] = []
        self._children: list[Array] = []
        span = LEAF
        while span * LANES < len(points):
            span *= LANES
        self._node(np.arange(len(points)), span)

    def arrays(self) -> tuple[Array, ...]:
        boxes = aligned(len(self._boxes) * self._dims * 2 * LANES, np.float32)
        boxes[:] = np.ravel(self._boxes)
        return boxes, np.ravel(self._children), self._leaves.reshape(-1), self._ids.reshape(-1)

    def _node(self, rows: Array, span: int) -> int:
        """Add a node whose children hold `span` points each. A child below zero is the complement of a leaf."""
        index = len(self._boxes)
        box = np.full((self._dims, 2, LANES), np.inf)
        children = np.zeros(LANES, np.int32)
        self._boxes.append(box)
        self._children.append(children)
        for lane, part in enumerate(self._split(rows, span)):
            if span > LEAF:
                children[lane] = self._node(part, span // LANES)
                inner = self._boxes[children[lane]]
                box[:, 0, lane] = inner[:, 0].min(1)
                box[:, 1, lane] = inner[:, 1].max(1, initial=-np.inf, where=inner[:, 1] < np.inf)
                continue
            points = self._leaves[self._filled, :, : len(part)]
            points[:] = self._points.take(part, 0).T
            box[:, 0, lane] = points.min(1)
            box[:, 1, lane] = points.max(1)
            self._ids[self._filled, : len(part)] = self._source[part]
            children[lane] = ~self._filled
            self._filled += 1
        return index

    def _split(self, rows: Array, span: int) -> list[Array]:
        if len(rows) <= span:
            return [rows] if len(rows) else []
        sample = self._points.take(rows[:: 1 + len(rows) // 1024], 0)
        sample -= sample[0].copy()
        axis = (np.einsum("ij,ij->j", sample, sample) * len(sample) - np.einsum("ij->j", sample) ** 2).argmax()
        return [part for half in halves(self._points[rows, axis], span) for part in self._split(rows[half], span)]


@kernel
def _round(exact: Array, coordinates: Array, slack: Array) -> None:
    slack[:] = 0
    for axis in range(len(coordinates)):
        for i in range(len(slack)):
            coordinates[axis, i] = exact[axis, i]
            slack[i] += exact[axis, i] ** 2
    # Rounding moves an event and a point by 2**-24 of their norms, and the point's is at most the event's plus their
    # distance. The constant covers float32 underflow.
    for i in range(len(slack)):
        slack[i] = 2.0**-22 * math.sqrt(slack[i]) + 1e-17 if slack[i] < _ABSURD else np.nan


@spliced
def _measure_boxes(boxes: Array, node: int, event: Array) -> object:
    # Rounding is monotonic and the operations are those of `_measure_leaf`, so no point measures less than its box.
    total = zero = splat(np.float32(0))
    for j in range(len(event)):
        at = (node * len(event) + j) * 2 * LANES
        x = splat(event[j])
        gap = maximum(maximum(subtract(load(boxes, at), x), subtract(x, load(boxes, at + LANES))), zero)
        total = multiply_add(gap, gap, total)
    return simd.lane_keys(total)


@spliced
def _measure_leaf(leaves: Array, leaf: int, event: Array, distances: Array) -> None:
    a = b = c = d = splat(np.float32(0))
    for j in range(len(event)):
        at = (leaf * len(event) + j) * LEAF
        x = splat(event[j])
        gap = subtract(x, load(leaves, at))
        a = multiply_add(gap, gap, a)
        gap = subtract(x, load(leaves, at + 16))
        b = multiply_add(gap, gap, b)
        gap = subtract(x, load(leaves, at + 32))
        c = multiply_add(gap, gap, c)
        gap = subtract(x, load(leaves, at + 48))
        d = multiply_add(gap, gap, d)
    store(distances, 0, a)
    store(distances, 16, b)
    store(distances, 32, c)
    store(distances, 48, d)


@kernel
def _search(index: Arguments, block: Arguments, query: Arguments, scratch: Arguments) -> int:
    """The tuples are those of `Tree.search`."""
    boxes, children, leaves, ids, points, scale, eps = index
    events, coordinates, slacks = block
    mode, k, todo, radii, nearest, exact = query
    floats, integers, doubles = scratch
    dims = len(scale)
    width = -(-k // LANES) * LANES
    work = 0
    distances, best = floats[: 2 * LEAF], floats[2 * LEAF : 2 * LEAF + width]
    event = floats[2 * LEAF + width :][:dims]
    found = floats[2 * LEAF + width + dims :]
    # For each node on the way down: its children not yet visited, and its number.
    keys = integers
    nodes = integers[LANES * _MAX_DEPTH :]
    places = integers[(LANES + 1) * _MAX_DEPTH :]
    inputs = ids, points, scale, events, doubles, nearest, exact
    for i in todo:
        for j in range(dims):
            event[j] = coordinates[j, i]
        for at in range(0, width, LANES):
            store(best, at, splat(FAR))
        slack = slacks[i]
        depth = -1
        child = 0
        fresh = True
        count: Integer = np.int64(0)
        bound = ranking.first_bound(mode, radii[i], slack, eps)
        while True:
            work += 1
            if child >= 0:
                depth += 1
                nodes[depth] = child
                store(keys, depth * LANES, _measure_boxes(boxes, child, event))
            elif mode == _FIRST_LEAF:
                break
            else:
                _measure_leaf(leaves, ~child, event, distances)
                if fresh and k <= LANES and bound == FAR:
                    rough = ranking.rough_kth(distances, k)
                    if mode == AT_MOST and rough < FAR:
                        best[k - 1] = rough
                        break
                    bound = widened(rough, slack, eps)
                fresh = False
                hits = ranking.within(distances, bound)
                if hits:
                    count = ranking.add_candidates(
                        distances, hits, ~child * LEAF, best, found, places, count if mode < AT_MOST else 0
                    )
                    if mode == AT_MOST and best[k - 1] < FAR:
                        break
                    bound = min(bound, best[k - 1] if mode == AT_LEAST else widened(best[k - 1], slack, eps))
            while depth >= 0:
                key, rest = simd.take_least(load(keys, depth * LANES))
                if key & -LANES < simd.float_bits(bound):
                    store(keys, depth * LANES, rest)
                    child = children[nodes[depth] * LANES + (key & (LANES - 1))]
                    break
                depth -= 1
            if depth < 0:
                break
        if mode == _FIRST_LEAF:
            radii[i] = ~child
        elif mode >= AT_MOST:
            radii[i] = ranking.true_bound(mode, best[k - 1], slack, eps)
        else:
            count = ranking.narrow(found, places, count, bound)
            work += ranking.pick_nearest(mode, best[k - 1], slack, eps, found, places[:count], i, inputs) // 4
    return work
