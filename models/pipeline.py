"""A scorer with what comes before it, on pointers: the part of a model that knows nothing of tables."""

from typing import Any

import numpy as np

from ..events.arrow.column_pointers import EVERY_ROW
from ..events.kernels.jit import Array
from .algebra import block_size
from .basis import Basis
from .features import Features, pointers_over
from .kinds.linear import Linear
from .kinds.logistic import Logistic
from .scorer import Band, Scorer


class Pipeline:
    def __init__(self, features: Features, basis: Basis | None, scorer: Scorer) -> None:
        """Without a basis, the scorer reads `features` itself, straight from the pointers."""
        self.features, self.basis, self.scorer = features, basis, scorer
        self._weights, self._inner = None, scorer
        if basis and basis.polynomial.size > basis.numbers and isinstance(scorer, Logistic | Linear):
            self._weights, self._inner = scorer.summed(basis.polynomial.size)
        # A search needs many events at once far more than it needs them in cache.
        searches = scorer.kind.startswith("knn")
        self._block = block_size(1 if basis is None or searches else 2 * basis.numbers + basis.flags)

    def arrays(self) -> dict[str, Array]:
        own = {"centre": self.features.centre, "residue": self.features.residue, "scale": self.features.scale}
        return own | (self.basis.arrays() if self.basis else {}) | self.scorer.arrays()

    def prepare(self, band: Band) -> float:
        return self._inner.prepare(band) + (self.basis.cost if self.basis else 0)

    def score_into(self, pointers: Array, rows: Array, start: int, band: Band, out: Array) -> None:
        """As `Scorer.score_into`."""
        if self.basis is None:
            return self.scorer.score_into(pointers, rows, start, band, out)
        for first in range(0, len(out), self._block):
            part = out[first : first + self._block]
            block = self.basis.apply(self.features.centred(pointers, rows, start + first, len(part)), self._weights)
            self._inner.score_into(pointers_over(block), EVERY_ROW, 0, band, part)

    def values(self, pointers: Array, rows: Array, count: int) -> Array:
        """A block of the centred inputs, with NaN for each gap."""
        block = self.features.centred(pointers, rows, 0, count)
        return self.basis.mark(block) if self.basis else block

    def explain(self, values: Array) -> dict[str, Any]:
        return self.scorer.explain((self.basis.apply(values) if self.basis else values)[:, 0])

    @np.errstate(over="ignore")
    def sizes(self, values: Array) -> Array:
        """How far out each input is, with NaN for a gap that it cannot fill."""
        sizes: Array = np.abs(values * self.features.scale[:, None])
        if self.basis:
            filled = self.basis.steps.gaps.astype(int)
            sizes[filled] = np.fmax(sizes[filled], 0)
        return sizes
