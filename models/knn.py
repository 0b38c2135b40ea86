"""The k-nearest-neighbours classifier."""

import math
import threading
from functools import lru_cache
from typing import Any

import numpy as np

from ..events.jit import Array, kernel
from .features import Features
from .neighbours.index import Contest, Index
from .neighbours.space import Space
from .scorer import EXACT, Band

#: Events searched together. No power of two, whose rows would share cache sets.
_BLOCK = 4000


class Knn:
    kind = "knn"

    def __init__(
        self, features: Features, classes: int, points: Array, labels: Array, k: int, by_distance: bool
    ) -> None:
        """`points` are centred but not scaled, and stand in tie order."""
        self._features, self._classes = features, classes
        self.points, self.labels, self.k, self.by_distance = points, labels, k, by_distance
        self._lock = threading.Lock()
        self._index: Index | None = None
        self._contests: dict[int, Contest] = {}

    @classmethod
    def restore(cls, features: Features, classes: int, arrays: dict[str, Array]) -> "Knn":
        points, labels = np.ascontiguousarray(arrays["points"], np.float64), arrays["labels"].astype(np.int32)
        k = int(arrays["k"].item())
        if labels.ndim != 1 or points.shape != (len(labels), len(features.names)) or not 1 <= k <= len(labels):
            raise ValueError("its points do not match its features, labels and k")
        if labels.min() < 0 or labels.max() >= classes:
            raise ValueError("its labels do not match its classes")
        Space(points, features.scale)
        return cls(features, classes, points, labels, k, bool(arrays["by_distance"].item()))

    def arrays(self) -> dict[str, Array]:
        return {
            "points": self.points,
            "labels": self.labels,
            "k": np.array(self.k),
            "by_distance": np.array(self.by_distance),
        }

    @property
    def index(self) -> Index:
        with self._lock:
            if self._index is None:
                self._index = Index(self.points, self._features.scale, self.k)
            return self._index

    def prepare(self, band: Band) -> float:
        index = self.index
        if shortcut := self._shortcut(band):
            with self._lock:
                if shortcut[0] not in self._contests:
                    self._contests[shortcut[0]] = Contest(index, self.labels == shortcut[0])
        return index.cost

    def _shortcut(self, band: Band) -> tuple[int, int] | None:
        return None if band is EXACT or self.by_distance or self._classes > 2 else _votes_needed(band, self.k)

    def explain(self, centred: Array) -> dict[str, Any]:
        features, (nearest,) = self._features, self.index.nearest(centred[:, None].copy(), ranked=True)[0]
        neighbours = [
            {
                "label": int(self.labels[point]),
                "distance": float(np.linalg.norm((self.points[point] - centred) * features.scale)),
                "features": dict(zip(features.names, (self.points[point] + features.centre).tolist(), strict=True)),
            }
            for point in nearest
        ]
        return {"neighbours": neighbours}

    def shares(self, slots: Array, rows: Array, start: int, band: Band, out: Array) -> None:
        index, shortcut = self.index, self._shortcut(band)
        for first in range(0, len(out), _BLOCK):
            block = out[first : first + _BLOCK]
            events, open_ = self._features.centred(slots, rows, start + first, len(block)), np.arange(len(block))
            if shortcut:
                label, votes = shortcut
                open_ = (~self._contests[label].fewer_than(votes, events)).nonzero()[0]
                block[:] = -math.inf if label else math.inf
                events = events.take(open_, 1)
                if len(open_) > 0.6 * len(block):  # It rules out too few of these events to pay for itself.
                    shortcut = None
            if len(open_):
                _vote(*index.nearest(events, self.by_distance), self.by_distance, self.labels, open_, block)


@lru_cache(maxsize=256)
def _votes_needed(band: Band, k: int) -> tuple[int, int] | None:
    """A class, and how many of the k votes it needs for the score to lie inside a band; None if any will do."""
    inside = [votes for votes in range(k + 1) if band.low <= votes / k <= band.high]
    if inside and inside[0] > 0:
        return 1, inside[0]
    return (0, k - inside[-1]) if inside and inside[-1] < k else None


@kernel
def _vote(nearest: Array, squared: Array, by_distance: bool, labels: Array, rows: Array, out: Array) -> None:
    binary = out.shape[1] == 1
    for i, row in enumerate(rows):
        shares = out[row]
        if nearest[i, 0] < 0:
            shares[:] = np.nan
            continue
        shares[:] = 0
        total = positive = 0.0
        for j in range(nearest.shape[1]):
            weight, label = 1.0, labels[nearest[i, j]]
            if by_distance:  # Neighbours at distance zero, if there are any, share the whole vote.
                weight = 1 / math.sqrt(squared[i, j]) if squared[i, 0] > 0 else 1.0 * (squared[i, j] == 0)
            total += weight
            positive += weight * label
            if not binary:
                shares[label] += weight
        if binary:
            shares[0] = positive
        for c in range(len(shares)):
            shares[c] /= total
