"""The base of the kinds that keep their training events and search among them."""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...events.kernels.jit import Array
from ..features import Features
from ..neighbours.index import NeighbourIndex
from ..neighbours.space import Space
from ..scorer import Band
from .kind import Kind, floats

#: The events searched together. It is no power of two, whose rows would share cache sets.
_BLOCK = 4000
#: A shortcut that leaves more than this share of a block to be searched costs more than it saves.
_WORTHWHILE = 0.6
#: The k-th neighbour is no longer near once it is this share of the way to a typical event.
_WIDE = 0.55
_PROBES = 16


def restored_points(features: Features, arrays: dict[str, Array]) -> tuple[Array, int]:
    points = floats(arrays, "points", None, len(features.names))
    k = int(arrays["k"].item())
    if not 1 <= k <= len(points):
        raise ValueError("its points do not match its k")
    Space(points, features.scale)  # It refuses points that are too far apart.
    return points, k


class NeighbourModel(Kind):
    uses_neighbours = True
    #: Whether `score_neighbours` needs the neighbours nearest first, with their distances.
    _ranked = True

    def __init__(self, features: Features, points: Array, k: int) -> None:
        """`points` are centred but not scaled. Of two that are equally far, the earlier is nearer."""
        self.features, self.points, self.k = features, points, k
        self._lock = threading.Lock()
        self._index: NeighbourIndex | None = None

    def arrays(self) -> dict[str, Array]:
        return {"points": self.points, "k": np.array(self.k)}

    @property
    def index(self) -> NeighbourIndex:
        with self._lock:
            if self._index is None:
                self._index = NeighbourIndex(self.points, self.features.scale, self.k)
            return self._index

    def prepare(self, band: Band) -> float:
        return self.index.cost

    def score_into(self, pointers: Array, rows: Array, start: int, band: Band, out: Array) -> None:
        shortcut = True
        for events, part in self.features.blocks(pointers, rows, start, out, _BLOCK):
            undecided = np.arange(len(part))
            outside = self._outside(band, events) if shortcut else None
            if outside:
                ruled_out, mark = outside
                part[:] = mark
                undecided = (~ruled_out).nonzero()[0]
                events = events.take(undecided, 1)
                shortcut = len(undecided) <= _WORTHWHILE * len(part)
            if len(undecided):
                self.score_neighbours(*self.index.nearest(events, self._ranked), undecided, part)

    def _outside(self, band: Band, events: Array) -> tuple[Array, float] | None:
        """A mask of events that surely score outside the band, and -inf or inf for the side; None if it cannot tell."""
        raise NotImplementedError

    def score_neighbours(self, nearest: Array, squared: Array, rows: Array, out: Array) -> None:
        """Fill some rows of `out` from each event's neighbours and their squared distances."""
        raise NotImplementedError

    def explain(self, centred: Array) -> dict[str, Any]:
        (nearest,), _ = self.index.nearest(centred[:, None].copy(), ranked=True)
        return {"neighbours": [self._describe(point, centred) for point in nearest]}

    def _describe(self, point: int, centred: Array) -> dict[str, Any]:
        features = self.features
        return {
            "distance": float(np.linalg.norm((self.points[point] - centred) * features.scale)),
            "features": dict(zip(features.names, (self.points[point] + features.centre).tolist(), strict=True)),
        }

    def warnings(self) -> Iterator[str]:
        if len(self.points) <= self.k:
            return
        squares = self.features.scale**2
        norms = np.einsum("ij,ij,j->i", self.points, self.points, squares)
        ratios = []
        for probe, norm in zip(self.points[:_PROBES], norms, strict=False):
            distances = np.maximum(norms - 2 * (self.points @ (probe * squares)) + norm, 0)
            ratios.append(np.partition(distances, self.k)[self.k] / (np.median(distances[:1000]) or 1))
        ratio = float(np.median(ratios)) ** 0.5
        if ratio > _WIDE:
            yield (
                f"the neighbourhoods are not local: the farthest of {self.k} neighbours is {ratio:.0%} as far as a "
                "typical event; use fewer features, a smaller k, or a projection with `components`"
            )
