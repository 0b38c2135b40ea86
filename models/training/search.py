"""Choosing the options that were left open.

Recipes of one kind, scale and degree form a family, whose members share their preparation. Of each family's best, the
cheapest to score wins, unless another is better by more than the standard error of the difference.
"""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...events.errors import Invalid
from ...events.kernels.jit import Array
from ..kinds.kind import DEGREE, SCALE, Kind, Measure
from ..options import Options
from ..polynomial import terms
from . import measures, splits
from .dataset import Dataset
from .fitting import Fitted, fit, fit_prepared
from .heldout import by_neighbours, fold_weights
from .measures import Statistic
from .preparing import Prepared, prepare
from .recipe import Recipe

#: An open degree stops at this many fitted numbers. Up to the second count, one step without gain does not stop it.
_MOST_TERMS, _FEW_TERMS = 600, 60
#: Training errors are measured on this many events in all.
_TRAINING_EVENTS = 1000
#: A grid is walked on as many folds as hold this many events, and this many of the rarer class.
_GRID_EVENTS, _GRID_RARE = 1500, 100
#: For each fold: some events, and their raw scores.
_Parts = list[tuple[Array, Array]]


class Trial(NamedTuple):
    recipe: Recipe
    #: By the measure of its kind.
    training: float
    validation: float
    #: What families are compared by: for classifiers 1 - ROC AUC, else the same measure.
    error: Statistic

    def described(self) -> dict[str, Any]:
        errors = {"training": self.training, "validation": self.validation}
        return self.recipe.described() | {"measure": self.recipe.kind.measure} | errors


def open_options(options: Options) -> list[str]:
    names = list(dict.fromkeys(name for kind in options.kinds for name in options.open(kind)))
    return ["kind", *names] if len(options.kinds) > 1 else names


class OptionSearch:
    """Uses only the events in `rows`."""

    def __init__(self, data: Dataset, rows: Array, advance: Callable[[float], None]) -> None:
        self._data, self.rows, self._advance = data, rows, advance
        self._folds = splits.folds(data, rows)
        self._start = time.monotonic()
        #: Whether one search for neighbours stands in for a fold for each event.
        self._leaves_one_out = data.options.cv == "loo" and data.options.only_neighbours
        self.trials: list[Trial] = []
        #: Each family's best, in the order tried.
        self.leaders: list[Trial] = []
        self.out_of_time = False

    def run(self) -> Recipe | None:
        """The winner; None if there are too few events for a choice to mean anything."""
        too_rare = self._data.classifying and splits.rarer_count(self._data, self.rows) < 5
        if too_rare or not self._folds or len(self.rows) < 20:
            return None
        with contextlib.suppress(TimeoutError):
            for recipe in self._families():
                with contextlib.suppress(Invalid):  # The folds are too small for this recipe.
                    leader = self._best_k(recipe) if recipe.kind.uses_neighbours else self._best_on_grids(recipe)
                    if np.isfinite(leader.error.value):
                        self.leaders.append(leader)
        return self._winner().recipe if self.leaders else None

    def _winner(self) -> Trial:
        best = min(self.leaders, key=lambda trial: trial.error.value).error
        held_out = self.rows if self._leaves_one_out else np.concatenate([fold.held_out for fold in self._folds])
        groups = self._data.groups(held_out)

        def cost(trial: Trial) -> tuple[int, int, bool]:
            recipe = trial.recipe
            return self._data.options.kinds.index(recipe.kind), recipe.degree, recipe.scale == "quantile"

        return next(
            trial
            for trial in sorted(self.leaders, key=cost)
            if trial.error.value <= best.value + measures.standard_error(trial.error.influence - best.influence, groups)
        )

    def _families(self) -> Iterator[Recipe]:
        """Every kind gets its turn before any higher degree does, in case the time runs out."""
        data = self._data
        options = self._data.options
        defaults = [Recipe.default(kind, options, len(data)) for kind in options.kinds]
        for recipe in defaults:
            yield from self._with_each_scale(recipe)
        for recipe in defaults:
            if DEGREE.name in options.open(recipe.kind) and data.numbers:
                yield from self._higher_degrees(recipe)

    def _with_each_scale(self, recipe: Recipe) -> list[Recipe]:
        searched = SCALE.name in self._data.options.open(recipe.kind) and self._data.numbers
        return [recipe.changed(scale=scale) for scale in SCALE.grid] if searched else [recipe]

    def _higher_degrees(self, recipe: Recipe) -> Iterator[Recipe]:
        for degree in DEGREE.grid[1:]:
            own = [trial for trial in self.leaders if trial.recipe.kind is recipe.kind]
            count = terms(self._data.numbers, degree)
            if not own or count * self._data.outputs > _MOST_TERMS:
                return
            best = min(own, key=lambda trial: trial.error.value).recipe
            winner = self._winner().recipe
            few = count <= _FEW_TERMS
            if degree - (winner if winner.kind is best.kind else best).degree > (2 if few else 1):
                return
            higher = recipe.changed(degree=degree)
            yield from self._with_each_scale(higher) if degree == 2 or few else [best.changed(degree=degree)]

    def _check_time(self) -> None:
        spent = (time.monotonic() - self._start) / self._data.options.time_limit
        self._advance(min(max(spent, len(self.leaders) / 9), 1))
        if spent > 1 and self.leaders:
            self.out_of_time = True
            raise TimeoutError

    def _grids(self, recipe: Recipe, folds: list[splits.Fold]) -> dict[str, Sequence[Any]]:
        """The values to try for each open option within a family."""
        events = min(len(self._data.usable(fold.training)) for fold in folds)
        open_ = self._data.options.open(recipe.kind).items()
        return {
            name: recipe.kind.grid(option, events) for name, option in open_ if name not in (SCALE.name, DEGREE.name)
        }

    def _best_on_grids(self, recipe: Recipe) -> Trial:
        """Walk each option's grid in turn, on a few folds, while the error falls. Then judge the best on all folds."""
        data = self._data
        rare = max(splits.rarer_count(data, self.rows), 1)
        count = math.ceil(len(self._folds) * max(_GRID_EVENTS / len(self.rows), _GRID_RARE / rare))
        folds, others = self._folds[:count], self._folds[count:]
        prepared = [prepare(data, fold.training, recipe) for fold in folds]
        paths = [[{name: value} for value in grid] for name, grid in self._grids(recipe, folds).items()]
        starts: Sequence[Kind | None] = [None] * len(folds)
        for path in paths or [[{}]]:
            best = None
            for change in path:
                fits = [
                    self._fit(recipe.changed(**change), *each) for each in zip(folds, prepared, starts, strict=True)
                ]
                trial = self._judge_fits(recipe.changed(**change), fits)
                self.trials.append(trial)
                if best and not trial.validation < best.validation - 1e-4 * abs(best.validation):
                    break
                best, best_fits = trial, fits
                starts = [fitted.scorer for fitted in fits]
            assert best
            recipe = best.recipe
        best_fits += [self._fit(recipe, fold, prepare(data, fold.training, recipe), starts[0]) for fold in others]
        return self._judge_fits(recipe, best_fits) if others or best is None else best

    def _fit(self, recipe: Recipe, fold: splits.Fold, prepared: Prepared, start: Kind | None) -> Fitted:
        self._check_time()
        return fit_prepared(prepared, recipe, fold_weights(self._data, fold, recipe), start, rough=True)

    def _judge_fits(self, recipe: Recipe, fits: list[Fitted]) -> Trial:
        trained: _Parts = []
        held_out: _Parts = []
        for fold, fitted in zip(self._folds, fits, strict=False):
            sample = self._sample(fitted.rows, len(fits))
            trained.append((sample, fitted.raw_scores(sample)))
            held_out.append((fold.held_out, fitted.raw_scores(fold.held_out)))
        return self._judge(recipe, trained, held_out)

    def _best_k(self, recipe: Recipe) -> Trial:
        """For a neighbour model, where one search at the largest k serves every k."""
        folds = [splits.Fold(self.rows, self.rows)] if self._leaves_one_out else self._folds
        ks = self._grids(recipe, folds).get("k", [recipe.options["k"]])
        trained: dict[int, _Parts] = {k: [] for k in ks}
        held_out: dict[int, _Parts] = {k: [] for k in ks}
        for fold in folds:
            self._check_time()
            fitted = fit(self._data, fold.training, recipe.changed(k=ks[-1]))
            sample = self._sample(fitted.rows, len(folds))
            if self._leaves_one_out:
                own, fresh = by_neighbours(fitted, sample, ks), by_neighbours(fitted, fold.held_out, ks, True)
            else:
                both = by_neighbours(fitted, np.append(sample, fold.held_out), ks)
                own, fresh = [each[: len(sample)] for each in both], [each[len(sample) :] for each in both]
            for place, k in enumerate(ks):
                trained[k].append((sample, own[place]))
                held_out[k].append((fold.held_out, fresh[place]))
        trials = [self._judge(recipe.changed(k=k), trained[k], held_out[k]) for k in ks]
        self.trials += trials
        return min(trials, key=lambda trial: trial.validation)

    def _sample(self, rows: Array, folds: int) -> Array:
        count = _TRAINING_EVENTS // folds
        return rows if len(rows) <= count else self._data.random(5).choice(rows, count, replace=False)

    def _judge(self, recipe: Recipe, trained: _Parts, held_out: _Parts) -> Trial:
        measure = recipe.kind.measure
        validation = self._error(measure, held_out)
        error = self._error("1 - ROC AUC", held_out) if measure == "log loss" else validation
        return Trial(recipe, self._error(measure, trained).value, validation.value, error)

    def _error(self, measure: Measure, parts: _Parts) -> Statistic:
        data = self._data
        rows, scores = map(np.concatenate, zip(*parts, strict=True))
        labels = data.labels[rows]
        weights = np.where(np.isnan(scores[:, 0]), 0, data.fit_weights[rows])
        scores = np.nan_to_num(scores)
        if measure == "log loss":
            return measures.log_loss(scores, labels, weights)
        if measure == "1 - ROC AUC":
            ranked = measures.rankings(scores, labels, weights, data.positive)
            if not ranked:
                return Statistic(0.5, np.zeros(len(rows)))
            area = measures.mean_area(ranked, np.bincount(labels, weights))
            return Statistic(1 - area.value, -area.influence)
        losses = scores[:, 0] if data.targets is None else (data.targets[rows] - scores[:, 1]) ** 2
        return measures.mean_of(losses, weights)
