"""Fitting one recipe to some events."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from ...events.arrow.column_pointers import EVERY_ROW
from ...events.errors import Invalid
from ...events.kernels.jit import Array
from ..features import Features, pointers_over
from ..kinds.kind import MAX_CELLS, Kind, TrainingSet
from ..pipeline import Pipeline
from ..scorer import EXACT
from .dataset import Dataset
from .preparing import Prepared, prepare
from .recipe import Recipe
from .splits import thinned

#: An iterative fit to many more events than this starts from a fit to a sample of this size.
_SAMPLE = 30_000


@dataclass(frozen=True)
class Fitted:
    prepared: Prepared
    #: It reads the prepared blocks.
    scorer: Kind
    #: The events that it was fitted to; for a neighbour model, in the order of its points.
    rows: Array
    converged: bool

    def empty(self, count: int) -> Array:
        fields = len(self.scorer.fields)
        return np.empty((fields, count)).T if fields else np.empty((count, self.prepared.data.outputs))

    def raw_scores(self, rows: Array) -> Array:
        """What the model would give some events of the dataset, through the kernels that will score."""
        data = self.prepared.data
        pipeline = Pipeline(Features.about_zero(data.reads.names), self.prepared.basis, self.scorer)
        pipeline.prepare(EXACT)
        inputs = data.points.take(rows, 1)
        out = self.empty(len(rows))
        pipeline.score_into(pointers_over(inputs), EVERY_ROW, 0, EXACT, out)
        if data.targets is not None:
            self.scorer.compare(pointers_over(data.targets[None])[0], rows, out)
        return out

    def pipeline(self) -> Pipeline:
        """The model for events as they come, which are not centred yet."""
        data, basis = self.prepared.data, self.prepared.basis
        if basis:
            return Pipeline(data.features, basis, self.scorer)
        features = replace(data.features, scale=self.prepared.features.scale)
        return Pipeline(features, None, self.scorer.restore(features, len(data.classes), self.scorer.arrays()))


def fit(data: Dataset, rows: Array, recipe: Recipe) -> Fitted:
    return fit_prepared(prepare(data, rows, recipe), recipe, data.fit_weights)


def fit_prepared(
    prepared: Prepared, recipe: Recipe, weights: Array, start: Kind | None = None, rough: bool = False
) -> Fitted:
    """`weights` are for the whole dataset. `start` and `rough` are as in `TrainingSet`."""
    data, rows, features = prepared.data, prepared.rows, prepared.features
    if recipe.options.get("k", 0) > len(rows):
        raise Invalid(f"k is {recipe.options['k']}, but there are only {len(rows)} events to train on")

    def fit_to(rows: Array, factors: Array | int, start: Kind | None, rough: bool) -> tuple[Kind, bool]:
        labels = (data.labels if data.targets is None else data.targets)[rows]
        arrays = rows, prepared.block, prepared.mean, labels, weights[rows] * factors
        events = TrainingSet(features, *arrays, len(data.classes), data.options.seed, start, rough)
        with warnings.catch_warnings(action="ignore"):
            return recipe.kind.fit(events, recipe.options)

    factors: Array | int = 1
    if recipe.kind.uses_neighbours:  # The order settles ties, so it must not follow the labels as a file's may.
        rows = data.random(3).permutation(rows)
    if recipe.kind.iterative:
        sample = max(_SAMPLE, 40 * len(features.names))
        if start is None and len(rows) > 3 * sample:
            start, _ = fit_to(*thinned(data, rows, sample), None, True)
        rows, factors = thinned(data, rows, MAX_CELLS // 2 // len(features.names))  # A solver may copy its input.
    scorer, converged = fit_to(rows, factors, start, rough)
    return Fitted(prepared, scorer, rows, converged)
