"""Principal and independent components."""

import math

import numpy as np

from ...events.kernels.jit import Array, kernel
from ..algebra import Matrix, decay
from ..features import Features
from .blockwise import Blockwise, floats

#: More factors of up to 2 would overflow their product.
MAX_COMPONENTS = 1000


class _Subspace(Blockwise):
    def __init__(self, features: Features, mean: Array, components: Array) -> None:
        """`components` has a row for each, and applies to scaled events less their mean."""
        super().__init__(features, mean, 2 * components.size)
        self.fields = ["score", *(f"component_{n + 1}" for n in range(len(components)))]
        self._forward, self._backward = Matrix(components), Matrix(np.linalg.pinv(components))
        self._origin = Matrix(np.zeros((1, len(mean))))

    def arrays(self) -> dict[str, Array]:
        return {"mean": self.mean, "components": self._forward.rows}

    def _error(self, events: Array, components: Array) -> Array:
        events -= self._backward.times(components)
        return self._origin.distances(events)[0]  # type: ignore[no-any-return]

    def _contributions(self, event: Array) -> Array:
        return (event - self._backward.rows @ (self._forward.rows @ event)) ** 2  # type: ignore[no-any-return]


def _restored(features: Features, arrays: dict[str, Array]) -> tuple[Array, Array]:
    dims = len(features.names)
    mean, components = floats(arrays, "mean", dims), floats(arrays, "components", None, dims)
    if len(components) > min(dims, MAX_COMPONENTS):
        raise ValueError("it has too many components")
    return mean, components


class Pca(_Subspace):
    """The score is the squared distance of an event from what its components rebuild."""

    kind = "pca"

    @classmethod
    def restore(cls, features: Features, classes: int, arrays: dict[str, Array]) -> "Pca":
        return cls(features, *_restored(features, arrays))

    def _measure(self, events: Array, out: Array) -> None:
        out[1:] = components = self._forward.times(events)
        out[0] = self._error(events, components)


class Ica(_Subspace):
    """The score is minus the log density, with each component a hyperbolic secant of variance 1.

    What the components leave unexplained is Gaussian, with the variance `noise` in every other direction.
    """

    kind = "ica"

    def __init__(self, features: Features, mean: Array, components: Array, noise: float) -> None:
        super().__init__(features, mean, components)
        self.noise, self._others = noise, len(mean) - len(components)
        volume = np.linalg.slogdet(components @ components.T)[1] / 2
        self._constant = float(self._others / 2 * math.log(2 * math.pi * noise) - volume)

    @classmethod
    def restore(cls, features: Features, classes: int, arrays: dict[str, Array]) -> "Ica":
        return cls(features, *_restored(features, arrays), floats(arrays, "noise").item())

    def arrays(self) -> dict[str, Array]:
        return super().arrays() | {"noise": np.array(self.noise)}

    def _measure(self, events: Array, out: Array) -> None:
        out[1:] = components = self._forward.times(events)
        scratch = np.empty((2, events.shape[1]))
        _surprise(components, scratch)
        out[0] = scratch[0] + self._constant
        if self._others:
            out[0] += self._error(events, components) / (2 * self.noise)

    def _contributions(self, event: Array) -> Array:
        slopes = math.pi / 2 * np.tanh(math.pi / 2 * (self._forward.rows @ event))
        return slopes @ self._forward.rows * event + super()._contributions(event) / (2 * self.noise)  # type: ignore[no-any-return]


@kernel
def _surprise(components: Array, out: Array) -> None:
    # -log(sech(u) / 2) = |u| + log(1 + exp(-2|u|)), and the logarithms of an event are taken as one.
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
