"""Fitting one model to some events of a dataset."""

import warnings
from dataclasses import replace

import numpy as np

from ..events.errors import Invalid
from ..events.jit import Array
from .dataset import Dataset
from .features import Features
from .knn import Knn
from .logistic import Logistic
from .options import Options
from .scorer import Scorer


def fit(data: Dataset, rows: Array, options: Options, notes: list[str]) -> tuple[Features, Scorer]:
    """Fit the scaling and the model to `rows`, and add to `notes` whatever the user should know."""
    if options.kind == "knn":  # Their order settles ties, and must not follow the labels as a sorted file's does.
        rows = np.random.default_rng(options.seed).permutation(rows)
    points, labels = data.points[rows], data.labels[rows]
    deviation = points.std(0)
    deviation[deviation < 1e-140] = 1
    features = replace(data.features, scale=1 / deviation) if options.scale == "standard" else data.features
    if options.kind == "logistic":
        return features, _logistic(features, points, labels, options, notes)
    if options.k > len(rows):
        raise Invalid(f"k is {options.k}, but there are only {len(rows)} events to train on")
    return features, Knn(features, len(data.classes), points, labels, options.k, options.vote == "distance")


def _logistic(features: Features, points: Array, labels: Array, options: Options, notes: list[str]) -> Logistic:
    from sklearn.linear_model import LogisticRegression

    points *= features.scale
    classes = labels.max() + 1
    # Newton's method converges tightly in a few steps, while its Hessian is small enough to factor.
    newton = points.shape[1] * (classes if classes > 2 else 1) <= 2000
    estimator = LogisticRegression(
        C=options.C, solver="newton-cholesky" if newton else "lbfgs", tol=1e-10, max_iter=1000
    )
    with warnings.catch_warnings(action="ignore"):
        estimator.fit(points, labels)
    if estimator.n_iter_.max() >= estimator.max_iter:
        notes.append("the fit did not converge; try scale=standard or a smaller C")
    return Logistic(features, estimator.coef_, estimator.intercept_.astype(np.float64))
