"""Choosing the options that were left open.

Recipes that differ only in C or k form a family, whose members share most of their work. Of each family's best, the
cheapest to score wins, unless another is better by more than the standard error of the difference.
"""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ...events.errors import Invalid
from ...events.kernels.jit import Array
from ..kinds.logistic import Logistic
from ..polynomial import MAX_DEGREE, terms
from ..scorer import Scorer
from . import measures, splits
from .dataset import Dataset
from .fitting import Fitted, fit, usable
from .heldout import by_neighbours, fit_fold
from .measures import Estimate
from .preparing import prepare
from .recipe import Recipe

NEIGHBOURS = (1, 3, 7, 15, 25, 41, 65, 101)
_PATHS: dict[str, tuple[float, ...]] = {
    "logistic": (0.001, 0.01, 0.1, 1, 10, 100, 1000),
    "linear": (0.001, 0.01, 0.1, 1, 100, 1e6),
    "mixture": (1, 2, 4, 8, 16),
}
_MEASURES = {"logistic": "log loss", "knn": "1 - ROC AUC", "linear": "squared error", "mixture": "-log density"}
#: An open degree stops at this many fitted numbers. Up to the second count, one step without gain does not stop it.
_MOST_TERMS, _FEW_TERMS = 600, 60
#: Training errors are measured on this many events in all.
_TRAINING_EVENTS = 1000
#: C, or a mixture's k, is chosen on as many folds as hold this many events, and this many of the rarer class.
_PATH_EVENTS, _PATH_RARE = 1500, 100


class Trial(NamedTuple):
    recipe: Recipe
    #: By the measure of its kind.
    training: float
    validation: float
    #: What families are compared by: for classifiers 1 - ROC AUC, else the same measure.
    error: Estimate

    def described(self) -> dict[str, Any]:
        errors = {"training": self.training, "validation": self.validation}
        return self.recipe.described() | {"measure": _MEASURES[self.recipe.kind]} | errors


def open_options(data: Dataset) -> list[str]:
    kinds = {
        "auto": ["kind", "scale", "degree", "C", "k"],
        "logistic": ["scale", "degree", "C"],
        "linear": ["scale", "degree", "C"],
        "knn": ["scale", "k"],
        "mixture": ["k"],
    }
    return [name for name in kinds.get(data.options.kind, []) if getattr(data.options, name) in (None, "auto")]


class Search:
    """Uses only the events in `rows`."""

    def __init__(self, data: Dataset, rows: Array, advance: Callable[[float], None]) -> None:
        self._data, self._rows, self._advance, self._open = data, rows, advance, open_options(data)
        self._folds = splits.folds(data, rows)
        self._start, self.events = time.monotonic(), len(rows)
        self.trials: list[Trial] = []
        #: Each family's best, in the order tried.
        self.leaders: list[Trial] = []
        self.out_of_time = False

    def possible(self) -> bool:
        """Whether there are enough events for a choice to mean anything."""
        enough = not self._data.classifying or splits.rarer_count(self._data, self._rows) >= 5
        return enough and bool(self._folds) and len(self._rows) >= 20

    def run(self) -> Recipe | None:
        """The winner; None if no recipe could be judged."""
        with contextlib.suppress(TimeoutError):
            for recipe in self._families():
                self._try(recipe)
        return self._winner().recipe if self.leaders else None

    def _winner(self) -> Trial:
        data, best = self._data, min(self.leaders, key=lambda trial: trial.error.value).error
        outside = self._rows if self._leaves_one_out() else np.concatenate([fold.outside for fold in self._folds])
        groups = data.groups(outside)
        return next(
            trial
            for trial in sorted(self.leaders, key=_cost)
            if trial.error.value <= best.value + measures.standard_error(trial.error.influence - best.influence, groups)
        )

    def _families(self) -> Iterator[Recipe]:
        """Every kind gets its turn before any higher degree does, in case the time runs out."""
        data, options = self._data, self._data.options
        scales = ["standard", "quantile"] if "scale" in self._open and data.numbers else [options.scale or "standard"]
        kinds = ["logistic", "knn"] if options.kind == "auto" else [options.kind]
        plainest = [Recipe.plainest(options, len(data), kind) for kind in kinds]
        yield from (recipe._replace(scale=scale) for recipe in plainest for scale in scales)
        for degree in range(2, MAX_DEGREE + 1 if "degree" in self._open and data.numbers else 0):
            own = [trial for trial in self.leaders if trial.recipe.kind == kinds[0]]
            if not own or (count := terms(data.numbers, degree)) * data.outputs > _MOST_TERMS:
                return
            winner, best = self._winner().recipe, min(own, key=lambda trial: trial.error.value).recipe
            if degree - (winner if winner.kind == best.kind else best).degree > 1 + (count <= _FEW_TERMS):
                return
            tried = scales if degree == 2 or count <= _FEW_TERMS else [best.scale]
            yield from (plainest[0]._replace(scale=scale, degree=degree) for scale in tried)

    def _tick(self) -> None:
        spent = (time.monotonic() - self._start) / self._data.options.time_limit
        self._advance(min(max(spent, len(self.leaders) / 9), 1))
        if spent > 1 and self.leaders:
            self.out_of_time = True
            raise TimeoutError

    def _try(self, recipe: Recipe) -> None:
        with contextlib.suppress(Invalid):  # The folds are too small for it.
            leader = self._neighbours(recipe) if recipe.kind == "knn" else self._path(recipe)
            self.leaders += [leader] if np.isfinite(leader.error.value) else []

    def _path(self, recipe: Recipe) -> Trial:
        """From the stiffest model up until the validation error stops falling; then the best on the other folds."""
        data, name, first = self._data, "k" if recipe.kind == "mixture" else "C", self._first_folds()
        fits = [_start(data, fold, recipe, None) for fold in self._folds[:first]]
        best: tuple[Trial, list[Fitted]] | None = None
        for value in _PATHS[recipe.kind] if name in self._open else [getattr(recipe, name)]:
            recipe = recipe._replace(k=int(value)) if name == "k" else recipe._replace(C=float(value))
            if best and recipe.kind == "mixture" and 10 * recipe.k > len(fits[0].rows):
                break
            fits = [self._fit(fold, recipe, earlier) for fold, earlier in zip(self._folds, fits, strict=False)]
            self.trials.append(trial := self._judge_fits(recipe, fits))
            if best and not trial.validation < best[0].validation - 1e-4 * abs(best[0].validation):
                break
            best = trial, fits
        assert best
        recipe, fits = best[0].recipe, best[1]
        rest = [self._fit(fold, recipe, _start(data, fold, recipe, fits[0].scorer)) for fold in self._folds[first:]]
        return self._judge_fits(recipe, fits + rest) if rest else best[0]

    def _first_folds(self) -> int:
        count, rare = len(self._folds), splits.rarer_count(self._data, self._rows)
        return min(math.ceil(count * max(_PATH_EVENTS / len(self._rows), _PATH_RARE / max(rare, 1))), count)

    def _fit(self, fold: splits.Fold, recipe: Recipe, earlier: Fitted) -> Fitted:
        self._tick()
        return fit_fold(self._data, fold, recipe, earlier)

    def _judge_fits(self, recipe: Recipe, fits: list[Fitted]) -> Trial:
        inside = [(rows := self._some_of(fitted.rows, len(fits)), fitted.shares(rows)) for fitted in fits]
        outside = [(fold.outside, fitted.shares(fold.outside)) for fold, fitted in zip(self._folds, fits, strict=False)]
        return self._judge(recipe, inside, outside)

    def _leaves_one_out(self) -> bool:
        return self._data.options.cv == "loo" and self._data.options.kind == "knn"

    def _neighbours(self, recipe: Recipe) -> Trial:
        """One search at the largest k serves every k."""
        data, alone = self._data, self._leaves_one_out()
        folds = [splits.Fold(self._rows, self._rows)] if alone else self._folds
        room = min(len(usable(data, fold.inside)) for fold in folds)
        ks = [k for k in NEIGHBOURS if k <= max(room // 2, 1)] if "k" in self._open else [recipe.k]
        inside, outside = [], []
        for fold in folds:
            self._tick()
            fitted = fit(data, fold.inside, recipe._replace(k=ks[-1]))
            some = self._some_of(fitted.rows, len(folds))
            answers = by_neighbours(fitted, some if alone else np.append(some, fold.outside), ks)
            fresh = by_neighbours(fitted, fold.outside, ks, True) if alone else [each[len(some) :] for each in answers]
            inside.append([(some, shares[: len(some)]) for shares in answers])
            outside.append([(fold.outside, shares) for shares in fresh])
        trials = [
            self._judge(recipe._replace(k=k), [fold[place] for fold in inside], [fold[place] for fold in outside])
            for place, k in enumerate(ks)
        ]
        self.trials += trials
        return min(trials, key=lambda trial: trial.validation)

    def _some_of(self, rows: Array, folds: int) -> Array:
        count = _TRAINING_EVENTS // folds
        return rows if len(rows) <= count else self._data.random(5).choice(rows, count, replace=False)

    def _judge(self, recipe: Recipe, inside: list[tuple[Array, Array]], outside: list[tuple[Array, Array]]) -> Trial:
        (trained, on_trained), (fresh, on_fresh) = (
            map(np.concatenate, zip(*parts, strict=True)) for parts in (inside, outside)
        )
        validation = self._error(recipe.kind, fresh, on_fresh)
        error = self._error("knn", fresh, on_fresh) if recipe.kind == "logistic" else validation
        return Trial(recipe, self._error(recipe.kind, trained, on_trained).value, validation.value, error)

    def _error(self, kind: str, rows: Array, shares: Array) -> Estimate:
        data = self._data
        labels, weights = data.labels[rows], data.fit_weights[rows] * ~np.isnan(shares[:, 0])
        shares = np.nan_to_num(shares)
        if kind == "logistic":
            return measures.log_loss(shares, labels, weights)
        if kind == "knn":
            if not (ranked := measures.rankings(shares, labels, weights, data.positive)):
                return Estimate(0.5, 0 * weights)
            area = measures.mean_area(ranked, np.bincount(labels, weights))
            return Estimate(1 - area.value, -area.influence)
        losses = shares[:, 0] if data.targets is None else (data.targets[rows] - shares[:, 1]) ** 2
        return measures.mean_of(losses, weights)


def _cost(trial: Trial) -> tuple[bool, int, bool]:
    return trial.recipe.kind == "knn", trial.recipe.degree, trial.recipe.scale == "quantile"


def _start(data: Dataset, fold: splits.Fold, recipe: Recipe, like: Scorer | None) -> Fitted:
    """A start for rough fits: a fold's events prepared, and another fold's model or one that says nothing."""
    prepared = prepare(data, usable(data, fold.inside), recipe)
    blank = Logistic(prepared.features, np.zeros((data.outputs, len(prepared.features.names))), np.zeros(data.outputs))
    return Fitted(prepared, like or blank, fold.inside)
