"""The base of the unsupervised kinds that work on a whole block of scaled events at a time."""

from typing import Any

import numpy as np

from ...events.kernels.jit import Array
from ..algebra import ABSURD, block_size
from ..features import Features
from ..scorer import Band
from .kind import Kind


class Blockwise(Kind):
    task = "unsupervised"

    def __init__(self, features: Features, mean: Array, multiplications: int) -> None:
        """`mean` is that of the centred training events. `multiplications` are those of one event."""
        self._features, self.mean = features, mean
        self._cost = 10 + len(mean) + 0.05 * multiplications
        self._block = block_size(2 * len(mean))

    def prepare(self, band: Band) -> float:
        return self._cost

    @np.errstate(all="ignore")
    def score_into(self, pointers: Array, rows: Array, start: int, band: Band, out: Array) -> None:
        for events, part in self._features.blocks(pointers, rows, start, out, self._block, self.mean):
            self._score_block(events, part.T)
        if not out[:, 0].max() < ABSURD:
            out[~(out[:, 0] < ABSURD)] = np.nan

    def explain(self, centred: Array) -> dict[str, Any]:
        parts = self._contributions((centred - self.mean) * self._features.scale)
        return {"contributions": dict(zip(self._features.names, parts.tolist(), strict=True))}

    def _score_block(self, events: Array, out: Array) -> None:
        """Fill a row of `out` for each field. It may overwrite the events."""
        raise NotImplementedError

    def _contributions(self, event: Array) -> Any:
        """Each feature's part in how unusual an event is."""
        raise NotImplementedError
