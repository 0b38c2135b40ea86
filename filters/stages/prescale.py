"""Keeping one event in N."""

from typing import Any, Self

import numpy as np

from ...events.kernels.bitmaps import without_lowest
from ...events.kernels.jit import Array, kernel
from ...events.kernels.simd import count_bits, lowest_bit
from ..menu.schema import Path
from .draws import draw
from .stage import Forecast, Selection, Stage

#: With more events than this in a word, it is quicker to draw for all 64 at once.
_DENSE = 16


class Prescale(Stage):
    name = "prescale"
    draws = True

    def __init__(self, prescale: int) -> None:
        self._prescale = prescale

    @classmethod
    def of(cls, name: str, path: Path, meaning: str) -> Self | None:
        return cls(path.prescale) if path.prescale > 1 else None

    def describe(self) -> str:
        return f"prescale {self._prescale}"

    def apply(self, selection: Selection, state: None) -> None:
        selection.prescale = self._prescale
        thin(selection.won, self._prescale, *selection.draws)

    def predict(self, forecast: Forecast) -> dict[str, Any]:
        forecast.chances[:] /= self._prescale
        return {}


@kernel
def thin(won: Array, prescale: int, keys: Array, position: int, salt: int) -> None:
    """Remove from a bitmap the events that lose their draw."""
    limit = ~np.uint64(0) // np.uint64(prescale)
    for word in range(len(won)):
        left = won[word]
        lucky = 0
        if count_bits(left) > _DENSE:
            for place in range(64):
                lucky |= int(draw(keys, position, salt, 64 * word + place) <= limit) << place
        else:
            while left:
                place = lowest_bit(left)
                lucky |= int(draw(keys, position, salt, 64 * word + place) <= limit) << place
                left = without_lowest(left)
        won[word] &= lucky
