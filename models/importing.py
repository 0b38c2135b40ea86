"""Models that were trained elsewhere."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..events.errors import Invalid, listing, no_such
from ..events.kernels.jit import Array
from .classes import Label, positive_class
from .features import Features
from .inputs import Reads
from .kinds import onnx_graph
from .kinds.knn import Knn
from .kinds.linear import Linear
from .kinds.logistic import Logistic
from .model import Model
from .pipeline import Pipeline
from .scorer import Scorer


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
    from sklearn.linear_model import LogisticRegression
    from sklearn.neighbors import KNeighborsClassifier

    *scalers, last = _steps(getattr(estimator, "best_estimator_", estimator))
    is_linear = type(last).__name__.removesuffix("CV") in _REGRESSIONS
    if not is_linear and not isinstance(last, LogisticRegression | KNeighborsClassifier):
        raise Invalid(f"cannot convert a {type(last).__name__}; export it as ONNX, and use from_onnx")
    if not hasattr(last, "n_features_in_"):
        raise Invalid(f"the {type(last).__name__} has not been fitted")
    if (label is None) != (sigma is None) or (label and not is_linear):
        raise Invalid("label and sigma go together, and only with a regression")
    reads = _reads(
        getattr(estimator, "feature_names_in_", ()) if features is None else features, last.n_features_in_, label
    )
    centre, scale = _scaling(scalers, len(reads.features))
    scaled = Features(reads.names, centre, np.zeros(len(centre)), scale)
    if (np.ndim(getattr(last, "coef_", 0)) > 1 and is_linear and len(last.coef_) > 1) or getattr(
        last, "outputs_2d_", False
    ):
        raise Invalid("the estimator predicts several targets; fit it to one")
    if is_linear:
        linear = Linear(scaled, np.atleast_2d(last.coef_), np.ravel(last.intercept_), 1.0 if sigma is None else sigma)
        return _checked(reads, scaled, linear, (), None, "scikit-learn")
    classes, chosen, flipped = _classes(last.classes_.tolist(), positive)
    if isinstance(last, LogisticRegression):
        sign = -1.0 if flipped else 1.0
        scorer: Scorer = Logistic(scaled, sign * last.coef_, sign * np.broadcast_to(last.intercept_, len(last.coef_)))
    else:
        scorer = _knn(last, scaled, flipped)
    return _checked(reads, scaled, scorer, classes, chosen, "scikit-learn")


_REGRESSIONS = {"LinearRegression", "Ridge", "Lasso", "ElasticNet", "BayesianRidge", "HuberRegressor"}


def _steps(estimator: Any) -> list[Any]:
    if hasattr(estimator, "steps"):
        return [step for _, part in estimator.steps if part not in (None, "passthrough") for step in _steps(part)]
    return [estimator]


def _scaling(scalers: list[Any], count: int) -> tuple[Array, Array]:
    """The centre and scale that do what some scalers do one after the other."""
    centre, scale = np.zeros(count), np.ones(count)
    for scaler in scalers:
        match type(scaler).__name__, getattr(scaler, "clip", False):
            case "StandardScaler", _:
                shift, spread = scaler.mean_ if scaler.with_mean else None, scaler.scale_
            case "RobustScaler", _:
                shift, spread = scaler.center_, scaler.scale_
            case "MinMaxScaler", False:
                shift, spread = -scaler.min_ / scaler.scale_, 1 / scaler.scale_
            case "MaxAbsScaler", False:
                shift, spread = None, scaler.scale_
            case name, clips:
                raise Invalid(
                    f"cannot convert a {name}{' that clips' if clips else ''}; only StandardScaler, RobustScaler, "
                    "MinMaxScaler and MaxAbsScaler may come before the estimator"
                )
        centre, scale = centre + (0 if shift is None else shift / scale), scale / (1 if spread is None else spread)
    return centre, scale


def _knn(estimator: Any, features: Features, flipped: bool) -> Knn:
    if estimator.effective_metric_ != "euclidean" or estimator.weights not in (None, "uniform", "distance"):
        raise Invalid("only Euclidean kNN, with uniform or distance weights, can be converted")
    if not isinstance(estimator._fit_X, np.ndarray):
        raise Invalid("the kNN was fitted to a sparse matrix; fit it to a dense one")
    order = np.random.default_rng(0).permutation(len(estimator._y))  # It settles ties.
    points, labels = estimator._fit_X[order] / features.scale, estimator._y[order].astype(np.int32)
    by_distance, classes = estimator.weights == "distance", len(estimator.classes_)
    return Knn(features, classes, points, 1 - labels if flipped else labels, estimator.n_neighbors, by_distance)


def from_onnx(
    source: bytes | str | os.PathLike[str], features: Sequence[str], *, positive: Label | None = None
) -> Model:
    """Wrap an ONNX file whose input is a row of floats, the `features` in order, for each event.

    If it gives probabilities, it is a classifier. Else its score is its one number, or that of the column `positive`.
    """
    graph = onnx_graph.parse(source if isinstance(source, bytes) else Path(source).read_bytes())
    shape = graph.graph.input[0].type.tensor_type.shape.dim if graph.graph.input else []
    reads = _reads(features, (shape[-1].dim_value if len(shape) == 2 else 0) or len(features), None)
    named, data, plain = _simplify(graph), graph.SerializeToString(), Features.about_zero(reads.names)
    probe = onnx_graph.Onnx(plain, 0, data)
    found = probe.run(np.random.default_rng(0).normal(size=(len(reads.names), 32)))
    if probe.width > 1 and found.min() > -1e-6 and np.allclose(found.sum(1), 1, atol=1e-4):
        classes, chosen, flipped = _classes(named if len(named) == probe.width else list(range(probe.width)), positive)
        return _checked(
            reads, plain, onnx_graph.Onnx(plain, len(classes), data, int(not flipped)), classes, chosen, "ONNX"
        )
    columns = [str(n) for n in range(probe.width)]
    if positive is None and probe.width > 1:
        raise Invalid(
            f"the model gives {probe.width} numbers that are not probabilities; "
            "name the score's place, from 0, with `positive`"
        )
    if str(positive or 0) not in columns:
        raise Invalid(f"positive: {no_such('column', str(positive), columns)}")
    return _checked(reads, plain, onnx_graph.Onnx(plain, 0, data, int(positive or 0)), (), None, "ONNX")


def _simplify(model: Any) -> list[Label]:
    """Leave the graph one output, a plain tensor for any number of events. Returns the classes that it names."""
    import onnx

    graph, classes = model.graph, list[Label]()
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.name.startswith("classlabels_"):
            classes = [*attribute.ints, *(text.decode() for text in attribute.strings)] or classes
    floats = onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE
    outputs = [output.name for output in graph.output if output.type.tensor_type.elem_type in floats]
    for node in [node for node in graph.node if node.op_type == "ZipMap"]:  # It makes a dictionary of each row.
        outputs.insert(0, node.input[0])
        graph.node.remove(node)
    if not outputs:
        raise Invalid("the ONNX model has no output of floats; export it with its probabilities")
    del graph.output[:], graph.value_info[:]
    graph.output.add(name=outputs[0])
    for entry in graph.input[:1]:
        for size in entry.type.tensor_type.shape.dim[:1]:
            size.dim_param = "events"
    return classes


def _reads(features: Sequence[str], count: int, target: str | None) -> Reads:
    names = [features] if isinstance(features, str) else [str(name) for name in features]
    if len(set(names)) != count or len(names) != count or not count:
        raise Invalid(
            f"name the model's {count or ''} input columns in order, each once, with `features`; "
            f"it has {listing(names) or 'none'}"
        )
    return Reads(features=names, target=target)


def _classes(classes: list[Any], positive: Label | None) -> tuple[list[Label], int | None, bool]:
    """The classes, the positive one, and whether two had to change places for that to be the second."""
    classes = [int(label) if isinstance(label, float) and label.is_integer() else label for label in classes]
    chosen = positive_class("the model", classes, None if positive is None else str(positive))
    return (classes[::-1], 1, True) if len(classes) == 2 and chosen == 0 else (classes, chosen, False)


def _checked(
    reads: Reads, features: Features, scorer: Scorer, classes: Sequence[Label], positive: int | None, source: str
) -> Model:
    model = Model(reads, Pipeline(features, None, scorer), classes, positive)
    named = None if positive is None else classes[positive]
    model.card = {**model.card, "warnings": [], "imported_from": source, "positive": named, "validation": None}
    return Model.from_bytes(model.to_bytes())  # It gets the checks that any file does.


def imported(data: bytes, features: Sequence[str], positive: str | None) -> Model:
    """The model in a file of either sort. Only an ONNX file takes features and a positive class."""
    if not data.startswith(b"PK"):
        return from_onnx(data, features, positive=positive)
    if features or positive is not None:
        raise Invalid("a model file names its own features and positive class; those options are for ONNX files")
    return Model.from_bytes(data)
