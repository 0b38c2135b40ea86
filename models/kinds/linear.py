"""Regression with Gaussian noise."""

from typing import Any

import numpy as np

from ...events.jit import Array
from ..features import Features
from ..scorer import Band
from .blockwise import floats
from .logistic import Logistic


class Linear:
    kind, fields = "linear", ("score", "value", "pull")

    def __init__(self, features: Features, weights: Array, intercepts: Array, sigma: float) -> None:
        """`weights` has one row, and applies to the scaled features. `sigma` is the noise's standard deviation."""
        self.sum, self.sigma = Logistic(features, weights, intercepts, squash=False), sigma

    @classmethod
    def restore(cls, features: Features, classes: int, arrays: dict[str, Array]) -> "Linear":
        weights, intercepts = floats(arrays, "weights", 1, len(features.names)), floats(arrays, "intercepts", 1)
        if (sigma := floats(arrays, "sigma").item()) <= 0:
            raise ValueError("its noise is not positive")
        return cls(features, weights, intercepts, sigma)

    def arrays(self) -> dict[str, Array]:
        return self.sum.arrays() | {"sigma": np.array(self.sigma)}

    def prepare(self, band: Band) -> float:
        return self.sum.prepare(Band()) + 3

    def explain(self, centred: Array) -> dict[str, Any]:
        return self.sum.explain(centred)

    def shares(self, slots: Array, rows: Array, start: int, band: Band, out: Array) -> None:
        """Fills only the value; `compare` does the rest."""
        self.sum.shares(slots, rows, start, Band(), out[:, 1][:, None])

    @np.errstate(all="ignore")
    def compare(self, targets: Array | float, out: Array) -> None:
        score, value, pull = out.T
        np.subtract(targets, value, out=pull)
        pull /= self.sigma
        if not (sound := np.abs(pull, out=score) < 1e30).all():
            score[~sound] = pull[~sound] = np.nan
