"""What budgets and caps share: going through a batch in steps of time, with a threshold for each step."""

import math
from collections.abc import Sequence

import numpy as np

from ...events.kernels.bitmaps import count, rows_of, without_lowest
from ...events.kernels.jit import Array, kernel
from ...events.kernels.simd import count_bits, highest_bit, lowest_bit
from ..menu.schema import Rate
from .clock import Peers
from .stage import Entries, Selection, Settlement, Stage
from .steering import Steering, memory_of

#: A step lasts a quarter of the memory, but has no fewer events than this, and a batch no more steps.
_LEAST_STEP = _MOST_STEPS = 256
_NO_TIMES = np.empty(0)


class Steered(Stage):
    draws = True
    key: str

    def __init__(self, key: str, rate: Rate) -> None:
        self.key = key
        self.rate = rate
        self.timed = not rate.is_share
        self.budget_hz = rate.per_unit if self.timed else None

    def apply(self, selection: Selection, state: Steering | None) -> Steering | None:
        if not count(selection.open):
            return state
        times, clock = selection.times, selection.clock
        peers = None
        if clock.peers and self.timed:
            peers = clock.peers(self.key, self.rate, times.at(rows_of(selection.open)[-1:]).item())
        if state is None:
            own_times = self.timed and len(times.seconds)
            start = times.at(rows_of(selection.open)[:1]).item() if own_times else times.start
            state = Steering.new(self.rate, start, peers)
        state, steps = self._steps(selection, state, whole=peers is not None)
        first = 0
        for stop, now in steps:
            state = self.step(selection, first, int(stop), state, now, peers)
            first = int(stop)
        selection.weighted = True
        return state

    def step(
        self, selection: Selection, start: int, stop: int, state: Steering, now: float, peers: Peers | None
    ) -> Steering:
        """Decide the open events among some rows."""
        raise NotImplementedError

    def _steps(self, selection: Selection, state: Steering, whole: bool) -> tuple[Steering, Sequence[Sequence[float]]]:
        """The row before which each step ends, and its time.

        In a cluster a `whole` batch is one step, because partitions arrive in bursts.
        """
        seconds, _, origin, rate = selection.times
        memory = memory_of(self.rate)
        if self.timed and not len(seconds) and rate == math.inf:
            if origin < state.latest - memory:
                state = state._replace(latest=origin)
            now = state.latest + selection.clock.share * max(origin - state.latest, 0)
            return state, [(64 * len(selection.open), now)]
        events = count(selection.open)
        least = events if whole else max(_LEAST_STEP, events // _MOST_STEPS + 1)
        steps = np.empty((_MOST_STEPS + 1, 2))
        if not self.timed:
            seconds, origin, rate = _NO_TIMES, state.latest, 0.0
        size, earliest, latest = _find_steps(
            selection.open, seconds, origin, rate, state.latest, memory / 4, least, steps
        )
        if latest < state.latest - memory:  # Time has gone back, or one event's was far ahead.
            return self._steps(selection, state._replace(latest=earliest), whole)
        return state, steps[:size].tolist()

    def settle(self, state: Steering) -> Settlement:
        return Settlement(state, {0: state})

    def restore(self, entries: Entries) -> Steering:
        ranks, masses, *numbers = entries[0]
        return Steering(np.array(ranks, float), np.array(masses, float), *map(float, numbers))


@kernel
def _find_steps(
    open_: Array, seconds: Array, origin: float, rate: float, now: float, length: float, least: int, steps: Array
) -> tuple[int, float, float]:
    """Returns the number of steps, and the earliest and latest time. With a `rate` of 0, time counts open events."""
    earliest, latest = math.inf, -math.inf
    size = seen = 0
    mark = least
    period = 0.0
    for word in range(len(open_)):
        left = open_[word]
        # A time that goes by the row only rises, so between two marks the last event of a word stands for all.
        if left and seen and seen + count_bits(left) <= mark and not len(seconds):
            seen += count_bits(left) - 1
            left = 1 << highest_bit(left)
        while left:
            row = 64 * word + lowest_bit(left)
            left = without_lowest(left)
            time = seconds[row] if len(seconds) else origin + ((row + 1) / rate if rate else seen + 1)
            earliest = min(earliest, time)
            latest = max(latest, time)
            if seen == 0 or seen == mark:
                reached = np.floor(max(now, time) / length)
                if seen and reached > period:
                    steps[size, 0], steps[size, 1] = row, now
                    size += 1
                period = reached
                mark = seen + least
            now = max(now, time)
            seen += 1
    steps[size, 0], steps[size, 1] = 64 * len(open_), now
    return size + 1, earliest, latest
