"""A 16-ary tree of boxes in float32, along the principal axes. One pass measures all children of a node."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...events.kernels.jit import Array, Integer, aligned, kernel, spliced
from ...events.kernels.simd import (
    LANES,
    float_bits,
    lane_keys,
    load,
    maximum,
    multiply_add,
    splat,
    store,
    subtract,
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

#: Beyond this squared distance from the centre, in typical spreads, even float64 cannot tell the points apart.
_ABSURD = 1e30
_MAX_DEPTH = 8
#: A search that only puts the number of each event's first leaf in place of its radius.
_HOME = AT_LEAST + 1


class Rotated(NamedTuple):
    """A block of events as a tree reads it. The slack is NaN for one that cannot be scored."""

    events: Array
    coordinates: Array
    slack: Array


class Tree:
    def __init__(self, space: Space, ids: Array) -> None:
        self._space, self._size = space, len(ids)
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
        _round(self._space.turn.times(events), rotated.coordinates, rotated.slack)
        return rotated

    def search(self, block: Rotated, search: Search) -> int:
        """Answer a search. Returns how many nodes and leaves it measured."""
        if search.mode < AT_MOST and self.sorting and len(search.todo) >= 256:
            self.search(block, search._replace(mode=_HOME))
            search = search._replace(todo=search.todo[search.radii[search.todo].argsort()])
        dims, room = len(self._space.scale), self._size if search.mode < AT_MOST else 0
        floats = np.empty(search.width + 2 * LEAF + dims + room + LEAF, np.float32)
        integers = np.empty((LANES + 1) * _MAX_DEPTH + room + LEAF, np.int32)
        scratch = floats, integers, np.empty(room)
        exact = self._space.points, self._space.scale
        arguments: tuple[Any, ...] = *self._arrays, *exact, *block, *search, epsilon(dims), *scratch
        return _search(*arguments)


class _Builder:
    """Halves the points along their widest axis until they fill leaves, and makes a node of every four halvings."""

    def __init__(self, points: Array, ids: Array) -> None:
        self._points, self._dims = points, points.shape[1]
        count = -(-len(points) // LEAF)
        self._leaves = aligned(count * self._dims * LEAF, np.float32).reshape(count, self._dims, LEAF)
        self._leaves[:] = np.inf
        self._source, self._ids, self._filled = ids, np.zeros((count, LEAF), np.int32), 0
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
        index, box, children = len(self._boxes), np.full((self._dims, 2, LANES), np.inf), np.zeros(LANES, np.int32)
        self._boxes.append(box)
        self._children.append(children)
        for lane, part in enumerate(self._split(rows, span)):
            if span > LEAF:
                children[lane] = self._node(part, span // LANES)
                inner = self._boxes[children[lane]]
                box[:, 0, lane], box[:, 1, lane] = (
                    inner[:, 0].min(1),
                    inner[:, 1].max(1, initial=-np.inf, where=inner[:, 1] < np.inf),
                )
                continue
            points = self._leaves[self._filled, :, : len(part)]
            points[:] = self._points.take(part, 0).T
            box[:, 0, lane], box[:, 1, lane] = points.min(1), points.max(1)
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
        at, x = (node * len(event) + j) * 2 * LANES, splat(event[j])
        gap = maximum(maximum(subtract(load(boxes, at), x), subtract(x, load(boxes, at + LANES))), zero)
        total = multiply_add(gap, gap, total)
    return lane_keys(total)


@spliced
def _measure_leaf(leaves: Array, leaf: int, event: Array, distances: Array) -> None:
    a = b = c = d = splat(np.float32(0))
    for j in range(len(event)):
        at, x = (leaf * len(event) + j) * LEAF, splat(event[j])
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
def _search(
    boxes: Array,
    children: Array,
    leaves: Array,
    ids: Array,
    points: Array,
    scale: Array,
    events: Array,
    coordinates: Array,
    slacks: Array,
    mode: int,
    k: int,
    todo: Array,
    radii: Array,
    nearest: Array,
    exact: Array,
    eps: float,
    floats: Array,
    integers: Array,
    doubles: Array,
) -> int:
    dims, width, work = len(scale), -(-k // LANES) * LANES, 0
    distances, best = floats[: 2 * LEAF], floats[2 * LEAF : 2 * LEAF + width]
    event, found = floats[2 * LEAF + width :][:dims], floats[2 * LEAF + width + dims :]
    # For each node on the way down: its children not yet visited, and its number.
    keys, nodes, places = integers, integers[LANES * _MAX_DEPTH :], integers[(LANES + 1) * _MAX_DEPTH :]
    exactly = ids, points, scale, events, doubles, nearest, exact
    for i in todo:
        for j in range(dims):
            event[j] = coordinates[j, i]
        for at in range(0, width, LANES):
            store(best, at, splat(FAR))
        slack, depth, child, fresh = slacks[i], -1, 0, True
        count: Integer = np.int64(0)
        bound = first_bound(mode, radii[i], slack, eps)
        while True:
            work += 1
            if child >= 0:
                depth += 1
                nodes[depth] = child
                store(keys, depth * LANES, _measure_boxes(boxes, child, event))
            elif mode == _HOME:
                break
            else:
                _measure_leaf(leaves, ~child, event, distances)
                if fresh and k <= LANES and bound == FAR:
                    rough = rough_kth(distances, k)
                    if mode == AT_MOST and rough < FAR:
                        best[k - 1] = rough
                        break
                    bound = widened(rough, slack, eps)
                fresh = False
                hits = within(distances, bound)
                if hits:
                    count = offer(distances, hits, ~child * LEAF, best, found, places, count if mode < AT_MOST else 0)
                    if mode == AT_MOST and best[k - 1] < FAR:
                        break
                    bound = min(bound, best[k - 1] if mode == AT_LEAST else widened(best[k - 1], slack, eps))
            while depth >= 0:
                key, rest = take_least(load(keys, depth * LANES))
                if key & -LANES < float_bits(bound):
                    store(keys, depth * LANES, rest)
                    child = children[nodes[depth] * LANES + (key & (LANES - 1))]
                    break
                depth -= 1
            if depth < 0:
                break
        if mode == _HOME:
            radii[i] = ~child
        elif mode >= AT_MOST:
            radii[i] = true_bound(mode, best[k - 1], slack, eps)
        else:
            count = narrow(found, places, count, bound)
            work += conclude(mode, best[k - 1], slack, eps, found, places[:count], i, exactly) // 4
    return work
