"""The k-nearest-neighbours classifier."""

import math
from functools import lru_cache
from typing import Any, Literal, Self

import numpy as np

from ...events.kernels.jit import Array, kernel
from ..features import Features
from ..neighbours.index import VoteBound
from ..scorer import EXACT, Band
from .kind import COMPONENTS, SCALE, K, Option, TrainingSet
from .neighbour_model import NeighbourModel, restored_points

NEIGHBOURS = (1, 3, 7, 15, 25, 41, 65, 101)
_VOTE = Option(
    "vote", Literal["uniform", "distance"], "How neighbours vote: uniform, or by inverse distance.", "uniform"
)


class Knn(NeighbourModel):
    kind = "knn"
    task = "classification"
    options = (SCALE, K._replace(grid=NEIGHBOURS), _VOTE, COMPONENTS)
    measure = "1 - ROC AUC"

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
        self.weights = np.empty(0) if weights is None or not np.ptp(weights) else weights
        #: Unequal votes are added nearest first, so that their rounding does not depend on how they were found.
        self._ranked = by_distance or len(self.weights) > 0
        self._bounds: dict[int, VoteBound] = {}

    @classmethod
    def fit(cls, events: TrainingSet, options: dict[str, Any]) -> tuple[Self, bool]:
        points = np.ascontiguousarray(events.centred())
        by_distance = options["vote"] == "distance"
        return cls(
            events.features, events.classes, points, events.labels, options["k"], by_distance, events.weights
        ), True

    @classmethod
    def grid(cls, option: Option, events: int) -> tuple[Any, ...]:
        return tuple(k for k in option.grid if k <= max(events // 2, 1))

    @classmethod
    def example(cls, features: Features) -> Self:
        return cls(features, 2, np.arange(4.0)[:, None], np.array([0, 0, 1, 1], np.int32), 1, by_distance=False)

    @classmethod
    def restore(cls, features: Features, classes: int, arrays: dict[str, Array]) -> Self:
        points, k = restored_points(features, arrays)
        labels = arrays["labels"].astype(np.int32)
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
            label, _ = shortcut
            with self._lock:
                if label not in self._bounds:
                    self._bounds[label] = VoteBound(index, self.labels == label)
        return index.cost

    def _shortcut(self, band: Band) -> tuple[int, int] | None:
        return None if band is EXACT or self._ranked or self._classes > 2 else _votes_needed(band, self.k)

    def _describe(self, point: int, centred: Array) -> dict[str, Any]:
        return {"label": int(self.labels[point])} | super()._describe(point, centred)

    def _outside(self, band: Band, events: Array) -> tuple[Array, float] | None:
        if shortcut := self._shortcut(band):
            label, votes = shortcut
            return self._bounds[label].fewer_than(votes, events), -math.inf if label else math.inf
        return None

    def score_neighbours(self, nearest: Array, squared: Array, rows: Array, out: Array) -> None:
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
        votes = out[row]
        if nearest[i, 0] < 0:
            votes[:] = np.nan
            continue
        votes[:] = 0
        total = positive = 0.0
        for j in range(nearest.shape[1]):
            label = labels[nearest[i, j]]
            weight = 1.0
            if by_distance:  # Neighbours at distance zero, if there are any, share the whole vote.
                weight = 1 / math.sqrt(squared[i, j]) if squared[i, 0] > 0 else 1.0 if squared[i, j] == 0 else 0.0
            if len(weights):
                weight *= weights[nearest[i, j]]
            total += weight
            positive += weight * label
            if not binary:
                votes[label] += weight
        if binary:
            votes[0] = positive
        for c in range(len(votes)):
            votes[c] /= total
