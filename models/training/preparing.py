"""Fitting what comes before the scorer, on some events only: imputation, scaling and projection."""

from dataclasses import dataclass

import numpy as np

from ...events.errors import Invalid, TooLarge
from ...events.kernels.jit import Array
from ..basis import KNOTS, Basis, Steps, completed
from ..features import Features
from ..kinds.subspace import principal_axes
from ..polynomial import MAX_TERMS, terms
from .dataset import Dataset
from .recipe import Recipe

#: Medians, quantiles and axes are taken from about this many events at most.
_SAMPLE = 100_000
_MAX_RANK = 16


@dataclass(frozen=True)
class Prepared:
    data: Dataset
    #: The events that it was fitted to, and that the scorer will be.
    rows: Array
    basis: Basis | None
    #: What a scorer finds in a `block`.
    features: Features
    #: The mean of the blocks' rows, where there is no basis to take it out.
    mean: Array | None

    def block(self, rows: Array) -> Array:
        inputs = self.data.points.take(rows, 1)
        return self.basis.apply(inputs) if self.basis else inputs


def prepare(data: Dataset, rows: Array, recipe: Recipe) -> Prepared:
    rows = data.usable(rows)
    if not len(rows):
        raise Invalid("there are no events of positive weight to train on")
    projects = recipe.kind.uses_neighbours and recipe.options.get("components") is not None
    needs_steps = data.sentinels.size or data.gaps.size or data.reads.categories or recipe.degree > 1 or projects
    if not needs_steps and recipe.scale != "quantile":
        mean, scale = _moments(data.points if len(rows) == len(data) else data.points.take(rows, 1), recipe)
        return Prepared(data, rows, None, Features.about_zero(data.reads.names, scale), mean)
    count = terms(data.numbers, recipe.degree)
    if count > MAX_TERMS:
        raise TooLarge(f"degree {recipe.degree} makes {count:,} terms; the limit is {MAX_TERMS:,}. Lower it")
    values = data.points[: data.numbers].take(rows, 1)
    sample = _sample(data, len(rows))
    steps = Steps(data.sentinels, data.gaps, degree=np.array(recipe.degree))
    if data.gaps.size:
        low_rank = data.options.impute == "low-rank"
        steps = _with_loadings(steps, values[:, sample]) if low_rank else _with_medians(steps, values[:, sample])
        Basis(data.reads, steps).fill(values)
    if recipe.scale == "quantile" and data.numbers:
        knots = np.quantile(np.sort(values[:, sample]), np.linspace(0, 1, KNOTS), 1).T
        steps = steps._replace(knots=np.ascontiguousarray(np.maximum.accumulate(knots, 1)))
        Basis(data.reads, steps).rank(values)
    mean, scale = _moments(values, recipe)
    basis = Basis(data.reads, steps._replace(mean=mean, spread_inverse=scale))
    if projects:
        axes = principal_axes(basis.apply(data.points.take(rows[sample], 1)).T, recipe.options["components"])
        basis = Basis(data.reads, basis.steps._replace(axes=axes))
    return Prepared(data, rows, basis, basis.features, None)


def _sample(data: Dataset, count: int) -> Array | slice:
    return slice(None) if count <= _SAMPLE else np.sort(data.random(4).integers(count, size=_SAMPLE))


def _moments(values: Array, recipe: Recipe) -> tuple[Array, Array]:
    """Each row's mean, and its scale."""
    mean = values.mean(1)
    variance = np.array([row.var() for row in values])  # By row, so that no copy of the whole block is made.
    constant = variance <= np.maximum((1e-14 * mean) ** 2, 1e-280)
    return mean, np.ones(len(values)) if recipe.scale == "none" else np.where(constant, 1, variance) ** -0.5


def _with_medians(steps: Steps, values: Array) -> Steps:
    fill = np.zeros(len(values))
    for j in steps.gaps:
        fill[j] = 0 if np.isnan(values[j]).all() else np.nanmedian(values[j])
    return steps._replace(fill=fill)


def _with_loadings(steps: Steps, values: Array) -> Steps:
    """Alternate between finding the principal axes and filling the gaps from them. scikit-learn has no such imputer."""
    absent = np.isnan(values)
    counts = np.maximum((~absent).sum(1), 1)
    mean = np.nansum(values, 1) / counts
    spread = np.sqrt(np.nansum((values - mean[:, None]) ** 2, 1) / counts)
    spread[spread < 1e-140] = 1
    holed = ((values - mean[:, None]) / spread[:, None])[:, :: 1 + values.shape[1] // 4000]
    filled = np.nan_to_num(holed)
    for _ in range(30):
        variances, axes = (part[..., ::-1] for part in np.linalg.eigh(filled @ filled.T / filled.shape[1]))
        rank = min(int(np.searchsorted(variances.cumsum(), 0.9 * variances.sum())) + 1, len(values) - 1, _MAX_RANK)
        noise = max(variances[rank:].mean(), 1e-6)
        loadings = axes[:, : max(rank, 1)] * np.sqrt(np.maximum(variances[: max(rank, 1)] / noise - 1, 0))
        before = filled
        filled = completed(holed, loadings)
        if ((filled - before) ** 2).sum() < 1e-4 * np.isnan(holed).sum():
            break
    return steps._replace(fill=mean, spread=spread, loadings=np.ascontiguousarray(loadings))
