"""Thinning a path at random while it runs too fast. It is a budget in which every rank is equal."""

from typing import Any, Self

import numpy as np

from ...events.kernels.bitmaps import bits_between, without_lowest
from ...events.kernels.jit import Array, kernel
from ...events.kernels.simd import lowest_bit
from ..menu.schema import Path, Rate
from .clock import Peers
from .draws import wins
from .stage import Forecast, Selection
from .steered import Steered
from .steering import Steering

#: Every event keeps some chance, so that weights stay finite.
_LEAST_CHANCE = 1e-15
_ONE_RANK = np.zeros(1)


class Cap(Steered):
    name = "max_rate"

    def __init__(self, name: str, max_rate: str) -> None:
        super().__init__(f"{name}/{max_rate}", Rate.of(max_rate))
        self._text = max_rate

    @classmethod
    def of(cls, name: str, path: Path, meaning: str) -> Self | None:
        return cls(name, path.max_rate) if path.max_rate else None

    def describe(self) -> str:
        return f"at most {self._text}"

    def step(
        self, selection: Selection, start: int, stop: int, state: Steering, now: float, peers: Peers | None
    ) -> Steering:
        # It goes by the expected number of events that reach it, so that no chance depends on a draw.
        expected = _total_chance(selection.open, start, stop, selection.weighted, selection.chances)
        state = state.step(self.rate, now, _ONE_RANK, np.array([expected / selection.prescale]), peers)
        chance = max(state.tie, _LEAST_CHANCE)
        keys, position, salt = selection.draws
        _thin(selection.open, selection.won, start, stop, chance, keys, position, salt ^ 2, selection.chances)
        return state

    def predict(self, forecast: Forecast) -> dict[str, Any]:
        expected = forecast.chances @ forecast.weights
        if expected > 0:
            forecast.chances[:] *= min(1, forecast.allowance(self.rate.per_unit) / expected)
        return {}


@kernel
def _total_chance(open_: Array, start: int, stop: int, weighted: bool, chances: Array) -> float:
    """The sum over the open events among some rows. Unless they are `weighted`, it sets each chance to 1."""
    total = 0.0
    for word in range(start >> 6, (stop + 63) >> 6):
        left = open_[word] & bits_between(word, start, stop)
        while left:
            row = 64 * word + lowest_bit(left)
            left = without_lowest(left)
            if not weighted:
                chances[row] = 1
            total += chances[row]
    return total


@kernel
def _thin(
    open_: Array,
    won: Array,
    start: int,
    stop: int,
    chance: float,
    keys: Array,
    position: int,
    salt: int,
    chances: Array,
) -> None:
    for word in range(start >> 6, (stop + 63) >> 6):
        left = open_[word] & bits_between(word, start, stop)
        while left:
            place = lowest_bit(left)
            left = without_lowest(left)
            chances[64 * word + place] *= chance
            if not wins(keys, position, salt, 64 * word + place, chance):
                won[word] &= ~(1 << place)
