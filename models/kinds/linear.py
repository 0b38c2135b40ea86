"""Regression with Gaussian noise."""

from typing import Any

import numpy as np

from ...events.arrow.column_pointers import load_floats
from ...events.kernels.jit import Array, kernel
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

    def summed(self, terms: int) -> tuple[Array, "Linear"]:
        weights, rest = self.sum.summed(terms)
        return weights, Linear(Features.about_zero([""] * rest.weights.size), rest.weights, rest.intercepts, self.sigma)

    def prepare(self, band: Band) -> float:
        return self.sum.prepare(Band()) + 3

    def explain(self, centred: Array) -> dict[str, Any]:
        return self.sum.explain(centred)

    def score_into(self, pointers: Array, rows: Array, start: int, band: Band, out: Array) -> None:
        """Fills only the value; `compare` does the rest."""
        self.sum.score_into(pointers, rows, start, Band(), out[:, 1][:, None])

    def compare(self, target: Array | None, rows: Array, out: Array) -> None:
        """`target` is a pointer, and `rows` where in it the events of `out` are."""
        if target is None:
            out[:, 0] = out[:, 2] = np.nan
        else:
            load_floats(target, rows, 0, 0.0, 0.0, out[:, 2])
            _pull(1 / self.sigma, *out.T)


@kernel
def _pull(factor: float, scores: Array, values: Array, pulls: Array) -> None:
    """`pulls` holds the targets at first."""
    for i in range(len(pulls)):
        pull = (pulls[i] - values[i]) * factor
        pulls[i] = pull = pull if abs(pull) < 1e30 else np.nan
        scores[i] = abs(pull)
