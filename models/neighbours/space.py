"""The points that are searched, and a query about them."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...events.kernels.jit import Array
from ...events.kernels.simd import LANES
from ..algebra import Matrix

_NONE = np.empty((0, 0), np.int32), np.empty((0, 0))


class Space:
    """Points in tie order, with a scale that makes their typical distance from the origin about 1."""

    def __init__(self, points: Array, scale: Array) -> None:
        self.points = points
        with np.errstate(all="ignore"):
            spread = np.sqrt(np.einsum("ij,ij->j", points, points) @ scale**2 / len(points))
        if not np.isfinite(spread):
            raise ValueError("its points are too far apart to measure")
        #: What distances are multiplied by. A power of two changes no order and no tie.
        self.unit = float(np.ldexp(1.0, -np.frexp(spread)[1]))
        self.scale = scale * self.unit

    def scaled(self, ids: Array) -> Array:
        return np.multiply(self.points[ids], self.scale)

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
    def rotation(self) -> Matrix:
        """Scales a point and rotates it onto the axes."""
        return Matrix(self.axes * self.scale)

    def rotated_points(self, ids: Array) -> Iterator[tuple[slice, Array]]:
        """Some points along the axes, a part at a time."""
        for at in range(0, len(ids), 1 << 16):
            part = slice(at, min(at + (1 << 16), len(ids)))
            yield part, self.points[ids[part]] @ self.rotation.rows.T

    def without_duplicates(self, k: int) -> Array:
        """The ids of all points but those that k identical ones precede, which can never be among the k nearest."""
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


def halves(values: Array, unit: int) -> tuple[Array, Array]:
    """The places of the lesser values, a multiple of `unit` of them, and of the greater.

    The cut is near the mean, and not the median, so that a long tail does not stretch the boxes of the bulk.
    """
    units = -(-len(values) // unit)
    lesser = round(np.count_nonzero(values < np.add.reduce(values) / len(values)) / unit)
    cut = unit * min(max(lesser, 1, units // 8), units - max(1, units // 8))
    order = values.argpartition(cut)
    return order[:cut], order[cut:]


class Query(NamedTuple):
    """What to find for some events of a block, and room for the answer."""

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
