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
from ..kinds.linear import Linear
from ..kinds.stored import Stored
from ..model import Model
from ..options import Options
from ..profile import Profile
from . import flags, heldout, splits
from .dataset import Dataset
from .figures import Figures
from .fitting import Fitted, fit, usable
from .heldout import Scored
from .recipe import Recipe
from .search import Search, open_options

#: Told what training is doing, and the share of it all that is done.
Progress = Callable[[str, float], None]
_PROFILE_EVENTS = 20_000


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
    sample = flags.sample_of(data)
    notes = list(flags.about_features(data, sample))
    recipe, search, reporting = _choose(data, progress, notes)
    done = 0.6 if search else 0
    progress("fitting", done)
    fitted = fit(data, np.arange(len(data)), recipe)
    if recipe.kind in ("pca", "ica"):
        recipe = recipe._replace(components=len(fitted.scorer.fields) - 1)
    validated = _validate(
        fitted, recipe, reporting, lambda share: progress("validating", done + (1 - done) * (0.2 + 0.8 * share))
    )
    if options.cv and not validated:
        notes.append("there are too few events, groups or events of one class to validate on")
    method, scored, overlap = validated or (None, heldout.on_itself(fitted, reporting, _own_events(data)), 0)
    figures = cuts = Figures(data, scored, overlap)
    if method and isinstance(fitted.scorer, Stored) and data.keys is None:
        # A fold has fewer points, so its neighbourhoods are wider, and its thresholds would not hold for the model.
        cuts = Figures(data, heldout.on_itself(fitted, reporting, 5 * _PROFILE_EVENTS), 0)
    model = Model(data.reads, fitted.pipeline(), *((data.classes, data.positive) if data.classifying else ()))
    model.card = {"kind": recipe.kind, "warnings": notes + _doubts(fitted)} | _described(fitted, recipe)
    model.card |= {
        "search": search and _searched(data, search),
        "validation": method and {"method": method} | figures.validation() | cuts.working_points(),
    } | ({} if data.classifying else {"thresholds": cuts.thresholds()})
    model.study = (cuts.curves() if method else {}) | {
        "trials": [trial.described() for trial in search.trials] if search else [],
        "correlations": flags.partial_correlations(data, sample),
    }
    model.profile = _profile(data, cuts)
    progress("done", 1)
    return model


def _choose(data: Dataset, progress: Progress, notes: list[str]) -> tuple[Recipe, Search | None, Array]:
    """The recipe, the search that found it if there was one, and a mask of the events that had no say."""
    plainest, everyone = (
        Recipe.plainest(data.options, len(usable(data, np.arange(len(data))))),
        np.ones(len(data), bool),
    )
    if not data.options.cv or not (names := open_options(data)):
        return plainest, None, everyone
    choosing = splits.choosing(data)
    if choosing.any() and not choosing.all():
        search = Search(data, np.flatnonzero(choosing), lambda share: progress("choosing", 0.6 * share))
        if search.possible() and (recipe := search.run()):
            if search.out_of_time:
                notes.append(
                    f"the time ran out before every option was tried; raise time_limit from {data.options.time_limit:g}"
                )
            return recipe, search, ~choosing
    notes.append(f"there are too few events to choose {', '.join(names)} by; the defaults are used")
    return plainest, None, everyone


def _own_events(data: Dataset) -> int:
    """How many training events to score, where there are no others: for a profile, or for thresholds too."""
    return _PROFILE_EVENTS // 4 if data.classifying else 5 * _PROFILE_EVENTS


def _validate(
    fitted: Fitted, recipe: Recipe, reporting: Array, advance: Callable[[float], None]
) -> tuple[str, Scored, float] | None:
    """The method, the held-out scores, and the share of the training events that are among those."""
    data = fitted.prepared.data
    if not data.options.cv or splits.rarer_count(data) < 2:
        return None
    folds = [
        splits.Fold(inside, outside[reporting[outside]]) for inside, outside in splits.folds(data, np.arange(len(data)))
    ]
    if not (folds := [fold for fold in folds if len(fold.outside)]):
        return None
    try:
        scored = heldout.across_folds(data, folds, recipe, advance)
    except Invalid:  # What fits all the events does not fit a fold.
        return None
    overlap = float(reporting.mean()) if len(folds) > 1 and not data.options.time else 0
    return (splits.method(data), scored, overlap) if data.weights[scored.rows].sum() > 0 else None


def _doubts(fitted: Fitted) -> list[str]:
    doubts = list(flags.about_neighbours(fitted.scorer)) if isinstance(fitted.scorer, Stored) else []
    mends = {"logistic": "scale=standard or a smaller C", "ica": "fewer components"}
    if not fitted.converged:
        doubts.append(f"the fit did not converge; try {mends.get(fitted.scorer.kind, 'a smaller k')}")
    return doubts


def _described(fitted: Fitted, recipe: Recipe) -> dict[str, Any]:
    data, options = fitted.prepared.data, fitted.prepared.data.options
    counts = zip(data.classes, data.counts.tolist(), strict=False)
    return {
        "label": options.label,
        "positive": None if data.positive is None else data.classes[data.positive],
        "classes": {str(name): count for name, count in counts},
        "events": len(data),
        **data.reads.model_dump(),
        "imputed": [data.reads.names[j] for j in data.gaps],
        "left_out": data.left_out,
        **recipe.described(),
        **({"sigma": fitted.scorer.sigma} if isinstance(fitted.scorer, Linear) else {}),
        **options.model_dump(
            include={"categorical", "weight", "balance", "missing", "impute", "cv", "group", "time", "seed"}
        ),
        "negative_weights": int(np.count_nonzero(data.weights < 0)),
    }


def _searched(data: Dataset, search: Search) -> dict[str, Any]:
    best = [
        trial.recipe.described()
        | ({"roc_auc": 1 - trial.error.value} if data.classifying else {"error": trial.validation})
        for trial in search.leaders
    ]
    return {"chosen": open_options(data), "events": search.events, "best_of_each": best}


def _profile(data: Dataset, figures: Figures) -> Profile:
    some = slice(None, None, 1 + len(figures.rows) // _PROFILE_EVENTS)
    rows, classes = figures.rows[some], len(data.classes) if data.classifying else 1
    values = np.vstack([data.points.take(rows, 1), figures.scores[some]])
    labels = data.labels[rows] if data.classifying else np.zeros(len(rows), int)
    return Profile.of([*data.reads.names, "score"], values, labels, np.maximum(figures.weights[some], 0), classes)
