"""The steps between a model's inputs and its scorer: imputation, ranks, products, flags and projection."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..events.kernels.jit import Array, kernel
from .algebra import Matrix
from .features import Features
from .inputs import Reads
from .polynomial import MAX_DEGREE, MAX_TERMS, Polynomial, terms

KNOTS = 256
_NONE, _NO_ROWS, _ONE = np.empty(0), np.empty((0, 0)), np.array(1)


class Steps(NamedTuple):
    """In the order they are taken. A step whose array is empty is left out."""

    #: For each value that stands for a gap, that value in each centred number.
    sentinels: Array = _NO_ROWS
    #: The numbers that had gaps in training. Each is filled, and gets an indicator.
    gaps: Array = _NONE
    #: What fills a gap; with `loadings`, the mean, and `spread` the deviation, that they are measured by.
    fill: Array = _NONE
    spread: Array = _NONE
    loadings: Array = _NO_ROWS
    #: Each number's quantiles, which it is replaced by its place among.
    knots: Array = _NO_ROWS
    mean: Array = _NONE
    spread_inverse: Array = _NONE
    degree: Array = _ONE
    #: Principal axes to project everything onto.
    axes: Array = _NO_ROWS


class Basis:
    """Makes a block of: the scaled numbers, their products, a flag for each gap, and one for each category's value."""

    def __init__(self, reads: Reads, steps: Steps) -> None:
        self.steps, self._reads = steps, reads
        self.numbers = len(reads.names) - len(reads.categories)
        self._gaps = steps.gaps.astype(np.int64)
        self.polynomial = Polynomial(self.numbers, int(steps.degree))
        self._levels = [np.arange(len(levels))[:, None] for levels in reads.categories.values()]
        #: The flags, and all the rows of a block before any projection.
        self.flags = len(self._gaps) + sum(map(len, self._levels))
        self.width = self.polynomial.size + self.flags
        self._axes = Matrix(steps.axes) if steps.axes.size else None

    @classmethod
    def restore(cls, reads: Reads, arrays: dict[str, Array]) -> "Basis":
        steps = Steps(*(np.array(arrays[f"basis_{name}"], float, order="C") for name in Steps._fields))
        count = len(reads.names) - len(reads.categories)
        if steps.degree.shape or not 1 <= steps.degree <= MAX_DEGREE or terms(count, int(steps.degree)) > MAX_TERMS:
            raise ValueError("its degree is too high")
        basis = cls(reads, steps)
        imputes = steps.gaps.size > 0
        sound = (
            steps.mean.shape == steps.spread_inverse.shape == (count,),
            steps.sentinels.ndim == steps.loadings.ndim == steps.axes.ndim == 2,
            not steps.sentinels.size or steps.sentinels.shape[1] == count,
            steps.gaps.ndim == 1 and np.isin(steps.gaps, np.arange(count)).all(),
            steps.fill.shape == (count if imputes else 0,),
            not steps.loadings.size or (len(steps.loadings),) == steps.spread.shape == (count,),
            steps.knots.shape in ((0, 0), (count, KNOTS)),
            not steps.axes.size or (steps.axes.shape[1] == basis.width and steps.degree == 1),
        )
        if not all(sound):
            raise ValueError("its basis does not match its features")
        return basis

    def arrays(self) -> dict[str, Array]:
        return {f"basis_{name}": array for name, array in self.steps._asdict().items()}

    @cached_property
    def _ranks(self) -> Array:
        """The rank of a value equal to each knot: the middle of its ties, but at either end the end."""
        knots = self.steps.knots
        middles = [(row.searchsorted(row) + row.searchsorted(row, "right") - 1) / 2 for row in knots]
        return np.where(knots == knots[:, :1], 0, np.where(knots == knots[:, -1:], KNOTS - 1, middles))

    @cached_property
    def features(self) -> Features:
        """What a scorer finds in a block."""
        if self._axes:
            return Features.about_zero([f"component_{n + 1}" for n in range(len(self._axes.rows))])
        names = self._reads.names
        products = [" * ".join(names[j] for j in term) for term in self.polynomial.powers]
        gaps = [f"{names[j]} is missing" for j in self._gaps]
        levels = [f"{name} == {level!r}" for name, levels in self._reads.categories.items() for level in levels]
        return Features.about_zero(products + gaps + levels)

    @property
    def cost(self) -> float:
        """Roughly, in nanoseconds an event."""
        steps = self.steps
        return 0.1 * self.width + self.flags + 8 * len(steps.knots) + 0.05 * steps.axes.size + 10 * steps.loadings.size

    def mark(self, inputs: Array) -> Array:
        """Turn the sentinels in a block of centred inputs into NaN."""
        values = inputs[: self.numbers]
        for sentinel in self.steps.sentinels:
            np.copyto(values, np.nan, where=values == sentinel[:, None])
        return inputs

    def fill(self, values: Array) -> Array:
        """Fill the gaps in a block of numbers, and return where they were."""
        steps = self.steps
        holed = values[self._gaps]
        absent = np.isnan(holed)
        guesses = steps.fill[:, None]
        if steps.loadings.size and absent.any():
            spread = steps.spread[:, None]
            guesses = guesses + spread * completed(np.clip((values - guesses) / spread, -1e100, 1e100), steps.loadings)
        values[self._gaps] = np.where(absent, guesses[self._gaps], holed)
        return absent

    def rank(self, values: Array) -> None:
        """Replace a block of numbers by their places among the knots, from 0 to 1."""
        _rank(self.steps.knots, self._ranks, np.empty(values.shape[1], np.uint32), values)

    @np.errstate(all="ignore")
    def apply(self, inputs: Array, weights: Array | None = None) -> Array:
        """The block for a block of centred inputs, which it overwrites.

        With `weights`, the numbers and their products are replaced by one weighted sum for each row of weights.
        """
        steps = self.steps
        values = self.mark(inputs)[: self.numbers]
        at = self.polynomial.size if weights is None else len(weights)
        out = np.empty((at + self.flags, inputs.shape[1]))
        if len(self._gaps):
            out[at : at + len(self._gaps)] = self.fill(values)
            at += len(self._gaps)
        if steps.knots.size:
            self.rank(values)
        values -= steps.mean[:, None]
        np.multiply(values, steps.spread_inverse[:, None], out=out[: self.numbers] if weights is None else values)
        if weights is not None:
            out[: len(weights)] = self.polynomial.sums(weights, values)
        elif self.polynomial.size > self.numbers:
            self.polynomial.expand(out)
        for codes, levels in zip(inputs[self.numbers :], self._levels, strict=True):
            out[at : at + len(levels)] = codes == levels
            out[at] += 0 * codes  # A null that training never saw leaves the event unscored.
            at += len(levels)
        return self._axes.times(out) if self._axes else out


@kernel
def _rank(knots: Array, ranks: Array, places: Array, block: Array) -> None:
    for j in range(len(block)):
        values = block[j]
        edges = knots[j]
        step = KNOTS >> 1
        for i in range(len(values)):
            places[i] = 0
        while step:  # A step of every event's binary search at a time, so that no load waits for another.
            for i in range(len(values)):
                places[i] += step * (edges[np.uint32(places[i] + step)] <= values[i])
            step >>= 1
        absurd = 1e30 * max(edges[KNOTS - 1] - edges[0], 1.0)
        for i in range(len(values)):
            x = values[i]
            at = places[i]
            low, high = edges[at], edges[np.uint32(min(at + 1, KNOTS - 1))]
            rank = at + (x - low) / (high - low) if low < x < high else ranks[j, at]
            values[i] = rank * (1 / (KNOTS - 1)) if abs(x) < absurd else np.nan


def completed(values: Array, loadings: Array) -> Array:
    """A standardised block with each NaN replaced by its expected value, given the event's other values.

    Events are taken to be `loadings @ z` plus noise, with z and the noise standard normal up to one common factor.
    """
    absent = np.isnan(values)
    filled = np.where(absent, 0, values)
    holed = np.flatnonzero(absent.any(0))
    # The products of stacked matrices are made one by one, so an event's result does not depend on the others.
    step = 1 + (1 << 18) // loadings.size
    for start in range(0, len(holed), step):
        events = holed[start : start + step]
        seen = np.ascontiguousarray(loadings.T * ~absent.T[events, None])
        known = np.ascontiguousarray(filled.T[events, :, None])
        factors = np.linalg.solve(seen @ loadings + np.eye(loadings.shape[1]), seen @ known)
        filled[:, events] = np.where(absent[:, events], (loadings @ factors)[:, :, 0].T, filled[:, events])
    return filled
