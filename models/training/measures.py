"""Weighted figures of merit, with their errors. Weights may be negative, which scikit-learn's metrics do not allow."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...events.kernels.jit import Array
from ..intervals import binomial


class Statistic(NamedTuple):
    value: float
    #: Each event's share of its error. The error of a difference between two is that of the difference of these.
    influence: Array


def standard_error(influence: Array, groups: Array | None) -> float:
    """The events of a group stand or fall together."""
    return float(np.linalg.norm(influence if groups is None else np.bincount(groups, influence)))


def mean_of(values: Array, weights: Array) -> Statistic:
    mean = float(values @ weights / weights.sum())
    return Statistic(mean, (values - mean) * weights / weights.sum())


def effective(weights: Array) -> float:
    """The number of equal events that are worth as much."""
    return float(weights.sum() ** 2 / (weights @ weights))


def share_of(passed: Array, weights: Array, groups: Array | None) -> tuple[float, list[float]]:
    """The share that passed, and its 95% Clopper-Pearson interval on the effective count (Korn and Graubard)."""
    share, influence = mean_of(passed, weights)
    share = min(max(share, 0), 1)
    error = standard_error(influence, groups)
    count = effective(weights)
    if 0 < share < 1 and error:
        count = min(count, share * (1 - share) / error**2)
    return share, binomial(share * count, count)


class Ranking:
    """Signal and background by score. Both must have a positive total weight."""

    def __init__(self, scores: Array, signal: Array, weights: Array) -> None:
        self._signal, self._weights = signal, weights
        negated, self._places = np.unique(-scores, return_inverse=True)
        #: The distinct scores from the highest down, and the weight at each.
        self.thresholds = -negated
        self._hits = np.bincount(self._places, weights * signal, len(negated))
        self._misses = np.bincount(self._places, weights * ~signal, len(negated))

    @cached_property
    def efficiency(self) -> Array:
        return self._hits.cumsum() / self._hits.sum()  # type: ignore[no-any-return]

    @cached_property
    def acceptance(self) -> Array:
        return self._misses.cumsum() / self._misses.sum()  # type: ignore[no-any-return]

    def area(self) -> Statistic:
        """Under the ROC curve, with DeLong's error."""
        hits, misses = self._hits / self._hits.sum(), self._misses / self._misses.sum()
        beaten, beating = 1 - self.acceptance + misses / 2, self.efficiency - hits / 2
        area = float(hits @ beaten)
        parts = (beaten - area) / self._hits.sum(), (beating - area) / self._misses.sum()
        return Statistic(area, self._weights * np.where(self._signal, parts[0][self._places], parts[1][self._places]))

    def average_precision(self) -> float:
        hits, kept = self._hits.cumsum(), (self._hits + self._misses).cumsum()
        precision = np.divide(hits, kept, out=np.ones(len(kept)), where=kept > 0)
        return float(np.clip(precision, 0, 1) @ self._hits / hits[-1])


def probabilities(raw_scores: Array) -> Array:
    """A column for every class."""
    return np.column_stack([1 - raw_scores, raw_scores]) if raw_scores.shape[1] == 1 else raw_scores


def log_loss(raw_scores: Array, labels: Array, weights: Array) -> Statistic:
    return mean_of(-np.log(np.maximum(probabilities(raw_scores)[np.arange(len(labels)), labels], 1e-15)), weights)


def rankings(raw_scores: Array, labels: Array, weights: Array, positive: int | None) -> dict[int, Ranking]:
    """The positive class against the rest, or without one each class; only those that both sides have weight in."""
    totals = np.bincount(labels, weights, max(raw_scores.shape[1], (positive or 0) + 1))
    judged = range(len(totals)) if positive is None else [positive]
    return {
        c: Ranking(raw_scores[:, c if raw_scores.shape[1] > 1 else 0], labels == c, weights)
        for c in judged
        if totals[c] > 0 and np.delete(totals, c).sum() > 0
    }


def mean_area(ranked: dict[int, Ranking], emphasis: Array | None = None) -> Statistic:
    """The mean ROC AUC, with each class counting alike or by its `emphasis`."""
    values, influences = zip(*(ranking.area() for ranking in ranked.values()), strict=True)
    weights = None if emphasis is None else emphasis[list(ranked)]
    return Statistic(float(np.average(values, weights=weights)), np.average(influences, 0, weights))
