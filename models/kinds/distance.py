"""The distance to the k-th nearest training event, as a measure of how unusual an event is."""

import math

import numpy as np

from ...events.kernels.jit import Array
from ..features import Features
from ..scorer import Band
from .stored import Stored, restored_points


class Distance(Stored):
    kind, fields = "knn-distance", ("score",)

    @classmethod
    def restore(cls, features: Features, classes: int, arrays: dict[str, Array]) -> "Distance":
        return cls(features, *restored_points(features, arrays))

    def prepare(self, band: Band) -> float:
        return self.index.cost

    def score_into(self, pointers: Array, rows: Array, start: int, band: Band, out: Array) -> None:
        index, shortcut = self.index, band.low > 0
        for events, block in self._blocks(pointers, rows, start, out):
            open_ = np.arange(len(block))
            if shortcut:
                open_ = (~index.crowded(events, band.low)).nonzero()[0]
                block[:], events = -math.inf, events.take(open_, 1)
                shortcut = len(open_) < 0.6 * len(block)  # Else it rules out too few to pay for itself.
            if len(open_):
                self.judge(*index.nearest(events, ranked=True), open_, block)

    def judge(self, nearest: Array, squared: Array, rows: Array, out: Array) -> None:
        out[rows, 0] = np.sqrt(np.where(nearest[:, 0] < 0, np.nan, squared[:, -1]))
