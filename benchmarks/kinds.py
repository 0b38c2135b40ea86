"""Scoring with each kind against scikit-learn, from the same Arrow table to the same outputs."""

import common
import numpy as np
import pyarrow as pa
from common import FEATURES, Row
from sklearn import cluster, decomposition, linear_model, mixture, neighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, QuantileTransformer, StandardScaler

import eventsieve as es


def table_of(count, dims, seed):
    """Correlated features with long tails, as float32."""
    mixing = np.random.default_rng(dims).normal(size=(dims, dims)) * 0.8 ** np.arange(dims)
    values = (mixing @ np.random.default_rng(seed).laplace(size=(dims, count))).astype(np.float32)
    return pa.table(dict(zip(FEATURES, values, strict=False)))


def matrix(table):
    """Column by column, which is the cheapest way out of Arrow, and in float32, which is scikit-learn's fastest."""
    return np.array([column.to_numpy() for column in table.columns]).T


def pulls(fit, table):
    values = fit.predict(matrix(table.drop_columns("y")))
    pull = (table["y"].to_numpy() - values) / np.float32(1.5)
    return np.abs(pull), values, pull


def pca(fit, x):
    components = fit.transform(x)
    x -= fit.inverse_transform(components)
    return np.einsum("ij,ij->i", x, x), components


def ica(fit, x):
    components = fit.transform(x)
    sizes = np.abs(components) * np.float32(np.pi / 2)
    return (sizes + np.log1p(np.exp(-2 * sizes))).sum(1), components


def kmeans(fit, x):
    distances = fit.transform(x)
    nearest = distances.argmin(1)
    return np.take_along_axis(distances, nearest[:, None], 1), nearest


def polynomial(last):
    return make_pipeline(StandardScaler(), PolynomialFeatures(3, include_bias=False, order="F"), last)


#: Our options, scikit-learn's estimator, and how to get the outputs from that. The mixture is spared its clusters.
KINDS = {
    "linear": ({"kind": "linear", "label": "y"}, linear_model.LinearRegression(), None),
    "linear, degree 3": (
        {"kind": "linear", "label": "y", "degree": 3},
        polynomial(linear_model.LinearRegression()),
        None,
    ),
    "logistic, quantiles, degree 3": (
        {"label": "signal", "degree": 3, "scale": "quantile"},
        make_pipeline(QuantileTransformer(n_quantiles=256), polynomial(linear_model.LogisticRegression(max_iter=500))),
        lambda fit, x: fit.predict_proba(x),
    ),
    "knn-distance": (
        {"kind": "knn-distance"},
        neighbors.NearestNeighbors(n_neighbors=15),
        lambda fit, x: fit.kneighbors(x),
    ),
    "pca": ({"kind": "pca", "components": 4}, decomposition.PCA(4), pca),
    "ica": ({"kind": "ica"}, decomposition.FastICA(random_state=0), ica),
    "kmeans": ({"kind": "kmeans"}, cluster.KMeans(8, random_state=0), kmeans),
    "mixture": ({"kind": "mixture"}, mixture.GaussianMixture(4, random_state=0), lambda fit, x: fit.score_samples(x)),
}


def benchmark(everyone):
    for name, (options, estimator, outputs) in KINDS.items():
        for dims in (10,) if "degree" in options else (10, 28):
            known = table_of(20_000, dims, 0)
            target = matrix(known)[:, :3].sum(1) + np.random.default_rng(0).normal(size=len(known)).astype(np.float32)
            label = {"y": target, "signal": target > 0}.get(options.get("label"))
            model = es.train(
                known if label is None else known.append_column(options["label"], [label]), cv=0, **options
            )
            # A linear model needs no scaler: it can be folded into the weights.
            scaler = StandardScaler(copy=False).fit(matrix(known)) if label is None else None
            fit = estimator.fit(scaler.transform(matrix(known)) if scaler else matrix(known), label)
            for rows in (100, 10_000 if name == "knn-distance" else 200_000):
                table = table_of(rows, dims, 1)
                table = table if outputs else table.append_column("y", table["x0"])

                def theirs(table=table, scaler=scaler, fit=fit, outputs=outputs):
                    if not outputs:
                        return pulls(fit, table)
                    return outputs(fit, scaler.transform(matrix(table)) if scaler else matrix(table))

                ours, peer = common.race(lambda table=table, model=model: model.score(table), theirs, seconds=0.6)
                yield Row(f"{name}, {dims} features, {rows:,} rows", rows / ours, rows / peer, "scikit-learn", 2)
