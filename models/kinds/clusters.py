"""k-means and Gaussian mixtures."""

import math

import numpy as np

from ...events.kernels.jit import Array, kernel
from ..algebra import ABSURD, Matrix, decay
from ..features import Features
from .blockwise import Blockwise, floats

_FIELDS = ("score", "cluster")


class KMeans(Blockwise):
    """The score is the distance to the nearest centre."""

    kind, fields = "kmeans", _FIELDS

    def __init__(self, features: Features, mean: Array, centres: Array) -> None:
        super().__init__(features, mean, 2 * centres.size)
        self._centres = Matrix(centres)

    @classmethod
    def restore(cls, features: Features, classes: int, arrays: dict[str, Array]) -> "KMeans":
        dims = len(features.names)
        return cls(features, floats(arrays, "mean", dims), floats(arrays, "centres", None, dims))

    def arrays(self) -> dict[str, Array]:
        return {"mean": self.mean, "centres": self._centres.rows}

    def _measure(self, events: Array, out: Array) -> None:
        out[:] = _least(self._centres.distances(events), False)

    def _contributions(self, event: Array) -> Array:
        squares = (event - self._centres.rows) ** 2
        return squares[squares.sum(1).argmin()]  # type: ignore[no-any-return]


class Mixture(Blockwise):
    """The score is minus the log density."""

    kind, fields = "mixture", _FIELDS

    def __init__(self, features: Features, mean: Array, weights: Array, centres: Array, whiteners: Array) -> None:
        """A cluster's whitener is a triangular matrix that gives its events the identity as their covariance."""
        super().__init__(features, mean, whiteners.size)
        self.weights, self.centres, self.whiteners = weights, centres, whiteners
        halved = whiteners * math.sqrt(0.5)
        self._clusters = [(Matrix(turn), Matrix((turn @ at)[None])) for turn, at in zip(halved, centres, strict=True)]
        volumes = np.linalg.slogdet(whiteners)[1]
        self._constants = len(mean) / 2 * math.log(2 * math.pi) - volumes - np.log(weights)

    @classmethod
    def restore(cls, features: Features, classes: int, arrays: dict[str, Array]) -> "Mixture":
        dims, weights = len(features.names), floats(arrays, "weights", None)
        if weights.min() <= 0:
            raise ValueError("a cluster has no weight")
        centres = floats(arrays, "centres", len(weights), dims)
        whiteners = floats(arrays, "whiteners", len(weights), dims, dims)
        return cls(features, floats(arrays, "mean", dims), weights, centres, whiteners)

    def arrays(self) -> dict[str, Array]:
        return {"mean": self.mean, "weights": self.weights, "centres": self.centres, "whiteners": self.whiteners}

    def _energies(self, events: Array) -> Array:
        energies = np.concatenate([centre.distances(turn.times(events)) for turn, centre in self._clusters])
        energies += self._constants[:, None]
        return energies

    def _measure(self, events: Array, out: Array) -> None:
        out[:] = _least(self._energies(events), True)

    def _contributions(self, event: Array) -> Array:
        cluster = self._energies(event[:, None].copy()).argmin()
        gap, whitener = event - self.centres[cluster], self.whiteners[cluster]
        return gap * (whitener @ gap @ whitener) / 2  # type: ignore[no-any-return]


def _least(energies: Array, soft: bool) -> Array:
    """The root of each event's least energy, or if `soft` -log(sum(exp(-energy))); and which is least."""
    out = np.empty((3, energies.shape[1]))
    _choose(energies, soft, out)
    return out[:2]


@kernel
def _choose(energies: Array, soft: bool, out: Array) -> None:
    least, which, totals = out[0], out[1], out[2]
    for i in range(len(least)):
        least[i], which[i], totals[i] = ABSURD, 0, 0
    for c in range(len(energies)):
        values = energies[c]
        for i in range(len(least)):
            value, best, before = values[i], least[i], which[i]
            least[i], which[i] = value if value < best else best, c if value < best else before
    for c in range(len(energies) if soft else 0):
        values = energies[c]
        for i in range(len(least)):
            totals[i] += decay(values[i] - least[i])
    for i in range(len(least)):
        score = least[i] - math.log(totals[i]) if soft else math.sqrt(least[i])
        least[i] = score if least[i] < ABSURD else np.nan
