"""The distance to the k-th nearest training event, as a measure of how unusual an event is."""

import math
from typing import Any, Self

import numpy as np

from ...events.kernels.jit import Array
from ..features import Features
from ..scorer import Band
from .kind import COMPONENTS, FIXED_SCALE, K, TrainingSet
from .neighbour_model import NeighbourModel, restored_points


class Distance(NeighbourModel):
    kind = "knn-distance"
    task = "unsupervised"
    fields = ("score",)
    options = (FIXED_SCALE, K, COMPONENTS)

    @classmethod
    def fit(cls, events: TrainingSet, options: dict[str, Any]) -> tuple[Self, bool]:
        return cls(events.features, np.ascontiguousarray(events.centred()), options["k"]), True

    @classmethod
    def example(cls, features: Features) -> Self:
        return cls(features, np.arange(4.0)[:, None], 1)

    @classmethod
    def restore(cls, features: Features, classes: int, arrays: dict[str, Array]) -> Self:
        return cls(features, *restored_points(features, arrays))

    def _outside(self, band: Band, events: Array) -> tuple[Array, float] | None:
        return (self.index.surely_within(events, band.low), -math.inf) if band.low > 0 else None

    def score_neighbours(self, nearest: Array, squared: Array, rows: Array, out: Array) -> None:
        out[rows, 0] = np.sqrt(np.where(nearest[:, 0] < 0, np.nan, squared[:, -1]))
