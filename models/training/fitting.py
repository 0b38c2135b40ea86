"""Fitting one recipe to some events, with scikit-learn, and keeping the result as plain arrays."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...events.arrow.column_pointers import EVERY_ROW
from ...events.errors import Invalid, TooLarge
from ...events.kernels.jit import Array
from ..features import Features, pointers_over
from ..kinds.clusters import KMeans, Mixture
from ..kinds.distance import Distance
from ..kinds.knn import Knn
from ..kinds.linear import Linear
from ..kinds.logistic import Logistic
from ..kinds.subspace import MAX_COMPONENTS, Ica, Pca
from ..pipeline import Pipeline
from ..scorer import EXACT, Scorer
from .dataset import Dataset
from .preparing import Prepared, prepare, principal
from .recipe import Recipe
from .regression import fit_logistic

#: The most numbers that an estimator is handed at once.
_MAX_CELLS = 500_000_000
#: A mixture is fitted to at least so many events, and then in a few more steps to up to ten times as many.
_MIXTURE_SAMPLE = 10_000


@dataclass(frozen=True)
class Fitted:
    prepared: Prepared
    #: It reads the prepared blocks.
    scorer: Scorer
    #: The events that it was fitted to; for kNN, in the order of its points.
    rows: Array
    converged: bool = True

    def empty(self, count: int) -> Array:
        fields = len(self.scorer.fields)
        return np.empty((fields, count)).T if fields else np.empty((count, self.prepared.data.outputs))

    def shares(self, rows: Array) -> Array:
        """What the model would give some events of the dataset, through the kernels that will score."""
        data, out = self.prepared.data, self.empty(len(rows))
        pipeline = Pipeline(Features.about_zero(data.reads.names), self.prepared.basis, self.scorer)
        pipeline.prepare(EXACT)
        inputs = data.points.take(rows, 1)
        pipeline.score_into(pointers_over(inputs), EVERY_ROW, 0, EXACT, out)
        if isinstance(self.scorer, Linear) and data.targets is not None:
            self.scorer.compare(pointers_over(data.targets[None])[0], rows, out)
        return out

    def pipeline(self) -> Pipeline:
        """The model for events as they come, which are not centred yet."""
        data, basis = self.prepared.data, self.prepared.basis
        if basis:
            return Pipeline(data.features, basis, self.scorer)
        features = replace(data.features, scale=self.prepared.features.scale)
        return Pipeline(features, None, self.scorer.restore(features, len(data.classes), self.scorer.arrays()))


def usable(data: Dataset, rows: Array) -> Array:
    """The events among `rows` that a fit learns from."""
    return rows if data.options.weight is None else rows[data.fit_weights[rows] > 0]


def fit(
    data: Dataset, rows: Array, recipe: Recipe, earlier: Fitted | None = None, weights: Array | None = None
) -> Fitted:
    """`earlier` is a rough fit of these events with another C or k; it speeds this one up, and makes it rough too.

    `weights` replace those of the dataset.
    """
    rows = usable(data, rows)
    if not len(rows) or (recipe.kind in ("knn", "knn-distance", "kmeans", "mixture") and recipe.k > len(rows)):
        raise Invalid(f"k is {recipe.k}, but there are only {len(rows)} events to train on")
    prepared, seed = earlier.prepared if earlier else prepare(data, rows, recipe), data.options.seed
    weights = data.fit_weights if weights is None else weights
    with warnings.catch_warnings(action="ignore"):
        if recipe.kind == "logistic":
            start = earlier.scorer if earlier and isinstance(earlier.scorer, Logistic) else None
            scorer, converged = fit_logistic(prepared, rows, weights, recipe.C, start)
            return Fitted(prepared, scorer, rows, converged)
        if len(rows) * len(prepared.features.names) > _MAX_CELLS:
            raise TooLarge(f"events times terms is above {_MAX_CELLS:,}; use fewer events, features or a lower degree")
        if recipe.kind.startswith("knn"):  # Their order settles ties, and must not follow the labels as a file's may.
            rows = data.random(3).permutation(rows)
            return Fitted(prepared, _stored(prepared, rows, weights[rows], recipe), rows)
        if recipe.kind == "linear":
            return Fitted(prepared, _linear(prepared, rows, weights[rows], recipe.C), rows)
        scorer, converged = _unlabelled(prepared, _resampled(rows, weights[rows]), recipe, seed)
        return Fitted(prepared, scorer, rows, converged)


def _stored(prepared: Prepared, rows: Array, weights: Array, recipe: Recipe) -> Scorer:
    data, features, points = prepared.data, prepared.features, np.ascontiguousarray(prepared.block(rows).T)
    if recipe.kind == "knn-distance":
        return Distance(features, points, recipe.k)
    return Knn(features, len(data.classes), points, data.labels[rows], recipe.k, recipe.vote == "distance", weights)


def _linear(prepared: Prepared, rows: Array, weights: Array, c: float) -> Linear:
    from sklearn.linear_model import Ridge

    (points, mean), targets = prepared.scaled(rows), np.asarray(prepared.data.targets)[rows]
    ridge = Ridge(1 / c, solver="cholesky").fit(points, targets, weights if np.ptp(weights) else None)
    # A fit of p numbers to n events leaves residuals whose variance is (n - p) / n of the noise's.
    spare = max(1 - (points.shape[1] + 1) * (weights @ weights) / weights.sum() ** 2, 0.1)
    variance = np.average((targets - ridge.predict(points)) ** 2, weights=weights) / spare
    intercept = ridge.intercept_ - ridge.coef_ @ (mean * prepared.features.scale)
    sigma = max(variance**0.5, 1e-12 * np.abs(targets).max(), 1e-300)
    return Linear(prepared.features, ridge.coef_[None], np.array([intercept]), float(sigma))


def _resampled(rows: Array, weights: Array) -> Array:
    """As many events again, each about as often as its weight says; most of these estimators take no weights."""
    if not np.ptp(weights):
        return rows
    totals = weights.cumsum()
    return rows[totals.searchsorted((np.arange(len(rows)) + 0.5) * (totals[-1] / len(rows)))]  # type: ignore[no-any-return]


def _unlabelled(prepared: Prepared, rows: Array, recipe: Recipe, seed: int) -> tuple[Any, bool]:
    from sklearn import cluster, decomposition

    (points, mean), features = prepared.scaled(rows), prepared.features
    if len(points) < 2:
        raise Invalid("there is only one event to train on")
    if recipe.kind == "kmeans":
        means = cluster.KMeans(recipe.k, random_state=seed).fit(points)
        return KMeans(features, mean, means.cluster_centers_), means.n_iter_ < means.max_iter
    if recipe.kind == "mixture":
        return _mixture(features, mean, points, recipe.k, seed)
    offset = points.mean(0)
    mean = mean + offset / features.scale
    if recipe.kind == "pca":
        if (recipe.components or 1) >= points.shape[1]:
            raise Invalid(f"pca needs fewer components than its {points.shape[1]} inputs, or no event has an error")
        return Pca(features, mean, principal(points, recipe.components)), True
    variances = np.linalg.eigvalsh(np.atleast_2d(np.cov(points.T)))[::-1]
    rank = int((variances > 1e-10 * variances[0]).sum())
    if (count := recipe.components or min(rank, MAX_COMPONENTS)) > rank or not rank:
        raise Invalid(f"ica cannot find {count or 1} components, as the events vary in only {rank} directions")
    ica = decomposition.FastICA(count, max_iter=500, random_state=seed).fit(points)
    noise = max(variances[count:].mean() if count < len(variances) else 1, 1e-6 * variances[0])
    return Ica(features, mean, np.ascontiguousarray(ica.components_), float(noise)), ica.n_iter_ < ica.max_iter


def _mixture(features: Features, mean: Array, points: Array, k: int, seed: int) -> tuple[Mixture, bool]:
    from sklearn.mixture import GaussianMixture

    found = GaussianMixture(k, max_iter=300, random_state=seed, warm_start=True)
    count, random = max(30 * k * points.shape[1], _MIXTURE_SAMPLE), np.random.default_rng(seed)
    try:
        if len(points) > 2 * count:
            found.fit(random.choice(points, count, replace=False))
        found.fit(random.choice(points, 10 * count, replace=False) if len(points) > 10 * count else points)
    except ValueError:
        raise Invalid("a cluster has collapsed onto a few events; use scale=standard, or a smaller k") from None
    whiteners = np.ascontiguousarray(found.precisions_cholesky_.swapaxes(1, 2))
    return Mixture(features, mean, found.weights_, found.means_, whiteners), found.converged_
