"""What the kinds share that keep their training events and search among them."""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...events.kernels.jit import Array
from ..features import Features
from ..neighbours.index import Index
from ..neighbours.space import Space
from .blockwise import floats

#: Events searched together. No power of two, whose rows would share cache sets.
_BLOCK = 4000


def restored_points(features: Features, arrays: dict[str, Array]) -> tuple[Array, int]:
    points, k = floats(arrays, "points", None, len(features.names)), int(arrays["k"].item())
    if not 1 <= k <= len(points):
        raise ValueError("its points do not match its k")
    Space(points, features.scale)
    return points, k


class Stored:
    def __init__(self, features: Features, points: Array, k: int) -> None:
        """`points` are centred but not scaled, and stand in tie order."""
        self.features, self.points, self.k = features, points, k
        self._lock = threading.Lock()
        self._index: Index | None = None

    def arrays(self) -> dict[str, Array]:
        return {"points": self.points, "k": np.array(self.k)}

    @property
    def index(self) -> Index:
        with self._lock:
            if self._index is None:
                self._index = Index(self.points, self.features.scale, self.k)
            return self._index

    def _blocks(self, pointers: Array, rows: Array, start: int, out: Array) -> Iterator[tuple[Array, Array]]:
        """Blocks of events, each with its part of `out`."""
        for first in range(0, len(out), _BLOCK):
            part = out[first : first + _BLOCK]
            yield self.features.centred(pointers, rows, start + first, len(part)), part

    def explain(self, centred: Array) -> dict[str, Any]:
        (nearest,), _ = self.index.nearest(centred[:, None].copy(), ranked=True)
        return {"neighbours": [self._describe(point, centred) for point in nearest]}

    def _describe(self, point: int, centred: Array) -> dict[str, Any]:
        features = self.features
        return {
            "distance": float(np.linalg.norm((self.points[point] - centred) * features.scale)),
            "features": dict(zip(features.names, (self.points[point] + features.centre).tolist(), strict=True)),
        }

    def judge(self, nearest: Array, squared: Array, rows: Array, out: Array) -> None:
        """Fill some rows of `out` from the answer to a search."""
        raise NotImplementedError
