"""Converting scikit-learn's estimators."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...events.errors import Invalid, listing
from ...events.kernels.jit import Array
from ..classes import Label
from ..features import Features
from ..kinds.knn import Knn
from ..kinds.linear import Linear
from ..kinds.logistic import Logistic
from ..model import Model
from .common import checked_model, feature_names, ordered_classes

_SOURCE = "scikit-learn"
_REGRESSIONS = {"LinearRegression", "Ridge", "Lasso", "ElasticNet", "BayesianRidge", "HuberRegressor"}


def from_sklearn(
    estimator: Any,
    features: Sequence[str] | None = None,
    *,
    positive: Label | None = None,
    label: str | None = None,
    sigma: float | None = None,
) -> Model:
    """Convert a fitted logistic, linear or kNN estimator, alone or behind scalers in a pipeline.

    `features` names its columns, if it was not fitted to a data frame. For a regression to give pulls and scores,
    `label` names its target and `sigma` is the standard deviation of the noise.
    """
    from scipy.sparse import csr_array
    from sklearn.linear_model import LogisticRegression
    from sklearn.neighbors import KNeighborsClassifier

    steps = _steps(estimator)
    last = steps[-1]
    is_regression = type(last).__name__.removesuffix("CV") in _REGRESSIONS
    if not is_regression and not isinstance(last, LogisticRegression | KNeighborsClassifier):
        raise Invalid(f"cannot convert a {type(last).__name__}; export it as ONNX, and use from_onnx")
    if not hasattr(last, "n_features_in_"):
        raise Invalid(f"the {type(last).__name__} has not been fitted")
    if (label is None) != (sigma is None) or (label and not is_regression):
        raise Invalid("label and sigma go together, and only with a regression")
    if getattr(last, "outputs_2d_", False) or (is_regression and np.prod(last.coef_.shape) > last.n_features_in_):
        raise Invalid("the estimator predicts several targets; fit it to one")
    names = _columns(list(getattr(steps[0], "feature_names_in_", ())), features, last.n_features_in_)
    scaled = _scaling(names, steps[:-1])
    classes, chosen, swapped = ([], None, False) if is_regression else ordered_classes(last.classes_.tolist(), positive)
    if isinstance(last, KNeighborsClassifier):
        return checked_model(_SOURCE, scaled, _knn(last, scaled, swapped), classes, chosen)
    sign = -1.0 if swapped else 1.0
    weights = sign * csr_array(last.coef_.reshape(-1, len(names)), dtype=float).toarray()  # It may be sparse or dense.
    intercepts = sign * np.broadcast_to(last.intercept_, len(weights)).astype(float)
    if is_regression:
        scorer = Linear(scaled, weights, intercepts, 1.0 if sigma is None else sigma)
        return _compared(checked_model(_SOURCE, scaled, scorer, target=label), last, swapped)
    model = checked_model(_SOURCE, scaled, Logistic(scaled, weights, intercepts), classes, chosen)
    return _compared(model, last, swapped)


def _steps(estimator: Any) -> list[Any]:
    """The scalers and the estimator inside any searches and pipelines."""
    if hasattr(estimator, "best_estimator_"):
        return _steps(estimator.best_estimator_)
    if hasattr(estimator, "steps"):
        return [step for _, part in estimator.steps if part not in (None, "passthrough") for step in _steps(part)]
    return [estimator]


def _columns(fitted: list[str], given: Sequence[str] | None, count: int) -> list[str]:
    """The column for each input. Names that the estimator knows bind by name; new names rename inputs by position."""
    names = feature_names(fitted if given is None else given, count)
    if set(names) == set(fitted):
        return fitted
    moved = [name for name, known in zip(names, fitted, strict=False) if name != known and name in fitted]
    if moved:
        raise Invalid(
            f"the estimator was fitted to {listing(fitted)}, and `features` has {listing(moved)} in another place; "
            "to rename columns, keep their order"
        )
    return names


def _scaling(names: list[str], scalers: list[Any]) -> Features:
    """The centre and scale that do what some scalers do one after the other."""
    centre, scale = np.zeros(len(names)), np.ones(len(names))
    for scaler in scalers:
        match type(scaler).__name__, getattr(scaler, "clip", False):
            case "StandardScaler", _:
                shift = scaler.mean_ if scaler.with_mean else None
                spread = scaler.scale_
            case "RobustScaler", _:
                shift, spread = scaler.center_, scaler.scale_
            case "MinMaxScaler", False:
                shift, spread = -scaler.min_ / scaler.scale_, 1 / scaler.scale_
            case "MaxAbsScaler", False:
                shift = None
                spread = scaler.scale_
            case name, clips:
                raise Invalid(
                    f"cannot convert a {name}{' that clips' if clips else ''}; only StandardScaler, RobustScaler, "
                    "MinMaxScaler and MaxAbsScaler may come before the estimator"
                )
        centre += 0 if shift is None else shift / scale
        scale /= 1 if spread is None else spread
    return Features(names, centre, np.zeros(len(names)), scale)


def _knn(estimator: Any, features: Features, swapped: bool) -> Knn:
    if estimator.effective_metric_ != "euclidean" or estimator.weights not in (None, "uniform", "distance"):
        raise Invalid("only Euclidean kNN, with uniform or distance weights, can be converted")
    if not isinstance(estimator._fit_X, np.ndarray):
        raise Invalid("the kNN was fitted to a sparse matrix; fit it to a dense one")
    order = np.random.default_rng(0).permutation(len(estimator._y))  # The order settles ties.
    points = estimator._fit_X[order] / features.scale
    labels = (1 - estimator._y if swapped else estimator._y)[order].astype(np.int32)
    return Knn(
        features, len(estimator.classes_), points, labels, estimator.n_neighbors, estimator.weights == "distance"
    )


def _compared(model: Model, estimator: Any, swapped: bool) -> Model:
    """Refuse an estimator, such as a subclass, whose predictions do not follow from its coefficients as usual."""
    features = model.features
    events = features.centre + np.random.default_rng(0).normal(size=(32, len(features.names))) / features.scale
    scaled = (events - features.centre) * features.scale
    found = model.score(dict(zip(features.names, events.T.copy(), strict=True)))
    with warnings.catch_warnings(action="ignore"):  # scikit-learn warns that the array has no column names.
        expected: Array = estimator.predict_proba(scaled) if model.classes else estimator.predict(scaled).ravel()
    if model.classes:
        expected = expected.max(1) if model.positive is None else expected[:, 0 if swapped else model.positive]
    if not np.allclose(found["score" if model.classes else "value"], expected, rtol=1e-4, atol=1e-4):
        raise Invalid(f"the {type(estimator).__name__} does not predict what its coefficients say; export it as ONNX")
    return model
