"""k-means and Gaussian mixtures."""

import math
from typing import Any, ClassVar, Self

import numpy as np

from ...events.errors import Invalid
from ...events.kernels.jit import Array, kernel
from ..algebra import ABSURD, Matrix, decay
from ..features import Features
from .blockwise import Blockwise
from .kind import FIXED_SCALE, K, Option, TrainingSet

#: A mixture is fitted to at least so many events, and then in a few more steps to up to ten times as many.
_MIXTURE_SAMPLE = 10_000


class KMeans(Blockwise):
    """The score is the distance to the nearest centre."""

    kind = "kmeans"
    fields = ("score", "cluster")
    options = (FIXED_SCALE, K._replace(default=8))
    shapes: ClassVar = {"mean": "d", "centres": "kd"}

    def __init__(self, features: Features, mean: Array, centres: Array) -> None:
        super().__init__(features, mean, centres)
        self._multiplications = 2 * centres.size
        self._centres = Matrix(centres)

    @classmethod
    def fit(cls, events: TrainingSet, options: dict[str, Any]) -> tuple[Self, bool]:
        from sklearn import cluster

        points, mean = events.resampled()
        found = cluster.KMeans(options["k"], random_state=events.seed).fit(points)
        return cls(events.features, mean, found.cluster_centers_), found.n_iter_ < found.max_iter

    def _score_block(self, events: Array, out: Array) -> None:
        out[:] = _best_cluster(self._centres.distances(events), soft=False)

    def _contributions(self, event: Array) -> Any:
        squares = (event - self._centres.rows) ** 2
        return squares[squares.sum(1).argmin()]


class Mixture(Blockwise):
    """The score is minus the log density."""

    kind = "mixture"
    fields = ("score", "cluster")
    options = (FIXED_SCALE, K._replace(default=4, grid=(1, 2, 4, 8, 16)))
    measure = "-log density"
    shapes: ClassVar = {"mean": "d", "weights": "k", "centres": "kd", "whiteners": "kdd"}

    def __init__(self, features: Features, mean: Array, weights: Array, centres: Array, whiteners: Array) -> None:
        """A cluster's whitener is a triangular matrix that gives its events the identity as their covariance."""
        if weights.min() <= 0:
            raise ValueError("a cluster has no weight")
        super().__init__(features, mean, weights, centres, whiteners)
        self._multiplications = whiteners.size
        self.weights, self.centres, self.whiteners = weights, centres, whiteners
        halved = whiteners * math.sqrt(0.5)
        self._clusters = [(Matrix(each), Matrix((each @ at)[None])) for each, at in zip(halved, centres, strict=True)]
        volumes = np.linalg.slogdet(whiteners)[1]
        self._constants = len(mean) / 2 * math.log(2 * math.pi) - volumes - np.log(weights)

    @classmethod
    def fit(cls, events: TrainingSet, options: dict[str, Any]) -> tuple[Self, bool]:
        from sklearn.mixture import GaussianMixture

        points, mean = events.resampled()
        found = GaussianMixture(options["k"], max_iter=300, random_state=events.seed, warm_start=True)
        count = max(30 * options["k"] * points.shape[1], _MIXTURE_SAMPLE)
        random = np.random.default_rng(events.seed)
        try:
            if len(points) > 2 * count:
                found.fit(random.choice(points, count, replace=False))
            found.fit(random.choice(points, 10 * count, replace=False) if len(points) > 10 * count else points)
        except ValueError:
            raise Invalid("a cluster has collapsed onto a few events; use scale=standard, or a smaller k") from None
        whiteners = np.ascontiguousarray(found.precisions_cholesky_.swapaxes(1, 2))
        return cls(events.features, mean, found.weights_, found.means_, whiteners), found.converged_

    @classmethod
    def grid(cls, option: Option, events: int) -> tuple[Any, ...]:
        return tuple(k for k in option.grid if k <= max(events // 10, 1))

    def _losses(self, events: Array) -> Array:
        """Minus the log of each cluster's weighted density."""
        losses = np.concatenate([centre.distances(whitener.times(events)) for whitener, centre in self._clusters])
        losses += self._constants[:, None]
        return losses

    def _score_block(self, events: Array, out: Array) -> None:
        out[:] = _best_cluster(self._losses(events), soft=True)

    def _contributions(self, event: Array) -> Any:
        cluster = self._losses(event[:, None].copy()).argmin()
        offset = event - self.centres[cluster]
        return offset * (self.whiteners[cluster] @ offset @ self.whiteners[cluster]) / 2


def _best_cluster(losses: Array, soft: bool) -> Array:
    """Two rows: the root of each event's least loss, or if `soft` -log(sum(exp(-loss))); and that loss's cluster."""
    out = np.empty((3, losses.shape[1]))
    _minimise(losses, soft, out)
    return out[:2]


@kernel
def _minimise(losses: Array, soft: bool, out: Array) -> None:
    least, which, totals = out[0], out[1], out[2]
    for i in range(len(least)):
        least[i] = ABSURD
        which[i] = totals[i] = 0
    for c in range(len(losses)):
        values = losses[c]
        for i in range(len(least)):
            value = values[i]
            best = least[i]
            before = which[i]
            least[i] = value if value < best else best
            which[i] = c if value < best else before
    for c in range(len(losses) if soft else 0):
        values = losses[c]
        for i in range(len(least)):
            totals[i] += decay(values[i] - least[i])
    for i in range(len(least)):
        score = least[i] - math.log(totals[i]) if soft else math.sqrt(least[i])
        least[i] = score if least[i] < ABSURD else np.nan
