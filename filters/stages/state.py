"""What a trigger remembers between batches."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pydantic_core

from .clock import Clock
from .stage import Entries, Stage

#: The states of so many stages that no menu uses any more are kept, for a rollback.
_MOST_IDLE = 64

#: By a stage's key: the JSON of its entries that changed, with None for an entry, or a whole state, that is gone.
Changes = dict[str, dict[int, str | None] | None]


class _Saved:
    """The entries of a state from a store, until a menu has a stage that can read them."""

    def __init__(self) -> None:
        self.entries: Entries = {}
        self.restored: Any = None


class State(NamedTuple):
    #: How many events have been admitted.
    position: int = 0
    #: The stream's own time, which runs with the wall clock or the input rate.
    time: float | None = None
    #: The wall clock at its last step.
    arrival: float = 0.0
    #: The `sieve_seq` of the last error event that was replayed.
    replayed: int = 0
    #: By `Stage.key`.
    stages: Mapping[str, Any] = {}

    def of(self, stage: Stage) -> Any:
        """A stage's own state; None if it has none yet."""
        own = self.stages.get(stage.key)  # type: ignore[arg-type]
        if not isinstance(own, _Saved):
            return own
        if own.restored is None:
            own.restored = stage.restore(own.entries)
        return own.restored

    def start(self, clock: Clock) -> float:
        """The stream's time before more events.

        At a stated rate it begins at 0, so that the time of day decides nothing. Peers need a clock that they share.
        """
        if self.time is not None:
            return self.time
        return 0.0 if clock.input_rate and not clock.peers else clock.now

    def time_at(self, clock: Clock) -> float:
        """The stream's time when more events arrive, if it runs with the wall clock."""
        return self.start(clock) + (0 if self.time is None else max(clock.now - self.arrival, 0))

    def after(self, count: int, clock: Clock) -> "State":
        """The state with so many more events gone by."""
        time = self.start(clock) + count / clock.input_rate if clock.input_rate else self.time_at(clock)
        return State(self.position + count, time, clock.now, self.replayed, self.stages)

    def dump(self) -> str:
        """JSON of all but the stages, which are stored entry by entry."""
        return pydantic_core.to_json(self[:4]).decode()

    @classmethod
    def load(cls, text: str, entries: Iterable[tuple[str, int, str | bytes]]) -> "State":
        """The inverse of `dump`, with each stage's key, and the key and JSON of each of its entries."""
        stages: dict[str, _Saved] = {}
        for name, key, value in entries:
            if name not in stages:
                stages[name] = _Saved()
            stages[name].entries[key] = pydantic_core.from_json(value)
        position, time, arrival, replayed = json.loads(text)
        return cls(position, time, arrival, replayed, stages)


START = State()


class Keeper:
    """Holds a trigger's state, and what has changed since its store last had it.

    A store calls `unsaved` for a commit, and then `confirm` or `roll_back`. The state may advance in between.
    """

    def __init__(self, state: State = START) -> None:
        self.state = state
        #: Counts the roll-backs, after which a state that was derived from an earlier one is void.
        self.epoch = 0
        self._stored = self._saving = state
        self._changes: dict[str, Entries | None] = {}
        #: What takes back the changes that are being saved, and those since.
        self._saving_undos: list[Callable[[], None]] = []
        self._undos: list[Callable[[], None]] = []

    def advance(self, state: State, changes: Mapping[str, Entries], undos: list[Callable[[], None]]) -> None:
        self.state = state
        self._undos += undos
        for key, entries in changes.items():
            if (earlier := self._changes.get(key)) is None:
                self._changes[key] = entries
            else:
                earlier.update(entries)

    def prune(self, wanted: Collection[str]) -> None:
        """Forget the oldest states that are not wanted, if there are many."""
        idle = [key for key in self.state.stages if key not in wanted][:-_MOST_IDLE]
        if idle:
            self.state = self.state._replace(stages={k: v for k, v in self.state.stages.items() if k not in idle})
            self._changes.update(dict.fromkeys(idle))

    def unsaved(self) -> tuple[State, Changes] | None:
        """The state and its changes since the last call; None if it is the same."""
        if self.state is self._saving:
            return None
        changes = {key: None if entries is None else _encoded(entries) for key, entries in self._changes.items()}
        self._saving = self.state
        self._saving_undos += self._undos
        self._changes, self._undos = {}, []
        return self.state, changes

    def confirm(self) -> None:
        self._stored = self._saving
        self._saving_undos = []

    def roll_back(self) -> None:
        for undo in reversed(self._saving_undos + self._undos):
            undo()
        self.state = self._saving = self._stored
        self._changes, self._undos, self._saving_undos = {}, [], []
        self.epoch += 1


class MemoryKeeper(Keeper):
    """For a trigger that has no store."""

    def advance(self, state: State, changes: Mapping[str, Entries], undos: list[Callable[[], None]]) -> None:
        self.state = state


def _encoded(entries: Entries) -> dict[int, str | None]:
    return {
        key: None if value is None else pydantic_core.to_json(value, fallback=np.ndarray.tolist).decode()
        for key, value in entries.items()
    }
