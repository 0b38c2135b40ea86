"""Training against scikit-learn, from the same Arrow table to a fitted model."""

import os
import subprocess
import sys
import time

import common
import numpy as np
import pyarrow.csv
from common import FEATURES, Row
from kinds import matrix
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import eventsieve as es
from eventsieve.models.kinds.knn import NEIGHBOURS


def labelled(rows, correlated):
    table, random = common.events(rows), np.random.default_rng(1)
    points = matrix(table)
    if correlated:
        points = points @ (np.eye(28) + 0.3 * random.normal(size=(28, 28))).astype(np.float32)
        table = pyarrow.table(dict(zip(FEATURES, points.T.copy(), strict=True)))
    return table.append_column("y", [points @ random.normal(0, 0.3, 28) + random.logistic(size=rows) > 1])


def choosing_k():
    if not (folder := os.environ.get("EVENTSIEVE_TEST_DATA")):
        common.note("EVENTSIEVE_TEST_DATA is not set, so model selection on MAGIC is not timed")
        return
    table = pyarrow.csv.read_csv(f"{folder}/magic.csv")
    pipeline = make_pipeline(StandardScaler(), KNeighborsClassifier())
    grid = GridSearchCV(
        pipeline,
        {"kneighborsclassifier__n_neighbors": NEIGHBOURS},
        scoring="roc_auc",
        cv=StratifiedKFold(5, shuffle=True),
    )
    (ours,) = common.race(lambda: es.train(table, kind="knn", label="class", positive="g", scale="standard"), seconds=3)
    start = time.perf_counter()
    grid.fit(matrix(table.drop_columns("class")), table["class"].to_numpy() == "g")
    yield Row("Choosing k on MAGIC, with the card", ours, time.perf_counter() - start, "GridSearchCV", 20, "s")
    start = time.perf_counter()
    es.train(table, kind="auto", label="class", positive="g")
    yield Row("kind=auto on MAGIC", time.perf_counter() - start, 60, "the limit", 1, "s")


def one_fit(correlated):
    table = labelled(1_000_000, correlated)

    def theirs(solver):
        points, labels = matrix(table.drop_columns("y")), table["y"].to_numpy()
        return make_pipeline(StandardScaler(copy=False), LogisticRegression(solver=solver)).fit(points, labels)

    solvers = "lbfgs", "newton-cholesky", "newton-cg"
    ours, *peers = common.race(lambda: es.train(table, label="y", cv=0), *(lambda s=s: theirs(s) for s in solvers))
    work = f"Logistic fit, 1,000,000 x 28, {'correlated' if correlated else 'independent'}"
    return Row(work, ours, min(peers), f"scikit-learn, {solvers[np.argmin(peers)]}", None, "s")


def peak_memory(kind, rows):
    """In MB, above what the process held before it made the table."""
    command = [sys.executable, __file__, kind, str(rows)]
    return float(subprocess.run(command, check=True, capture_output=True, text=True).stdout)


def benchmark(everyone):
    yield from choosing_k()
    yield from map(one_fit, (False, True))
    for kind in ("logistic", "knn", "pca", "kmeans"):
        small, large = (peak_memory(kind, rows) for rows in (100_000, 1_000_000))
        yield Row(
            f"Memory to train {kind} on 1,000,000 rows", large, 10 * small, "10 times that for 100,000", 0.9, "MB"
        )


def _status(field):
    with open("/proc/self/status") as lines:
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


if __name__ == "__main__":
    options = {"kind": sys.argv[1], "label": "y", "cv": 0}
    es.train(labelled(1000, False), **options)
    before = _status("VmRSS")
    es.train(labelled(int(sys.argv[2]), False), **options)
    print(_status("VmHWM") - before)
