"""The stages of a path after its condition: rank, once_per, prescale and max_rate."""

from collections import OrderedDict
from typing import TYPE_CHECKING

import numpy as np
import xxhash

from ..events.expressions.values import TRUE
from ..events.kernels.jit import Array, inline, kernel
from .menu.ids import GOLDEN, mix
from .menu.schema import Path, Rate
from .stages.budget import Budget, steer
from .stages.cooldown import Cooldown
from .stages.state import Clock, State

if TYPE_CHECKING:
    from .menu.plan import Candidates


@inline
def draw(keys: Array, position: int, row: int, salt: np.uint64) -> np.uint64:
    """An event's random number. `position` is that of its batch in the stream, or negative if it has an id."""
    key = keys[row] if len(keys) else np.uint64(0)
    return mix(salt + (key + np.uint64(position + row if position >= 0 else 0)) * GOLDEN)


@kernel
def _draws(keys: Array, position: int, rows: Array, salt: np.uint64, out: Array) -> None:
    for i, row in enumerate(rows):
        out[i] = draw(keys, position, row, salt)


class Rule:
    def __init__(self, name: str, path: Path, seed: int, meaning: str) -> None:
        """`meaning` changes whenever the ranks that the path sees would, and its thresholds then start afresh."""
        self.name, self.path = name, path
        self.salt = xxhash.xxh3_64_intdigest(f"{seed}/{name}".encode())
        self.keep = Rate.of(path.keep) if path.keep else None
        self.cap = Rate.of(path.max_rate) if path.max_rate else None
        rates = [rate.per_unit for rate in (self.keep, self.cap) if rate and not rate.is_share]
        self.budget_hz = min(rates, default=None)
        self.draws = bool(path.prescale > 1 or self.keep or self.cap)
        self.remembers = bool(self.keep or self.cap or path.once_per)
        self.timed = bool((self.keep and not self.keep.is_share) or self.cap or path.once_per)
        #: Whether `factors` decides for it, and not the kernel that plain paths share.
        self.staged = self.remembers or path.shadow
        self.budget_key = f"{name}/{path.keep}/{xxhash.xxh3_64_hexdigest(meaning.encode())}"
        self.cap_key = f"{name}/{path.max_rate}"
        self.cooldown_key = f"{name}/{path.once_per.key if path.once_per else ''}"

    def factors(
        self, number: int, candidates: "Candidates", state: State, clock: Clock, out: Array
    ) -> tuple[State, int]:
        """Set each event's 1 / chance in `out`, negated if it lost its draw. Returns the state and those suppressed."""
        plan, frame, truth, keys = candidates[:4]
        (rows,) = (truth[number] == TRUE).nonzero()
        if not len(rows):
            return state, 0
        start, position = state.start(clock), -1 if plan.ids else state.position
        if not self.timed:
            times = np.zeros(len(rows))
        elif plan.time:
            times = plan.seconds(frame, rows)
            start = float(times[0])
        elif clock.input_rate:
            times = start + (rows + 1) / clock.input_rate
        else:
            times = np.full(len(rows), state.after(0, clock).time)

        def drawn(stage: int) -> Array:
            numbers = np.empty(len(rows), np.uint64)
            _draws(keys, position, rows, np.uint64(self.salt ^ stage), numbers)
            return numbers

        def steered(key: str, rate: Rate, ranks: Array, masses: Array | None) -> Array:
            nonlocal state
            peers = clock.peers(key, rate, float(times[-1])) if clock.peers and not rate.is_share else None
            budget = state.budgets.get(key) or Budget.new(rate, start, peers)
            chances, budget = steer(
                budget, rate, times - (1 - clock.share) * (times - budget.latest), ranks, masses, peers
            )
            state = state._replace(budgets={**state.budgets, key: budget})
            return chances

        chances, won, suppressed = np.ones(len(rows)), np.ones(len(rows), bool), 0
        if self.keep:
            chances = steered(self.budget_key, self.keep, plan.ranks[number].evaluate(frame, rows).data, None)
            rows, times, chances = (array[chances > 0] for array in (rows, times, chances))
            won = (drawn(1) >> 11) < chances * 2.0**53
        if self.path.once_per and len(rows):
            cooldown = state.cooldowns.get(self.cooldown_key) or Cooldown(OrderedDict())
            entities = plan.entities[number].evaluate(frame, rows).data
            blocked, cooldown = cooldown.screen(entities, times, won, self.path.once_per.seconds)
            state, suppressed = (
                state._replace(cooldowns={**state.cooldowns, self.cooldown_key: cooldown}),
                (blocked & won).sum(),
            )
            rows, times, chances, won = (array[~blocked] for array in (rows, times, chances, won))
        won &= drawn(0) <= (2**64 - 1) // self.path.prescale
        if self.cap and len(rows):  # It goes by the expected number that reach it, so that no chance depends on a draw.
            capped = np.maximum(
                steered(self.cap_key, self.cap, np.zeros(len(rows)), chances / self.path.prescale), 1e-15
            )
            won, chances = won & ((drawn(2) >> 11) < capped * 2.0**53), chances * capped
        out[rows] = np.where(won, self.path.prescale, -self.path.prescale) / chances
        return state, int(suppressed)
