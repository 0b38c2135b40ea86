"""Training a model: choose what is open, fit, and measure on events that had no part in either."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from ...events.arrow.tables import table_of
from ...events.errors import Invalid
from ...events.formats import sources
from ...events.kernels.jit import Array
from ..cards import announce
from ..model import Model
from ..options import Options
from ..profile import Profile
from . import diagnostics, heldout, splits
from .dataset import Dataset
from .figures import Figures
from .fitting import Fitted, fit
from .recipe import Recipe
from .search import OptionSearch, open_options

#: Told what training is doing, and the share of it all that is done.
Progress = Callable[[str, float], None]
#: How many events are scored for a profile, and for thresholds.
_PROFILE_EVENTS, _THRESHOLD_EVENTS = 20_000, 100_000
_ON_THE_CARD = {"categorical", "weight", "balance", "missing", "impute", "cv", "group", "time", "seed"}


def train(events: sources.Source, *, progress: Progress | None = None, **options: Any) -> Model:
    """Train a model on a table or on files, and log its card's warnings. `Options` lists the options."""
    chosen = Options.of(**options)
    model = train_table(read_table(events, chosen), chosen, progress or (lambda stage, share: None))
    announce(model.card)
    return model


def read_table(events: sources.Source, options: Options) -> pa.Table:
    return table_of([batch.arrow for batch in sources.batches(events, options.hints())])


def train_table(table: pa.Table, options: Options, progress: Progress) -> Model:
    progress("reading", 0)
    data = Dataset.of(table, options)
    splits.check(data)
    everyone = np.arange(len(data))
    sample = diagnostics.sample_of(data)
    warnings = list(diagnostics.feature_warnings(data, sample))
    recipe, search, reporting = _choose(data, progress, warnings)

    done = 0.6 if search else 0
    progress("fitting", done)
    fitted = fit(data, everyone, recipe)
    # An option that the fit decided, such as the number of components, must be the same in every fold.
    recipe = recipe.changed(**{name: found for name, found in fitted.scorer.facts().items() if name in recipe.options})

    def advance(share: float) -> None:
        progress("validating", done + (1 - done) * (0.2 + 0.8 * share))

    validated = _validate(data, splits.folds(data, everyone), recipe, reporting, advance) if options.cv else None
    if validated is None:
        most = _PROFILE_EVENTS // 4 if data.classifying else _THRESHOLD_EVENTS
        cuts = Figures(data, heldout.on_itself(fitted, reporting, most))
        if options.cv:
            warnings.append("there are too few events, groups or events of one class to validate on")
    else:
        cuts = _neighbour_cuts(fitted, recipe, reporting, validated) if recipe.kind.uses_neighbours else validated
    warnings += fitted.scorer.warnings()
    if not fitted.converged:
        warnings.append(f"the fit did not converge; try {recipe.kind.advice}")

    model = Model(data.reads, fitted.pipeline(), *((data.classes, data.positive) if data.classifying else ()))
    model.card = {"kind": recipe.kind.kind, "warnings": warnings} | _described(fitted, recipe)
    model.card |= {
        "search": search and _searched(data, search),
        "validation": validated and {"method": splits.method(data)} | validated.validation() | cuts.working_points(),
    } | ({} if data.classifying else {"thresholds": cuts.thresholds()})
    model.study = (cuts.curves() if validated else {}) | {
        "trials": [trial.described() for trial in search.trials] if search else [],
        "correlations": diagnostics.partial_correlations(data, sample),
    }
    model.profile = _profile(data, cuts)
    progress("done", 1)
    return model


def _choose(data: Dataset, progress: Progress, warnings: list[str]) -> tuple[Recipe, OptionSearch | None, Array]:
    """The recipe, the search that found it if there was one, and a mask of the events that had no part in that."""
    options = data.options
    names = open_options(options)
    if options.cv and names:
        choosing = splits.choosing(data)
        if choosing.any() and not choosing.all():
            search = OptionSearch(data, np.flatnonzero(choosing), lambda share: progress("choosing", 0.6 * share))
            if recipe := search.run():
                if search.out_of_time:
                    limit = options.time_limit
                    warnings.append(f"the time ran out before every option was tried; raise time_limit from {limit:g}")
                return recipe, search, ~choosing
        warnings.append(f"there are too few events to choose {', '.join(names)} by; the defaults are used")
    default = Recipe.default(options.kinds[0], options, len(data.usable(np.arange(len(data)))))
    return default, None, np.ones(len(data), bool)


def _validate(
    data: Dataset, folds: list[splits.Fold], recipe: Recipe, reporting: Array, advance: Callable[[float], None]
) -> Figures | None:
    """The figures of the folds' held-out events that are in the mask `reporting`; None if there are too few."""
    folds = [splits.Fold(training, held_out[reporting[held_out]]) for training, held_out in folds]
    folds = [fold for fold in folds if len(fold.held_out)]
    if not folds or splits.rarer_count(data) < 2:
        return None
    try:
        scored = heldout.across_folds(data, folds, recipe, advance)
    except Invalid:  # The recipe fits all the events, but not a fold.
        return None
    overlap = float(reporting.mean()) if len(folds) > 1 and not data.options.time else 0
    return Figures(data, scored, overlap) if data.weights[scored.rows].sum() > 0 else None


def _neighbour_cuts(fitted: Fitted, recipe: Recipe, reporting: Array, validated: Figures) -> Figures:
    """Figures to take a neighbour model's thresholds from.

    An ordinary fold has fewer points, so its neighbourhoods are wider, and its thresholds would not hold for the model.
    """
    data = fitted.prepared.data
    if data.keys is None:
        return Figures(data, heldout.on_itself(fitted, reporting, _THRESHOLD_EVENTS))
    narrow = _validate(data, splits.narrow_folds(data), recipe, reporting, lambda share: None)
    return narrow if narrow and narrow.rankings.keys() == validated.rankings.keys() else validated


def _described(fitted: Fitted, recipe: Recipe) -> dict[str, Any]:
    data = fitted.prepared.data
    return {
        "label": data.options.label,
        "positive": None if data.positive is None else data.classes[data.positive],
        "classes": dict(zip(map(str, data.classes), data.counts.tolist(), strict=False)),
        "events": len(data),
        **data.reads.model_dump(),
        "imputed": [data.reads.names[j] for j in data.gaps],
        "left_out": data.left_out,
        **recipe.described(),
        **fitted.scorer.facts(),
        **data.options.model_dump(include=_ON_THE_CARD),
        "negative_weights": int(np.count_nonzero(data.weights < 0)),
    }


def _searched(data: Dataset, search: OptionSearch) -> dict[str, Any]:
    best = [
        trial.recipe.described()
        | ({"roc_auc": 1 - trial.error.value} if data.classifying else {"error": trial.validation})
        for trial in search.leaders
    ]
    return {"chosen": open_options(data.options), "events": len(search.rows), "best_of_each": best}


def _profile(data: Dataset, figures: Figures) -> Profile:
    some = slice(None, None, 1 + len(figures.rows) // _PROFILE_EVENTS)
    rows = figures.rows[some]
    values = np.vstack([data.points.take(rows, 1), figures.scores[some]])
    labels, classes = (data.labels[rows], len(data.classes)) if data.classifying else (np.zeros(len(rows), int), 1)
    return Profile.of([*data.reads.names, "score"], values, labels, np.maximum(figures.weights[some], 0), classes)
