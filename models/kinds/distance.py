"""The distance to the k-th nearest training event, as a measure of how unusual an event is."""

import math
from typing import Any, Self

import numpy as np

from ...events.kernels.jit import Array
from ..features import Features
from ..scorer import Band
from .kind import COMPONENTS, FIXED_SCALE, K, TrainingSet
from .neighbour_model import BLOCK, WORTHWHILE, NeighbourModel, restored_points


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

    def prepare(self, band: Band) -> float:
        return self.index.cost

    def score_into(self, pointers: Array, rows: Array, start: int, band: Band, out: Array) -> None:
        shortcut = band.low > 0
        for events, part in self.features.blocks(pointers, rows, start, out, BLOCK):
            undecided = np.arange(len(part))
            if shortcut:
                undecided = (~self.index.surely_within(events, band.low)).nonzero()[0]
                part[:] = -math.inf
                events = events.take(undecided, 1)
                shortcut = len(undecided) < WORTHWHILE * len(part)
            if len(undecided):
                self.score_neighbours(*self.index.nearest(events, ranked=True), undecided, part)

    def score_neighbours(self, nearest: Array, squared: Array, rows: Array, out: Array) -> None:
        out[rows, 0] = np.sqrt(np.where(nearest[:, 0] < 0, np.nan, squared[:, -1]))
