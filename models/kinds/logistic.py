"""Logistic regression, scored in one pass over the Arrow buffers."""

import math
from typing import Any

import numpy as np

from ...events.arrow.column_pointers import CODE, DATA, FLOAT32, FLOAT64, OFFSET, VALID, load_floats
from ...events.kernels.jit import Array, address_of, kernel, peek, poke, spliced
from ...events.kernels.simd import LANES, multiply_add
from ..features import Features
from ..scorer import Band
from .blockwise import floats
from .screen import can_screen, screen_for, survivors

#: Events a pass; their sums stay in cache.
_BLOCK = 8192
#: A logit this large comes from a broken value, such as 1e300 or the largest float32, and not from an event.
_ABSURD = 1e30


class Logistic:
    kind, fields = "logistic", ()

    def __init__(self, features: Features, weights: Array, intercepts: Array, squash: bool = True) -> None:
        """`weights` apply to the scaled features; two classes have one row. Without `squash` it gives the logit."""
        self._features, self.weights, self.intercepts, self._squash = features, weights, intercepts, squash
        self._unscaled = np.ascontiguousarray(weights * features.scale)
        self._prepared: dict[Band, tuple[Array, Array, Array, Array, float, float, Array]] = {}

    @classmethod
    def restore(cls, features: Features, classes: int, arrays: dict[str, Array]) -> "Logistic":
        outputs = 1 if classes == 2 else classes
        weights = floats(arrays, "weights", outputs, len(features.names))
        return cls(features, weights, floats(arrays, "intercepts", outputs))

    def arrays(self) -> dict[str, Array]:
        return {"weights": self.weights, "intercepts": self.intercepts}

    def summed(self, terms: int) -> tuple[Array, "Logistic"]:
        """The weights of the first terms, and the scorer for blocks in which their sums have taken their place."""
        weights = np.hstack([np.eye(len(self.weights)), self._unscaled[:, terms:]])
        scorer = Logistic(Features.about_zero([""] * weights.shape[1]), weights, self.intercepts, self._squash)
        return self._unscaled[:, :terms].copy(), scorer

    def prepare(self, band: Band) -> float:
        low, high = _logit_band(band)
        features, screen = self._features, np.empty(0, np.float32)
        if len(self.weights) == 1 and (low > -math.inf or high < math.inf) and not features.residue.any():
            screen = screen_for(self._unscaled[0], self.intercepts[0], features.centre, low, high)
        self._prepared[band] = features.centre, features.residue, self._unscaled, self.intercepts, low, high, screen
        return 0.12 * self.weights.size + 2.0 * len(self.weights)

    def explain(self, centred: Array) -> dict[str, Any]:
        terms = self._unscaled * centred
        best = int((terms.sum(1) + self.intercepts).argmax())
        contributions = dict(zip(self._features.names, terms[best].tolist(), strict=True))
        return {"intercept": float(self.intercepts[best]), "contributions": contributions}

    def score_into(self, pointers: Array, rows: Array, start: int, band: Band, out: Array) -> None:
        scratch = np.empty((len(self.weights) + 3, min(len(out), _BLOCK) + LANES))
        _score(pointers, rows, start, *self._prepared[band], self._squash, scratch, out)


def _logit_band(band: Band) -> tuple[float, float]:
    """Logits beyond these give scores outside the band by far more than any rounding."""

    def logit(p: float) -> float:
        return -math.inf if p <= 0 else math.inf if p >= 1 else math.log(p) - math.log1p(-p)

    return logit(min(band.low, 1) * (1 - 1e-9) - 1e-300), logit(max(band.high, 0) * (1 + 1e-9) + 1e-300)


@spliced
def _add_four(dtype: type, pointers: Array, start: int, centre: Array, weights: Array, sums: Array) -> None:
    a, b, c, d = pointers[0, DATA], pointers[1, DATA], pointers[2, DATA], pointers[3, DATA]
    ia, ib, ic, id_ = (
        pointers[0, OFFSET] + start,
        pointers[1, OFFSET] + start,
        pointers[2, OFFSET] + start,
        pointers[3, OFFSET] + start,
    )
    ca, cb, cc, cd = centre[0], centre[1], centre[2], centre[3]
    wa, wb, wc, wd = weights[0], weights[1], weights[2], weights[3]
    for i in range(len(sums)):
        total = multiply_add(peek(dtype, a, ia + i) - ca, wa, sums[i])
        total = multiply_add(peek(dtype, b, ib + i) - cb, wb, total)
        total = multiply_add(peek(dtype, c, ic + i) - cc, wc, total)
        sums[i] = multiply_add(peek(dtype, d, id_ + i) - cd, wd, total)


@spliced
def _four_alike(pointers: Array, residue: Array, j: int) -> bool:
    if j + 4 > len(pointers) or pointers[j, CODE] > FLOAT64:
        return False
    alike = True
    for other in range(j, j + 4):
        alike &= pointers[other, CODE] == pointers[j, CODE] and pointers[other, VALID] == 0 and residue[other] == 0
    return alike


@spliced
def _logits(
    pointers: Array,
    rows: Array,
    start: int,
    count: int,
    centre: Array,
    residue: Array,
    weights: Array,
    intercepts: Array,
    scratch: Array,
) -> None:
    # Both ways of adding a feature do the same operations in the same order, so a score does not depend on which ran.
    outputs, j = len(weights), 0
    column = scratch[outputs][:count]
    for c in range(outputs):
        scratch[c][:count] = intercepts[c]
    while j < len(pointers):
        if len(rows) == 0 and _four_alike(pointers, residue, j):
            for c in range(outputs):
                if pointers[j, CODE] == FLOAT32:
                    _add_four(np.float32, pointers[j:], start, centre[j:], weights[c][j:], scratch[c][:count])
                else:
                    _add_four(np.float64, pointers[j:], start, centre[j:], weights[c][j:], scratch[c][:count])
            j += 4
            continue
        load_floats(pointers[j], rows, start, centre[j], residue[j], column)
        for c in range(outputs):
            sums, weight = scratch[c], weights[c, j]
            for i in range(count):
                sums[i] = multiply_add(column[i], weight, sums[i])
        j += 1


@kernel
def _score(
    pointers: Array,
    rows: Array,
    start: int,
    centre: Array,
    residue: Array,
    weights: Array,
    intercepts: Array,
    low: float,
    high: float,
    screen: Array,
    squash: bool,
    scratch: Array,
    out: Array,
) -> None:
    screening = len(rows) == 0 and len(out) >= 64 and can_screen(pointers, screen)
    sums, open_rows = scratch[-2].view(np.float32), scratch[-1].view(np.int64)
    for first in range(0, len(out), _BLOCK):
        block = out[first : first + _BLOCK]
        listed, at, count = rows, start + first, len(block)
        if screening:
            count = survivors(pointers, at, count, screen, sums, sums[len(block) :], open_rows)
            listed, at = open_rows[:count], 0
            screening = 4 * count < len(block)  # Else too many survive for it to pay.
            for i in range(len(block)):
                poke(np.float64, address_of(block), i, -np.inf if high == np.inf else np.inf)
        if count:
            _logits(pointers, listed, at, count, centre, residue, weights, intercepts, scratch)
        if len(weights) > 1:
            _softmax(scratch, block)
            continue
        for i in range(0 if squash else count):
            z = peek(np.float64, address_of(scratch), i)
            poke(np.float64, address_of(block), i, z if abs(z) < _ABSURD else np.nan)
        for i in range(count if squash else 0):
            z, row = scratch[0, i], listed[i] - start - first if len(listed) > len(rows) else i
            if not abs(z) < _ABSURD:
                block[row, 0] = np.nan
            else:
                block[row, 0] = -np.inf if z < low else np.inf if z > high else 1 / (1 + math.exp(-z))


@spliced
def _softmax(logits: Array, out: Array) -> None:
    for i in range(len(out)):
        top, total = -np.inf, 0.0
        for c in range(out.shape[1]):
            top = max(top, logits[c, i])
        for c in range(out.shape[1]):
            out[i, c] = math.exp(logits[c, i] - top) if abs(logits[c, i]) < _ABSURD else np.nan
            total += out[i, c]
        for c in range(out.shape[1]):
            out[i, c] /= total
