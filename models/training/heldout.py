"""Scoring events with models that have not seen them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...events.kernels.jit import Array
from ..kinds.stored import Stored
from ..neighbours.index import Index
from .dataset import Dataset
from .fitting import Fitted, fit
from .recipe import Recipe
from .splits import Fold, thinned

#: The most events of a fold that are scored; more would only narrow intervals that are narrow already.
_MOST, _MOST_SEARCHED = 200_000, 20_000
#: A search costs more the more points there are. Where no threshold comes from a fold, it has so many pairs of both.
_PAIRS, _FEWEST_SEARCHED = 2 * 10**9, 4000


class Scored(NamedTuple):
    rows: Array
    shares: Array
    #: How many events each stands for.
    factors: Array

    @classmethod
    def joined(cls, parts: Sequence["Scored"]) -> "Scored":
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def sound(self) -> "Scored":
        """Without the events that could not be scored."""
        scored = ~np.isnan(self.shares[:, 0])
        return self if scored.all() else Scored(*(array[scored] for array in self))


def fit_fold(data: Dataset, fold: Fold, recipe: Recipe, earlier: Fitted | None = None) -> Fitted:
    weights = None
    if data.options.cv == "loo" and recipe.kind == "logistic":
        # Else each model leans away from the class of the event that it lacks, and pure noise scores far below 0.5.
        rows = np.concatenate(fold)
        whole, part = (
            np.bincount(data.labels[some], data.fit_weights[some], len(data.classes)) for some in (rows, fold.inside)
        )
        weights = data.fit_weights * (whole / np.maximum(part, 1e-300))[data.labels]
    return fit(data, fold.inside, recipe, earlier, weights)


def across_folds(data: Dataset, folds: list[Fold], recipe: Recipe, advance: Callable[[float], None]) -> Scored:
    parts, most = [], _MOST_SEARCHED if recipe.kind.startswith("knn") else _MOST
    if recipe.kind.startswith("knn") and data.keys is None:
        most = min(most, max(_PAIRS // len(data), _FEWEST_SEARCHED))
    for done, fold in enumerate(folds):
        advance(done / len(folds))
        rows, factors = thinned(data, fold.outside, most)
        # With the final model's penalty for each event, a fold's scores have its spread, and thresholds carry over.
        fitted = fit_fold(data, fold, recipe._replace(C=recipe.C * len(data) / len(fold.inside)))
        parts.append(Scored(rows, _shares(fitted, rows, False), factors))
    return Scored.joined(parts).sound()


def _shares(fitted: Fitted, rows: Array, trained_on: bool) -> Array:
    scorer = fitted.scorer
    return by_neighbours(fitted, rows, [scorer.k], trained_on)[0] if isinstance(scorer, Stored) else fitted.shares(rows)


def by_neighbours(fitted: Fitted, rows: Array, ks: Sequence[int], trained_on: bool = False) -> list[Array]:
    """The shares of some events for each k, from one search. If `trained_on`, none is its own neighbour."""
    scorer, events = fitted.scorer, fitted.prepared.block(rows)
    assert isinstance(scorer, Stored)
    most = min(max(ks) + trained_on, len(scorer.points))
    nearest, squared = Index(scorer.points, scorer.features.scale, most, searches=len(rows)).nearest(
        events, ranked=True
    )
    if trained_on and most > 1:
        others = fitted.rows[nearest] != rows[:, None]
        others[others.all(1), -1] = False  # It had no weight, or copies of it came first.
        nearest, squared = (found[others].reshape(len(rows), -1) for found in (nearest, squared))
    answers = [fitted.empty(len(rows)) for _ in ks]
    for k, out in zip(ks, answers, strict=True):
        scorer.judge(nearest[:, :k].copy(), squared[:, :k].copy(), np.arange(len(rows)), out)
    return answers


def on_itself(fitted: Fitted, among: Array, most: int) -> Scored:
    """A sample of the training events in a mask, scored by the final model; for kNN, by all points but their own."""
    rows, factors = thinned(fitted.prepared.data, np.flatnonzero(among), most)
    return Scored(rows, _shares(fitted, rows, True), factors).sound()
