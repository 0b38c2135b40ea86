"""Keeping the events of the highest rank, at a rate."""

import math
from typing import Any, Self

import numpy as np

from ...events.kernels.bitmaps import bits_between, without_lowest
from ...events.kernels.jit import Array, inline, kernel
from ...events.kernels.simd import LANES, below, load, lowest_bit, splat
from ..menu.schema import Path, Rate
from .clock import Peers
from .draws import wins
from .stage import Forecast, Input, Selection
from .steered import Steered
from .steering import Steering, chances_at, cut, tally

_UNIT_MASSES = np.empty(0)


class Budget(Steered):
    name = "rank"

    def __init__(self, name: str, path: Path, meaning: str) -> None:
        super().__init__(f"{name}/{path.keep}/{meaning}", Rate.of(str(path.keep)))
        self._path = path

    @classmethod
    def of(cls, name: str, path: Path, meaning: str) -> Self | None:
        return cls(name, path, meaning) if path.keep else None

    @classmethod
    def inputs(cls, path: Path) -> dict[str, Input]:
        return {} if path.rank is None else {"rank": Input(path.rank, "number")}

    def describe(self) -> str:
        return f"keep {self._path.keep} by {self._path.rank}"

    def step(
        self, selection: Selection, start: int, stop: int, state: Steering, now: float, peers: Peers | None
    ) -> Steering:
        ranks, chances = selection.inputs["rank"], selection.chances
        lowest, most = state.reach(self.rate, now)
        # Until they are set, the chances of these rows lend their room.
        top = chances[start : start + _negated_ranks(selection.open, ranks, start, stop, lowest, chances[start:])]
        if len(top) > most:
            top = top[top <= np.partition(top, most - 1)[most - 1]]
        top.sort()
        state = state.step(self.rate, now, -top, _UNIT_MASSES, peers)
        keys, position, salt = selection.draws
        bitmaps = selection.open, selection.won
        _select(*bitmaps, ranks, start, stop, state.threshold, state.tie, keys, position, salt ^ 1, chances)
        return state

    def predict(self, forecast: Forecast) -> dict[str, Any]:
        passed = forecast.chances > 0
        ranks, weights = forecast.inputs["rank"][passed], forecast.weights[passed]
        per_unit = self.rate.per_unit
        allowance = per_unit * weights.sum() if self.rate.is_share else forecast.allowance(per_unit)
        threshold, tie = cut(*tally(ranks, weights), float(allowance))
        forecast.chances[passed] = chances_at(ranks, threshold, tie)
        return {"threshold": threshold if math.isfinite(threshold) else None}

    def explain(self, state: Steering | None) -> dict[str, Any]:
        return {"threshold": state.threshold if state and math.isfinite(state.threshold) else None}


@inline
def _not_below(ranks: Array, word: int, bound: float) -> int:
    """A word of a bitmap. `ranks` is padded to whole words."""
    lower = 0
    for place in range(0, 64, LANES):
        lower |= below(load(ranks, 64 * word + place), splat(bound)) << place
    return ~lower


@kernel
def _negated_ranks(open_: Array, ranks: Array, start: int, stop: int, lowest: float, out: Array) -> int:
    """List those of the open events among some rows, down to the `lowest`. Returns how many."""
    listed = 0
    for word in range(start >> 6, (stop + 63) >> 6):
        left = open_[word] & bits_between(word, start, stop) & _not_below(ranks, word, lowest)
        while left:
            out[listed] = -ranks[64 * word + lowest_bit(left)]
            listed += 1
            left = without_lowest(left)
    return listed


@kernel
def _select(
    open_: Array,
    won: Array,
    ranks: Array,
    start: int,
    stop: int,
    threshold: float,
    tie: float,
    keys: Array,
    position: int,
    salt: int,
    chances: Array,
) -> None:
    for word in range(start >> 6, (stop + 63) >> 6):
        within = bits_between(word, start, stop)
        left = open_[word] & within & _not_below(ranks, word, threshold)
        eligible = lucky = 0
        while left:
            place = lowest_bit(left)
            left = without_lowest(left)
            row = 64 * word + place
            chances[row] = tie if ranks[row] == threshold else 1.0
            eligible |= int(chances[row] > 0) << place
            lucky |= int(wins(keys, position, salt, row, chances[row])) << place
        open_[word] &= eligible | ~within
        won[word] &= lucky | ~within
