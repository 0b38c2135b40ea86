"""The base of the kinds that keep their training events and search among them."""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...events.kernels.jit import Array
from ..features import Features
from ..neighbours.index import NeighbourIndex
from ..neighbours.space import Space
from .kind import Kind, floats

#: The events searched together. It is no power of two, whose rows would share cache sets.
BLOCK = 4000
#: A shortcut that leaves more than this share of a block to be searched costs more than it saves.
WORTHWHILE = 0.6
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
