"""Scoring events with models that have not seen them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np

from ...events.kernels.jit import Array
from ..kinds.neighbour_model import NeighbourModel
from ..neighbours.index import NeighbourIndex
from .dataset import Dataset
from .fitting import Fitted, fit_prepared
from .preparing import prepare
from .recipe import Recipe
from .splits import Fold, thinned

#: The most events of a fold that are scored; more would only narrow intervals that are narrow already.
_MOST, _MOST_SEARCHED = 200_000, 20_000
#: A search costs more the more points there are. Without groups or times, searched events times points stay below this.
_PAIRS = 2 * 10**9
_FEWEST_SEARCHED = 4000


class Scored(NamedTuple):
    rows: Array
    raw_scores: Array
    #: How many events each stands for.
    factors: Array

    @classmethod
    def joined(cls, parts: Sequence["Scored"]) -> "Scored":
        """Without the events that could not be scored."""
        rows, raw_scores, factors = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        scored = ~np.isnan(raw_scores[:, 0])
        return cls(rows[scored], raw_scores[scored], factors[scored])


def fold_weights(data: Dataset, fold: Fold, recipe: Recipe) -> Array:
    """The weights to fit a fold with. In leave-one-out they restore the total of each class.

    Otherwise each model would lean away from the class of the event that it lacks, and noise would score far below 0.5.
    """
    if data.options.cv != "loo" or not data.classifying or recipe.kind.uses_neighbours:
        return data.fit_weights

    def totals(rows: Array) -> Array:
        return np.bincount(data.labels[rows], data.fit_weights[rows], len(data.classes))

    factors: Array = totals(np.concatenate(fold)) / np.maximum(totals(fold.training), 1e-300)
    return np.asarray(data.fit_weights * factors[data.labels])


def across_folds(data: Dataset, folds: list[Fold], recipe: Recipe, advance: Callable[[float], None]) -> Scored:
    most = _MOST_SEARCHED if recipe.kind.uses_neighbours else _MOST
    if recipe.kind.uses_neighbours and data.keys is None:
        most = min(most, max(_PAIRS // len(data), _FEWEST_SEARCHED))
    parts = []
    for done, fold in enumerate(folds):
        advance(done / len(folds))
        own = recipe
        if "C" in recipe.options:  # With the final model's penalty for each event, thresholds carry over to that model.
            own = recipe.changed(C=recipe.options["C"] * len(data) / len(fold.training))
        fitted = fit_prepared(prepare(data, fold.training, own), own, fold_weights(data, fold, own))
        rows, factors = thinned(data, fold.held_out, most)
        parts.append(Scored(rows, _raw_scores(fitted, rows, trained_on=False), factors))
    return Scored.joined(parts)


def on_itself(fitted: Fitted, among: Array, most: int) -> Scored:
    """A sample of the training events in a mask, scored by the final model. No event is its own neighbour."""
    rows, factors = thinned(fitted.prepared.data, np.flatnonzero(among), most)
    return Scored.joined([Scored(rows, _raw_scores(fitted, rows, trained_on=True), factors)])


def _raw_scores(fitted: Fitted, rows: Array, trained_on: bool) -> Array:
    if not fitted.scorer.uses_neighbours:
        return fitted.raw_scores(rows)
    return by_neighbours(fitted, rows, [cast(NeighbourModel, fitted.scorer).k], trained_on)[0]


def by_neighbours(fitted: Fitted, rows: Array, ks: Sequence[int], trained_on: bool = False) -> list[Array]:
    """The raw scores of some events for each k, from one search. If `trained_on`, none is its own neighbour."""
    scorer = cast(NeighbourModel, fitted.scorer)
    most = min(max(ks) + trained_on, len(scorer.points))
    index = NeighbourIndex(scorer.points, scorer.features.scale, most, searches=len(rows))
    nearest, squared = index.nearest(fitted.prepared.block(rows), ranked=True)
    if trained_on and most > 1:
        others = fitted.rows[nearest] != rows[:, None]
        others[others.all(1), -1] = False  # The event had no weight, or copies of it came first.
        nearest, squared = (found[others].reshape(len(rows), -1) for found in (nearest, squared))
    answers = [fitted.empty(len(rows)) for _ in ks]
    for k, out in zip(ks, answers, strict=True):
        scorer.score_neighbours(nearest[:, :k].copy(), squared[:, :k].copy(), np.arange(len(rows)), out)
    return answers
