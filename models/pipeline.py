"""A scorer and the steps before it. It reads column pointers, and knows nothing of tables."""

from typing import Any

import numpy as np

from ..events.arrow.column_pointers import EVERY_ROW
from ..events.kernels.jit import Array
from .algebra import block_size
from .basis import Basis
from .features import Features, pointers_over
from .scorer import Band, Scorer


class Pipeline:
    def __init__(self, features: Features, basis: Basis | None, scorer: Scorer) -> None:
        """Without a basis, the scorer reads `features` itself, straight from the pointers."""
        self.features, self.basis, self.scorer = features, basis, scorer
        summed = scorer.summed(basis.polynomial.size) if basis and basis.polynomial.size > basis.numbers else None
        self._weights = summed[0] if summed else None
        self._inner = summed[1] if summed else scorer
        # A search for neighbours needs many events at once far more than it needs them in cache.
        self._block = block_size(1 if basis is None or scorer.uses_neighbours else 2 * basis.numbers + basis.flags)

    def arrays(self) -> dict[str, Array]:
        own = {"centre": self.features.centre, "residue": self.features.residue, "scale": self.features.scale}
        return own | (self.basis.arrays() if self.basis else {}) | self.scorer.arrays()

    def prepare(self, band: Band) -> float:
        return self._inner.prepare(band) + (self.basis.cost if self.basis else 0)

    def score_into(self, pointers: Array, rows: Array, start: int, band: Band, out: Array) -> None:
        """As `Scorer.score_into`."""
        if self.basis is None:
            return self.scorer.score_into(pointers, rows, start, band, out)
        for inputs, part in self.features.blocks(pointers, rows, start, out, self._block):
            block = self.basis.apply(inputs, self._weights)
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
