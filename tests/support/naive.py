"""Slow, obvious twins of the fast code, and the data to compare them on."""

import numpy as np
import pyarrow as pa


def table_of(points, labels=None):
    columns = {f"x{j}": np.ascontiguousarray(column) for j, column in enumerate(np.asarray(points).T)}
    return pa.table(columns if labels is None else columns | {"y": labels})


def blobs(count=400, dims=4, classes=2, seed=0):
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=count)
    return random.normal(size=(count, dims)) + random.normal(size=(classes, dims))[labels], labels


def neighbours(points, scale, events, k):
    """The k nearest points of each event and their squared distances, the earlier of equals first."""
    ids, distances = [], []
    for event in events:
        squared = np.zeros(len(points))
        for j in range(len(scale)):
            squared += ((event[j] - points[:, j]) * scale[j]) ** 2
        ids.append(np.argsort(squared, kind="stable")[:k])
        distances.append(squared[ids[-1]])
    return np.array(ids), np.array(distances)


def knn_scores(model, events):
    """The share of a binary model's neighbours that are positive, from its stored points."""
    knn, features = model.scorer, model.features
    ids, _ = neighbours(knn.points, features.scale, np.asarray(events, float) - features.centre, knn.k)
    return knn.labels[ids].sum(1) / knn.k


def both(left, right):
    return False if left is False or right is False else None if left is None or right is None else True


def either(left, right):
    return True if left is True or right is True else None if left is None or right is None else False


def same(left, right):
    """Whether two tables hold the same values, with NaN equal to NaN."""
    return left.schema == right.schema and (left.equals(right) or repr(left.to_pylist()) == repr(right.to_pylist()))


def check_any_batch(model, events):
    """An event's outputs are the same alone, and in batches of any size."""
    together = model.score(events)
    for row in (0, 17, 1023, len(events) - 1):
        assert model.score(events.slice(row, 1)) == together.slice(row, 1)
    assert model.score(events.slice(40, 15)) == together.slice(40, 15)
    assert model.score(pa.Table.from_batches(events.to_batches(777))) == together
