"""The k-nearest-neighbours classifier."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from ...events.kernels.jit import Array, kernel
from ..features import Features
from ..neighbours.index import Contest
from ..scorer import EXACT, Band
from .stored import Stored, restored_points

_EQUAL = np.empty(0)


class Knn(Stored):
    kind, fields = "knn", ()

    def __init__(
        self,
        features: Features,
        classes: int,
        points: Array,
        labels: Array,
        k: int,
        by_distance: bool,
        weights: Array | None = None,
    ) -> None:
        """`weights` multiply the points' votes."""
        super().__init__(features, points, k)
        self._classes, self.labels, self.by_distance = classes, labels, by_distance
        self.weights = _EQUAL if weights is None or not np.ptp(weights) else weights
        #: Unequal votes are added nearest first, so that their rounding does not depend on how they were found.
        self._unequal = by_distance or len(self.weights) > 0
        self._contests: dict[int, Contest] = {}

    @classmethod
    def restore(cls, features: Features, classes: int, arrays: dict[str, Array]) -> "Knn":
        (points, k), labels = restored_points(features, arrays), arrays["labels"].astype(np.int32)
        if labels.shape != (len(points),) or labels.min() < 0 or labels.max() >= classes:
            raise ValueError("its labels do not match its points and classes")
        weights = arrays["weights"].astype(float) if arrays["weights"].size else None
        if weights is not None and (weights.shape != labels.shape or weights.min() <= 0):
            raise ValueError("its weights do not match its points")
        return cls(features, classes, points, labels, k, bool(arrays["by_distance"].item()), weights)

    def arrays(self) -> dict[str, Array]:
        own = {"labels": self.labels, "by_distance": np.array(self.by_distance), "weights": self.weights}
        return super().arrays() | own

    def prepare(self, band: Band) -> float:
        index = self.index
        if shortcut := self._shortcut(band):
            with self._lock:
                if shortcut[0] not in self._contests:
                    self._contests[shortcut[0]] = Contest(index, self.labels == shortcut[0])
        return index.cost

    def _shortcut(self, band: Band) -> tuple[int, int] | None:
        return None if band is EXACT or self._unequal or self._classes > 2 else _votes_needed(band, self.k)

    def _describe(self, point: int, centred: Array) -> dict[str, Any]:
        return {"label": int(self.labels[point])} | super()._describe(point, centred)

    def score_into(self, pointers: Array, rows: Array, start: int, band: Band, out: Array) -> None:
        index, shortcut = self.index, self._shortcut(band)
        for events, block in self._blocks(pointers, rows, start, out):
            open_ = np.arange(len(block))
            if shortcut:
                label, votes = shortcut
                open_ = (~self._contests[label].fewer_than(votes, events)).nonzero()[0]
                block[:] = -math.inf if label else math.inf
                events = events.take(open_, 1)
                if len(open_) > 0.6 * len(block):  # It rules out too few of these events to pay for itself.
                    shortcut = None
            if len(open_):
                self.judge(*index.nearest(events, self._unequal), open_, block)

    def judge(self, nearest: Array, squared: Array, rows: Array, out: Array) -> None:
        _vote(nearest, squared, self.by_distance, self.labels, self.weights, rows, out)


@lru_cache(maxsize=256)
def _votes_needed(band: Band, k: int) -> tuple[int, int] | None:
    """A class, and how many of the k votes it needs for the score to lie inside a band; None if any will do."""
    inside = [votes for votes in range(k + 1) if band.low <= votes / k <= band.high]
    if inside and inside[0] > 0:
        return 1, inside[0]
    return (0, k - inside[-1]) if inside and inside[-1] < k else None


@kernel
def _vote(
    nearest: Array, squared: Array, by_distance: bool, labels: Array, weights: Array, rows: Array, out: Array
) -> None:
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
            if len(weights):
                weight *= weights[nearest[i, j]]
            total += weight
            positive += weight * label
            if not binary:
                shares[label] += weight
        if binary:
            shares[0] = positive
        for c in range(len(shares)):
            shares[c] /= total
