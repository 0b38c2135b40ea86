"""What the kinds share that work on a whole block of scaled events at a time."""

from typing import Any

import numpy as np

from ...events.kernels.jit import Array
from ..algebra import ABSURD, block_size
from ..features import Features
from ..scorer import Band


def floats(arrays: dict[str, Array], name: str, *shape: int | None) -> Array:
    """An array from a model file. None in the shape stands for any size but 0."""
    array = np.array(arrays[name], float, order="C")
    if (
        array.ndim != len(shape)
        or not array.size
        or any(n not in (None, m) for n, m in zip(shape, array.shape, strict=True))
    ):
        raise ValueError(f"its {name} do not match its features")
    return array


class Blockwise:
    def __init__(self, features: Features, mean: Array, work: int) -> None:
        """`mean` is that of the centred training events, and `work` the multiplications that an event takes."""
        self._features, self.mean, self._work = features, mean, work
        self._block = block_size(2 * len(mean))

    def prepare(self, band: Band) -> float:
        return 10 + len(self.mean) + 0.05 * self._work

    @np.errstate(all="ignore")
    def score_into(self, pointers: Array, rows: Array, start: int, band: Band, out: Array) -> None:
        for first in range(0, len(out), self._block):
            part = out[first : first + self._block]
            self._measure(self._features.centred(pointers, rows, start + first, len(part), self.mean), part.T)
        if not out[:, 0].max() < ABSURD:
            out[~(out[:, 0] < ABSURD)] = np.nan

    def explain(self, centred: Array) -> dict[str, Any]:
        parts = self._contributions((centred - self.mean) * self._features.scale)
        return {"contributions": dict(zip(self._features.names, parts.tolist(), strict=True))}

    def _measure(self, events: Array, out: Array) -> None:
        """Fill a row of `out` for each field. It may overwrite the events."""
        raise NotImplementedError

    def _contributions(self, event: Array) -> Array:
        """Each feature's part in how unusual an event is."""
        raise NotImplementedError
