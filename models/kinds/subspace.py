"""Principal and independent components."""

import math
from typing import Any, ClassVar, Self

import numpy as np

from ...events.errors import Invalid
from ...events.kernels.jit import Array, kernel
from ..algebra import Matrix, decay
from ..features import Features
from .blockwise import Blockwise
from .kind import COMPONENTS, FIXED_SCALE, TrainingSet

#: More factors of up to 2 would overflow their product.
MAX_COMPONENTS = 1000


def principal_axes(points: Array, count: int | None) -> Array:
    """The leading principal axes. By default those that hold 90% of the variance, but not all."""
    from sklearn.decomposition import PCA

    if count is not None and count > min(points.shape):
        raise Invalid(f"components is {count}, but there are {points.shape[1]} inputs and {len(points)} events")
    with np.errstate(all="ignore"):
        pca = PCA(count, svd_solver="covariance_eigh").fit(points)
    enough = int(np.searchsorted(np.nan_to_num(pca.explained_variance_ratio_).cumsum(), 0.9)) + 1
    return np.ascontiguousarray(pca.components_[: count or max(min(enough, points.shape[1] - 1, MAX_COMPONENTS), 1)])


class _Subspace(Blockwise):
    options = (FIXED_SCALE, COMPONENTS)

    def __init__(self, features: Features, mean: Array, components: Array, *others: Array) -> None:
        """`components` has a row for each, and applies to scaled events less their mean."""
        if len(components) > min(len(mean), MAX_COMPONENTS):
            raise ValueError("it has too many components")
        super().__init__(features, mean, components, *others)
        self._multiplications = 2 * components.size
        self.fields = ["score", *(f"component_{n + 1}" for n in range(len(components)))]
        self._forward, self._backward = Matrix(components), Matrix(np.linalg.pinv(components))
        self._origin = Matrix(np.zeros((1, len(mean))))

    def facts(self) -> dict[str, Any]:
        return {"components": len(self._forward.rows)}

    def _squared_error(self, events: Array, components: Array) -> Any:
        events -= self._backward.times(components)
        return self._origin.distances(events)[0]

    def _contributions(self, event: Array) -> Any:
        return (event - self._backward.rows @ (self._forward.rows @ event)) ** 2


class Pca(_Subspace):
    """The score is the squared distance of an event from what its components rebuild."""

    kind = "pca"
    shapes: ClassVar = {"mean": "d", "components": "kd"}

    @classmethod
    def fit(cls, events: TrainingSet, options: dict[str, Any]) -> tuple[Self, bool]:
        points, mean = events.resampled()
        if (options["components"] or 1) >= points.shape[1]:
            raise Invalid(f"pca needs fewer components than its {points.shape[1]} inputs, or no event has an error")
        mean = mean + points.mean(0) / events.features.scale
        return cls(events.features, mean, principal_axes(points, options["components"])), True

    def _score_block(self, events: Array, out: Array) -> None:
        out[1:] = components = self._forward.times(events)
        out[0] = self._squared_error(events, components)


class Ica(_Subspace):
    """The score is minus the log density, with each component a hyperbolic secant of variance 1.

    What the components leave unexplained is Gaussian, with the variance `noise` in every other direction.
    """

    kind = "ica"
    advice = "fewer components"
    shapes: ClassVar = {"mean": "d", "components": "kd", "noise": ""}

    def __init__(self, features: Features, mean: Array, components: Array, noise: Array) -> None:
        super().__init__(features, mean, components, noise)
        self.noise = noise.item()
        self._others = len(mean) - len(components)
        volume = np.linalg.slogdet(components @ components.T)[1] / 2
        self._constant = float(self._others / 2 * math.log(2 * math.pi * self.noise) - volume)

    @classmethod
    def fit(cls, events: TrainingSet, options: dict[str, Any]) -> tuple[Self, bool]:
        from sklearn.decomposition import FastICA

        points, mean = events.resampled()
        mean = mean + points.mean(0) / events.features.scale
        variances = np.linalg.eigvalsh(np.atleast_2d(np.cov(points.T)))[::-1]
        rank = int((variances > 1e-10 * variances[0]).sum())
        count = options["components"] or min(rank, MAX_COMPONENTS)
        if not 0 < count <= rank:
            raise Invalid(f"ica cannot find {count or 1} components, as the events vary in only {rank} directions")
        ica = FastICA(count, max_iter=500, random_state=events.seed).fit(points)
        noise = np.array(max(variances[count:].mean() if count < len(variances) else 1.0, 1e-6 * variances[0]))
        return cls(events.features, mean, np.ascontiguousarray(ica.components_), noise), ica.n_iter_ < ica.max_iter

    def _score_block(self, events: Array, out: Array) -> None:
        out[1:] = components = self._forward.times(events)
        scratch = np.empty((2, events.shape[1]))
        _secant_losses(components, scratch)
        out[0] = scratch[0] + self._constant
        if self._others:
            out[0] += self._squared_error(events, components) / (2 * self.noise)

    def _contributions(self, event: Array) -> Any:
        slopes = math.pi / 2 * np.tanh(math.pi / 2 * (self._forward.rows @ event))
        return slopes @ self._forward.rows * event + super()._contributions(event) / (2 * self.noise)


@kernel
def _secant_losses(components: Array, out: Array) -> None:
    # -log(sech(u) / 2) = |u| + log(1 + exp(-2|u|)). An event takes one logarithm, of the product over its components.
    sums, products = out[0], out[1]
    for i in range(len(sums)):
        sums[i], products[i] = 0, 1
    for c in range(len(components)):
        values = components[c]
        for i in range(len(sums)):
            size = abs(values[i]) * (math.pi / 2)
            sums[i] += size
            products[i] *= 1 + decay(2 * size)
    for i in range(len(sums)):
        sums[i] = sums[i] + math.log(products[i]) if sums[i] < 1e30 else np.nan
