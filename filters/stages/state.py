"""What a trigger remembers between batches, and the time that it is told."""

import json
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pydantic_core

from ..menu.schema import Rate
from .budget import Budget, Peers
from .cooldown import Cooldown


class Clock(NamedTuple):
    """When events arrive, for a menu that has no `time`: now, or evenly at a stated rate a second."""

    now: float
    input_rate: float | None = None
    #: This batch's share of those still to come at `now`. Budgets spread the time since the last arrival over them.
    share: float = 1.0
    #: In a cluster: gives the peers of a budget from its key, its rate and the time on its clock.
    peers: Callable[[str, Rate, float], Peers] | None = None


class State(NamedTuple):
    #: How many events have been admitted.
    position: int = 0
    #: The stream's own time, which runs with the wall clock or the input rate, and the wall clock at its last step.
    time: float | None = None
    arrival: float = 0.0
    #: The `sieve_seq` of the last error event that was replayed.
    replayed: int = 0
    #: By `Rule.budget_key` and `Rule.cooldown_key`.
    budgets: Mapping[str, Budget] = {}
    cooldowns: Mapping[str, Cooldown] = {}

    def start(self, clock: Clock) -> float:
        """The stream's time before more events.

        At a stated rate it begins at 0, so that the time of day decides nothing. Peers need a clock that they share.
        """
        if self.time is not None:
            return self.time
        return 0.0 if clock.input_rate and not clock.peers else clock.now

    def after(self, count: int, clock: Clock) -> "State":
        """The state with so many more events gone by."""
        start, arrival = self.start(clock), clock.now if self.time is None else self.arrival
        step = count / clock.input_rate if clock.input_rate else max(clock.now - arrival, 0)
        return State(self.position + count, start + step, clock.now, self.replayed, self.budgets, self.cooldowns)

    def dump(self) -> str:
        """JSON of all but the cooldowns, which are stored key by key."""
        budgets = {
            key: [budget.ranks.tolist(), budget.masses.tolist(), *budget[2:]] for key, budget in self.budgets.items()
        }
        return pydantic_core.to_json([*self[:4], budgets]).decode()

    @classmethod
    def load(cls, text: str, cooldowns: Mapping[str, Cooldown]) -> "State":
        position, time, arrival, replayed, stored = json.loads(text)
        budgets = {
            key: Budget(np.array(ranks), np.array(masses), *rest) for key, (ranks, masses, *rest) in stored.items()
        }
        return cls(position, time, arrival, replayed, budgets, cooldowns)


START = State()
#: For each cooldown, the times that changed; None for a key, or a whole cooldown, that is forgotten.
Changes = dict[str, dict[int, float | None] | None]
