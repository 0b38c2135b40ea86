"""Training a model, and measuring it on events that it has not seen."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ..events import sources
from ..events.jit import Array
from ..events.tables import table_of
from .dataset import Dataset, hints_for
from .fitting import fit
from .model import Model
from .options import Options

#: Told how many fits are done, and how many there are.
Progress = Callable[[int, int], None]
#: The most events of a fold that are scored; more would only narrow an interval that is narrow already.
_FOLD_EVENTS = 20_000


def train(events: sources.Source, *, progress: Progress | None = None, **options: Any) -> Model:
    """Train a model on a table or on files. `Options` lists the options."""
    chosen = Options.of(**options)
    table = table_of([batch.arrow for batch in sources.batches(events, hints_for(chosen))])
    return train_table(table, chosen, progress or (lambda done, total: None))


def train_table(table: pa.Table, options: Options, progress: Progress) -> Model:
    data, notes = Dataset.of(table, options), list[str]()
    counts = np.bincount(data.labels)
    folds = min(options.cv, int(counts.min()))
    if options.cv and (folds < 2 or (options.kind == "knn" and options.k > len(data.labels) * (folds - 1) // folds)):
        folds = 0
        notes.append("there are too few events, or too few of one class, to validate on")
    progress(0, 1 + folds)
    features, scorer = fit(data, np.arange(len(data.labels)), options, notes)
    card = {
        "kind": options.kind,
        "label": options.label,
        "positive": None if data.positive is None else data.classes[data.positive],
        "classes": {str(name): int(count) for name, count in zip(data.classes, counts, strict=True)},
        "events": len(data.labels),
        "features": features.names,
        "formulas": list(features.formulas),
        "left_out": data.left_out,
        **options.chosen(),
        "validation": _validate(data, options, folds, progress) if folds else None,
        "warnings": notes,
    }
    progress(1 + folds, 1 + folds)
    return Model(features, scorer, data.classes, data.positive, card)


def _validate(data: Dataset, options: Options, folds: int, progress: Progress) -> dict[str, Any]:
    """Stratified K-fold validation, through the same kernels that will score."""
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import StratifiedKFold

    splits = StratifiedKFold(folds, shuffle=True, random_state=options.seed).split(data.labels, data.labels)
    shares: list[Array] = []
    labels: list[Array] = []
    for done, (inside, outside) in enumerate(splits, 1):
        progress(done, 1 + folds)
        if len(outside) > _FOLD_EVENTS and options.kind == "knn":
            outside = np.sort(np.random.default_rng(options.seed).choice(outside, _FOLD_EVENTS, replace=False))
        features, scorer = fit(data, inside, options, [])
        model = Model(replace(features, formulas=()), scorer, data.classes, data.positive, {})
        shares.append(model.shares(data.columns, outside))
        labels.append(data.labels[outside])
    probabilities, truth = np.concatenate(shares), np.concatenate(labels)
    scored = ~np.isnan(probabilities[:, 0])
    probabilities, truth = probabilities[scored], truth[scored]
    if len(data.classes) == 2:
        probabilities = np.column_stack([1 - probabilities, probabilities])
    judged = range(len(data.classes)) if data.positive is None else [data.positive]
    areas = [roc_auc_score(truth == c, probabilities[:, c]) for c in judged if 0 < (truth == c).sum() < len(truth)]
    return {
        "folds": folds,
        "events": len(truth),
        "roc_auc": float(np.mean(areas)) if areas else None,
        "accuracy": float((probabilities.argmax(1) == truth).mean()),
    }
