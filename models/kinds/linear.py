"""Regression with Gaussian noise."""

from typing import Any, Self

import numpy as np

from ...events.arrow.column_pointers import load_floats
from ...events.kernels.jit import Array, kernel
from ..features import Features
from ..scorer import EXACT, Band
from .kind import DEGREE, SCALE, C, Kind, TrainingSet, floats
from .logistic import Logistic


class Linear(Kind):
    kind = "linear"
    task = "regression"
    fields = ("score", "value", "pull")
    options = (SCALE, DEGREE, C._replace(default=1e6, grid=(0.001, 0.01, 0.1, 1.0, 100.0, 1e6)))
    measure = "squared error"

    def __init__(self, features: Features, weights: Array, intercepts: Array, sigma: float) -> None:
        """`weights` has one row, and applies to the scaled features. `sigma` is the noise's standard deviation."""
        self._sum = Logistic(features, weights, intercepts, squash=False)
        self.sigma = sigma

    @classmethod
    def fit(cls, events: TrainingSet, options: dict[str, Any]) -> tuple[Self, bool]:
        from sklearn.linear_model import Ridge

        points, mean = events.scaled()
        targets, weights = events.labels, events.weights
        ridge = Ridge(1 / options["C"], solver="cholesky").fit(points, targets, events.sample_weight)
        # A fit of p numbers to n events leaves residuals whose variance is (n - p) / n of the noise's.
        spare = max(1 - (points.shape[1] + 1) * (weights @ weights) / weights.sum() ** 2, 0.1)
        variance = np.average((targets - ridge.predict(points)) ** 2, weights=weights) / spare
        intercept = ridge.intercept_ - ridge.coef_ @ (mean * events.features.scale)
        sigma = max(variance**0.5, 1e-12 * np.abs(targets).max(), 1e-300)
        return cls(events.features, ridge.coef_[None], np.array([intercept]), float(sigma)), True

    @classmethod
    def example(cls, features: Features) -> Self:
        return cls(features, np.ones((1, 1)), np.zeros(1), 1)

    @classmethod
    def restore(cls, features: Features, classes: int, arrays: dict[str, Array]) -> Self:
        sigma = floats(arrays, "sigma").item()
        if sigma <= 0:
            raise ValueError("its noise is not positive")
        return cls(features, floats(arrays, "weights", 1, len(features.names)), floats(arrays, "intercepts", 1), sigma)

    def arrays(self) -> dict[str, Array]:
        return self._sum.arrays() | {"sigma": np.array(self.sigma)}

    def facts(self) -> dict[str, Any]:
        return {"sigma": self.sigma}

    def summed(self, terms: int) -> tuple[Array, "Linear"]:
        weights, rest = self._sum.summed(terms)
        return weights, Linear(rest.features, rest.weights, rest.intercepts, self.sigma)

    def prepare(self, band: Band) -> float:
        return self._sum.prepare(EXACT) + 3

    def explain(self, centred: Array) -> dict[str, Any]:
        return self._sum.explain(centred)

    def score_into(self, pointers: Array, rows: Array, start: int, band: Band, out: Array) -> None:
        """Fills only the value; `compare` does the rest."""
        self._sum.score_into(pointers, rows, start, EXACT, out[:, 1][:, None])

    def compare(self, target: Array | None, rows: Array, out: Array) -> None:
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
