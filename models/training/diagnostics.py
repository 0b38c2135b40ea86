"""Warnings about a dataset's features, and the correlations between them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...events.kernels.jit import Array
from .dataset import Dataset
from .splits import thinned

_SAMPLE = 5000
_EDGES = 80


def sample_of(data: Dataset) -> Array:
    """Some events, in an order that says nothing of their labels."""
    return data.random(2).permutation(thinned(data, np.arange(len(data)), _SAMPLE)[0])


def feature_warnings(data: Dataset, rows: Array) -> Iterator[str]:
    leaks, ids = [], []
    for j, (name, values) in enumerate(zip(data.reads.names, data.points.take(rows, 1), strict=True)):
        order = values.argsort(kind="stable")
        if _gives_away(data, rows[order]):
            leaks.append(name)
        steps = np.diff(values[order])
        if j < data.numbers and len(rows) >= 100 and steps.all() and not (steps % 1).any():
            ids.append(name)
    for name in leaks:
        yield (
            f'LEAK: "{name}" alone gives the label away. Unless live events carry it with the same meaning, '
            f"the figures are worthless; train again with exclude={name}"
        )
    for name in ids:
        yield f'"{name}" looks like an id, as every event has a whole number of its own; if so, add exclude={name}'


def _gives_away(data: Dataset, rows: Array) -> bool:
    """Whether the label hardly changes from one event to the next, in the order of a feature."""
    if data.targets is not None:
        targets = data.targets[rows]
        return len(rows) >= 30 and bool(np.mean(np.diff(targets) ** 2) < 2e-3 * targets.var())
    labels = data.labels[rows]
    counts = np.bincount(labels)
    by_chance = len(rows) - counts @ counts / len(rows)
    return bool(by_chance >= 15 and np.count_nonzero(np.diff(labels)) <= max(0.02 * by_chance, len(counts) - 1))


def partial_correlations(data: Dataset, rows: Array) -> list[dict[str, Any]]:
    """The pairs of numbers that are most correlated once all the others are held fixed."""
    values = data.points[: data.numbers].take(rows, 1)
    known = ~np.isnan(values)
    values = np.where(known, values - (np.nansum(values, 1) / np.maximum(known.sum(1), 1))[:, None], 0)
    values /= np.maximum(np.linalg.norm(values, axis=1), 1e-140)[:, None]
    precision = np.linalg.inv(values @ values.T + (1e-6 + 0.1 * len(values) / len(rows)) * np.eye(len(values)))
    partial = np.triu(-precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal())), 1)
    first, second = (np.abs(partial) >= max(0.1, 3 / len(rows) ** 0.5)).nonzero()
    strongest = np.argsort(-np.abs(partial[first, second]))[:_EDGES]
    names = data.reads.names
    return [
        {"between": [names[a], names[b]], "correlation": round(float(partial[a, b]), 4)}
        for a, b in zip(first[strongest], second[strongest], strict=True)
    ]
