"""Keeping one event for each entity in a while."""

from collections import OrderedDict
from typing import Any, NamedTuple, Self

import numpy as np

from ...events.kernels.bitmaps import contains, remove, rows_of
from ..menu.schema import OncePer, Path
from .stage import Entries, Forecast, Input, Selection, Settlement, Stage

_UPPER_BOUND = "a sample cannot show how often a key repeats, so once_per is left out: this is an upper bound"


class LastTimes(NamedTuple):
    #: When each key last got through, oldest first. States share it, and only `settle` and its undo change it.
    table: OrderedDict[int, float]
    #: What has been set since by one request, which may yet fail.
    pending: dict[int, float] | None = None


class Cooldown(Stage):
    name = "once_per"
    cost = 400
    timed = True

    def __init__(self, name: str, once_per: OncePer) -> None:
        self.key = f"{name}/{once_per.key}"
        self._once_per = once_per
        self._within = once_per.seconds

    @classmethod
    def of(cls, name: str, path: Path, meaning: str) -> Self | None:
        return cls(name, path.once_per) if path.once_per else None

    @classmethod
    def inputs(cls, path: Path) -> dict[str, Input]:
        return {"key": Input(path.once_per.key, "word")} if path.once_per else {}

    def describe(self) -> str:
        return f"once per {self._once_per.key} in {self._once_per.within}"

    def apply(self, selection: Selection, state: LastTimes | None) -> LastTimes:
        """An event within its key's cooldown has no chance. Any other that has won so far starts the cooldown anew."""
        table = state.table if state else OrderedDict()
        pending = (state and state.pending) or {}
        rows = rows_of(selection.open)
        arriving = contains(selection.won, rows)
        keys = selection.inputs["key"][rows].view(np.uint64)
        cooling = []
        for key, time, arrives in zip(keys.tolist(), selection.times.at(rows).tolist(), arriving.tolist(), strict=True):
            last = pending.get(key, table.get(key))
            cooling.append(last is not None and abs(time - last) < self._within)
            if arrives and not cooling[-1]:
                pending[key] = time
        blocked = np.array(cooling, bool)
        selection.suppressed += int(np.count_nonzero(blocked & arriving))
        remove(selection.open, rows[blocked])
        remove(selection.won, rows[blocked])
        return LastTimes(table, pending)

    def predict(self, forecast: Forecast) -> dict[str, Any]:
        return {"note": _UPPER_BOUND}

    def settle(self, state: LastTimes) -> Settlement:
        table, pending = state.table, state.pending or {}
        replaced = {key: table.get(key) for key in pending}
        now = 0.0
        for key, now in pending.items():
            table[key] = now
            table.move_to_end(key)
        forgotten = [table.popitem(last=False) for _ in range(len(table) - self._once_per.capacity)]

        def undo() -> None:
            for key, time in reversed(forgotten):
                table[key] = time
                table.move_to_end(key, last=False)
            for key, earlier in replaced.items():
                if earlier is None:
                    del table[key]
                else:
                    table[key] = earlier

        entries: Entries = pending | {key: None for key, _ in forgotten}
        evicted = sum(abs(now - time) < self._within for _, time in forgotten)
        return Settlement(LastTimes(table), entries, undo, evicted)

    def restore(self, entries: Entries) -> LastTimes:
        return LastTimes(OrderedDict(sorted(entries.items(), key=lambda entry: entry[1])))
