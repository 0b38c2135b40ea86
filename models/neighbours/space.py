"""The reference points, and a block of events on their way through a search."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...events.jit import Array, kernel
from ...events.simd import LANES, load, multiply_add, splat, store

_AXES = 2
_NONE = np.empty((0, 0), np.int32), np.empty((0, 0))


class Space:
    """Points in tie order, with a scale that makes their typical distance from the origin about 1."""

    def __init__(self, points: Array, scale: Array) -> None:
        self.points = points
        with np.errstate(all="ignore"):
            spread = np.sqrt(np.einsum("ij,ij->j", points, points) @ scale**2 / len(points))
        if not np.isfinite(spread):
            raise ValueError("its points are too far apart to measure")
        self.scale = np.ldexp(scale, -np.frexp(spread)[1])  # A power of two changes no order and no tie.

    def scaled(self, ids: Array) -> Array:
        return np.multiply(self.points[ids], self.scale)  # type: ignore[no-any-return]

    @cached_property
    def radius(self) -> float:
        """The largest norm of a scaled point."""
        return float(np.sqrt(np.einsum("ij,ij,j->i", self.points, self.points, self.scale**2).max()))

    @cached_property
    def axes(self) -> Array:
        """The principal axes, as rows. Boxes along them fit correlated data far more tightly."""
        sample = self.scaled(np.arange(min(len(self.points), 20_000)))
        sample -= sample.mean(0)
        return np.ascontiguousarray(np.linalg.eigh(sample.T @ sample)[1].T[::-1])

    @cached_property
    def turn(self) -> Array:
        """Scales a point and rotates it onto the axes. Rows of zeros fill it up to a multiple of `_AXES`."""
        return np.pad(self.axes * self.scale, [(0, -len(self.scale) % _AXES), (0, 0)])

    def rotated_points(self, ids: Array) -> Iterator[tuple[slice, Array]]:
        """Some points along the axes, a part at a time."""
        for at in range(0, len(ids), 1 << 16):
            part = slice(at, min(at + (1 << 16), len(ids)))
            yield part, self.points[ids[part]] @ self.turn[: len(self.scale)].T

    def rotated(self, events: Array) -> Array:
        """A block of events along the axes. The array has rows and columns to spare."""
        out = np.empty((len(self.turn), max(events.shape[1], LANES)))
        _rotate(events, self.turn, out)
        return out

    def worth_keeping(self, k: int) -> Array:
        """The ids of all points but those that k identical ones precede, and so can be nobody's neighbour."""
        words = self.points.view(np.uint64)
        salt: Any = np.random.default_rng(0).integers(1 << 63, size=words.shape[1], dtype=np.uint64) * 2 + 1
        hashes = np.zeros(len(words), np.uint64)
        for column, factor in zip(words.T, salt, strict=True):
            hashes += (column ^ (column >> 32)) * factor
        order = np.argsort(hashes, kind="stable")
        repeats = np.append(False, hashes[order[1:]] == hashes[order[:-1]])
        (at,) = repeats.nonzero()
        repeats[at] = (words[order[at]] == words[order[at - 1]]).all(1)
        position = np.arange(len(order))
        return np.sort(order[position - np.maximum.accumulate(np.where(repeats, 0, position)) < k])


@kernel
def _rotate(events: Array, turn: Array, out: Array) -> None:
    dims, count = events.shape
    for i in range(count if count < LANES else 0):
        for axis in range(dims):
            total = 0.0
            for j in range(dims):
                total = multiply_add(events[j, i], turn[axis, j], total)
            out[axis, i] = total
    for start in range(0, count if count >= LANES else 0, LANES):
        first = min(start, count - LANES)
        for axis in range(0, len(turn), _AXES):
            a = b = splat(0.0)
            for j in range(dims):
                x = load(events, j * count + first)
                a, b = multiply_add(x, splat(turn[axis][j]), a), multiply_add(x, splat(turn[axis + 1][j]), b)
            store(out, axis * count + first, a)
            store(out, (axis + 1) * count + first, b)


def halves(values: Array, unit: int) -> tuple[Array, Array]:
    """The places of the lesser values, a multiple of `unit` of them, and of the greater.

    The cut is near the mean, and not the median, so that a long tail does not stretch the boxes of the bulk.
    """
    units = -(-len(values) // unit)
    lesser = round(np.count_nonzero(values < values.mean()) / unit)
    cut = unit * min(max(lesser, 1, units // 8), units - max(1, units // 8))
    order = np.argpartition(values, cut)
    return order[:cut], order[cut:]


class Search(NamedTuple):
    """One question about some events of a block, and room for the answer."""

    mode: int
    k: int
    #: The events to search for.
    todo: Array
    #: For each event of the block: its radius, or its k neighbours and their squared distances.
    radii: Array
    nearest: Array = _NONE[0]
    distances: Array = _NONE[1]

    @property
    def width(self) -> int:
        """k, rounded up to whole vectors."""
        return -(-self.k // LANES) * LANES
