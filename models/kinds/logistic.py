"""Logistic regression, scored in one pass over the Arrow buffers."""

import math
from typing import Any, Self

import numpy as np

from ...events.arrow.column_pointers import CODE, DATA, FLOAT32, FLOAT64, OFFSET, VALID, load_floats
from ...events.kernels.jit import Array, address_of, inline, kernel, peek, poke, spliced, wrapping
from ...events.kernels.simd import LANES, multiply_add
from ..features import Features
from ..scorer import Band
from .kind import DEGREE, SCALE, C, Kind, TrainingSet, floats
from .screen import can_screen, screen_for, survivors

#: The events of one pass, whose sums stay in cache.
_BLOCK = 8192
#: A logit this large comes from a broken value, such as 1e300 or the largest float32, and not from an event.
_ABSURD = 1e30
#: Newton's method converges tightly in a few steps, while the Hessian of so many weights is small enough to factor.
_NEWTON = 2000
#: The logit of a class that a fold lacks.
_NEVER = -50.0
#: Adding this rounds a float to a whole number n, and leaves n plus the bias of an exponent in its lowest bits.
_ROUNDER = 1.5 * 2.0**52 + 1023
#: The logarithm of 2 in two parts. The first is short, so its product with an exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10


class Logistic(Kind):
    kind = "logistic"
    task = "classification"
    options = (SCALE, DEGREE, C._replace(grid=(0.001, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0)))
    iterative = True
    advice = "scale=standard or a smaller C"

    def __init__(self, features: Features, weights: Array, intercepts: Array, squash: bool = True) -> None:
        """`weights` apply to the scaled features; two classes have one row. Without `squash` it gives the logit."""
        self.features, self.weights, self.intercepts, self._squash = features, weights, intercepts, squash
        self._unscaled = np.ascontiguousarray(weights * features.scale)
        self._prepared: dict[Band, tuple[Array, Array, Array, Array, Array, float]] = {}

    @classmethod
    def fit(cls, events: TrainingSet, options: dict[str, Any]) -> tuple[Self, bool]:
        from sklearn.linear_model import LogisticRegression

        points, mean = events.scaled()
        shift = mean * events.features.scale
        present = np.flatnonzero(np.bincount(events.labels))
        outputs = len(present) if len(present) > 2 else 1
        estimator = LogisticRegression(
            C=options["C"],
            solver="newton-cholesky" if outputs * len(mean) <= _NEWTON else "lbfgs",
            tol=1e-5 if events.rough else 1e-8,
            max_iter=100 if events.rough else 1000,
            warm_start=events.start is not None and len(present) == events.classes,
        )
        if estimator.warm_start:
            estimator.coef_ = events.start.weights
            estimator.intercept_ = events.start.intercepts + events.start.weights @ shift
        estimator.fit(points, events.labels, events.sample_weight)
        found = np.column_stack([estimator.coef_, estimator.intercept_ - estimator.coef_ @ shift])
        if events.classes > max(len(present), 2):
            padded = np.zeros((events.classes, found.shape[1]))
            padded[:, -1] = _NEVER
            padded[present] = found if outputs > 1 else np.vstack([np.zeros_like(found), found])
            found = padded
        converged = bool(estimator.n_iter_.max() < estimator.max_iter)
        return cls(events.features, found[:, :-1].copy(), found[:, -1].copy()), converged

    @classmethod
    def example(cls, features: Features) -> Self:
        return cls(features, np.ones((1, 1)), np.zeros(1))

    @classmethod
    def restore(cls, features: Features, classes: int, arrays: dict[str, Array]) -> Self:
        outputs = 1 if classes == 2 else classes
        weights = floats(arrays, "weights", outputs, len(features.names))
        return cls(features, weights, floats(arrays, "intercepts", outputs))

    def arrays(self) -> dict[str, Array]:
        return {"weights": self.weights, "intercepts": self.intercepts}

    def summed(self, terms: int) -> tuple[Array, "Logistic"]:
        weights = np.hstack([np.eye(len(self.weights)), self._unscaled[:, terms:]])
        scorer = Logistic(Features.about_zero([""] * weights.shape[1]), weights, self.intercepts, self._squash)
        return self._unscaled[:, :terms].copy(), scorer

    def prepare(self, band: Band) -> float:
        low, high = _logit_band(band)
        centre, residue = self.features.centre, self.features.residue
        screen = np.empty(0, np.float32)
        if len(self.weights) == 1 and (low > -math.inf or high < math.inf) and not residue.any():
            screen = screen_for(self._unscaled[0], self.intercepts[0], centre, low, high)
        mark = -math.inf if high == math.inf else math.inf
        self._prepared[band] = centre, residue, self._unscaled, self.intercepts, screen, mark
        return 0.12 * self.weights.size + 2.0 * len(self.weights)

    def explain(self, centred: Array) -> dict[str, Any]:
        terms = self._unscaled * centred
        best = int((terms.sum(1) + self.intercepts).argmax())
        contributions = dict(zip(self.features.names, terms[best].tolist(), strict=True))
        return {"intercept": float(self.intercepts[best]), "contributions": contributions}

    def score_into(self, pointers: Array, rows: Array, start: int, band: Band, out: Array) -> None:
        scratch = np.empty((len(self.weights) + 3, min(len(out), _BLOCK) + LANES))
        _score(pointers, rows, start, self._prepared[band], self._squash, scratch, out)


def _logit_band(band: Band) -> tuple[float, float]:
    """Logits beyond these give scores outside the band by far more than any rounding."""

    def logit(p: float) -> float:
        return -math.inf if p <= 0 else math.inf if p >= 1 else math.log(p) - math.log1p(-p)

    return logit(min(band.low, 1) * (1 - 1e-9) - 1e-300), logit(max(band.high, 0) * (1 + 1e-9) + 1e-300)


@inline
def _sigmoid(z: float) -> Any:
    """1 / (1 + exp(-z)) to within 4 ulp, or 0 below 1e-308. It has no branch, so a loop of it is vectorised."""
    # exp(-z) = 2**n * exp(r) with |r| <= log(2) / 2, where exp(r) is (even + odd) / (even - odd) to within 2e-19.
    z = max(min(z, 40.0), -710.0)
    rounded = multiply_add(z, -1 / math.log(2), _ROUNDER)
    n = rounded - _ROUNDER
    r = multiply_add(n, -_LN2_LOW, multiply_add(n, -_LN2_HIGH, -z))
    square = r * r
    even = multiply_add(multiply_add(multiply_add(square, 1 / 665280, 1 / 792), square, 5 / 44), square, 1.0)
    odd = multiply_add(multiply_add(square, 1 / 15840, 1 / 66), square, 1 / 2) * r
    power = np.int64(wrapping(np.float64(rounded).view(np.int64), 1 << 52, 0)).view(np.float64)
    return (even - odd) / multiply_add(even + odd, power, even - odd)


@inline
def _first(values: Array, count: int) -> tuple[Any, ...]:
    """The first 4 or 8 values, as a tuple of 8. Unlike an array's elements, a tuple's stay in registers."""
    at = count - 4
    return values[0], values[1], values[2], values[3], values[at], values[at + 1], values[at + 2], values[at + 3]


@spliced
def _add_columns(dtype: type, count: int, pointers: Array, start: int, centre: Array, row: Array, sums: Array) -> None:
    """Add the first `count` columns, weighted by `row`. `count` is a constant, so the inner loop is unrolled."""
    data, offsets = _first(pointers[:, DATA], count), _first(pointers[:, OFFSET], count)
    centres, weights = _first(centre, count), _first(row, count)
    for i in range(len(sums)):
        total = sums[i]
        for j in range(count):
            total = multiply_add(peek(dtype, data[j], offsets[j] + start + i) - centres[j], weights[j], total)
        sums[i] = total


@spliced
def _plain_columns(pointers: Array, residue: Array) -> int:
    """How many of the first 8 columns, in a row, hold floats of one type without nulls."""
    count = 0
    code = pointers[0, CODE]
    while count < min(len(pointers), 8) and code <= FLOAT64:
        if pointers[count, CODE] != code or pointers[count, VALID] or residue[count]:
            break
        count += 1
    return count


@spliced
def _logits(pointers: Array, rows: Array, start: int, count: int, model: tuple[Any, ...], scratch: Array) -> None:
    # Every way of adding a feature does the same operations in the same order, so a score does not depend on which ran.
    centre, residue, weights, intercepts, _, _ = model
    column = scratch[len(weights)][:count]
    for c in range(len(weights)):
        scratch[c][:count] = intercepts[c]
    j = 0
    while j < len(pointers):
        width = 0 if len(rows) else _plain_columns(pointers[j:], residue[j:]) & -4
        if not width:
            load_floats(pointers[j], rows, start, centre[j], residue[j], column)
        for c in range(len(weights)):
            sums = scratch[c][:count]
            if not width:
                weight = weights[c, j]
                for i in range(count):
                    sums[i] = multiply_add(column[i], weight, sums[i])
            elif pointers[j, CODE] == FLOAT32 and width == 8:
                _add_columns(np.float32, 8, pointers[j:], start, centre[j:], weights[c][j:], sums)
            elif pointers[j, CODE] == FLOAT32:
                _add_columns(np.float32, 4, pointers[j:], start, centre[j:], weights[c][j:], sums)
            elif width == 8:
                _add_columns(np.float64, 8, pointers[j:], start, centre[j:], weights[c][j:], sums)
            else:
                _add_columns(np.float64, 4, pointers[j:], start, centre[j:], weights[c][j:], sums)
        j += max(width, 1)


@kernel
def _score(
    pointers: Array, rows: Array, start: int, model: tuple[Any, ...], squash: bool, scratch: Array, out: Array
) -> None:
    """`model` ends with the float32 screen, and the mark for the events that it rules out."""
    _, _, weights, _, screen, mark = model
    screening = len(rows) == 0 and len(out) >= 64 and can_screen(pointers, screen)
    sums, undecided = scratch[-2].view(np.float32), scratch[-1].view(np.int64)
    logits, scores = scratch[0], scratch[1]
    for first in range(0, len(out), _BLOCK):
        block = out[first : first + _BLOCK]
        listed = rows
        at = start + first
        count = len(block)
        if screening:
            count = survivors(pointers, at, count, screen, sums, sums[len(block) :], undecided)
            listed = undecided[:count]
            at = 0
        if count:
            _logits(pointers, listed, at, count, model, scratch)
        if len(weights) > 1:
            _softmax(scratch, block)
            continue
        target = address_of(scores) if screening else address_of(block)
        if squash:
            for i in range(count):
                score = _sigmoid(logits[i])
                poke(np.float64, target, i, score if abs(logits[i]) < _ABSURD else np.nan)
        else:
            for i in range(count):
                poke(np.float64, target, i, logits[i] if abs(logits[i]) < _ABSURD else np.nan)
        if screening:
            for i in range(len(block)):
                poke(np.float64, address_of(block), i, mark)
            for i in range(count):
                block[listed[i] - start - first, 0] = scores[i]
            screening = 4 * count < len(block)  # Otherwise too many survive for it to pay.


@spliced
def _softmax(logits: Array, out: Array) -> None:
    for i in range(len(out)):
        top = -np.inf
        for c in range(out.shape[1]):
            top = max(top, logits[c, i])
        total = 0.0
        for c in range(out.shape[1]):
            out[i, c] = math.exp(logits[c, i] - top) if abs(logits[c, i]) < _ABSURD else np.nan
            total += out[i, c]
        for c in range(out.shape[1]):
            out[i, c] /= total
