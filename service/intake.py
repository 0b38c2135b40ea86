"""One request's events on their way through a trigger and into the store: all of them, or none."""

import asyncio
import math
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np

from ..events.batch import Batch
from ..events.formats import Format
from ..events.output import encode
from ..events.threads import pool
from ..filters.admit import START, State
from ..filters.counts import PER_PATH, TOTALS
from ..filters.trigger import Judged, Result
from .engine import Engine, Station
from .store.chunks import chunks_of
from .store.journal import Entry

T = TypeVar("T")

#: Work of up to this many nanoseconds runs on the event loop; handing it to a thread would cost more than it frees.
INLINE = 2_000_000


async def run(work: Callable[[], T], heavy: bool) -> T:
    return await asyncio.get_running_loop().run_in_executor(pool(), work) if heavy else work()


class Intake:
    __slots__ = ("_deferred", "_journal", "_judged", "_spent", "_station", "trigger")

    def __init__(self, engine: Engine, station: Station) -> None:
        self._journal, self._station, self.trigger = engine.journal, station, station.active()
        self._judged: list[Judged] = []
        self._deferred: list[Batch] = []
        self._spent = 0.0

    def offer(self, batch: Batch) -> bool:
        """Evaluate a batch now, if that is cheap. Returns whether no batch offered so far is still needed."""
        cost = self.trigger.cost(batch)
        if self._deferred or cost > INLINE:
            self._deferred.append(batch)
            return False
        self._spent += cost
        self._judged += self.trigger.evaluate([batch])
        return not self.trigger.program.stateful

    async def judge(self, rest: Iterable[Batch] | None, small: bool) -> None:
        """Evaluate what is left. `small` says that decoding `rest` is cheap."""
        if rest is not None and small:
            for batch in rest:
                self.offer(batch)
            rest = None
        if rest is not None or self._deferred:
            self._judged += await run(lambda: self.trigger.evaluate([*self._deferred, *(rest or ())]), True)
            self._spent = math.inf

    async def admit(self, form: Format | None) -> tuple[Entry, bytes | None, asyncio.Future[None] | None]:
        """Decide, and hand the result to the store. After this no batch is needed.

        Returns what will be stored, the kept events if a form is given, and what to wait for before answering.
        """
        station, heavy = self._station, self._spent > 2 * INLINE or form is not None
        if not self.trigger.program.stateful:
            entry, table = (
                await run(lambda: self._conclude(START, form), True) if heavy else self._conclude(START, form)
            )
            return entry, table, self._journal.add(entry)

        def give_back(committed: asyncio.Future[None]) -> None:
            if not committed.cancelled() and committed.exception():
                station.position -= entry.advance

        async with station.turn:
            entry, table = await run(lambda: self._conclude(State(station.position), form), heavy)
            station.position += entry.advance
            if committed := self._journal.add(entry):
                committed.add_done_callback(give_back)
        return entry, table, committed

    def _conclude(self, state: State, form: Format | None) -> tuple[Entry, bytes | None]:
        # The answer is encoded before the commit, so that a format which cannot hold it stores nothing.
        legend = self.trigger.program.legend
        outcomes, after = self.trigger.admit(self._judged, state)
        counts = None
        for outcome in outcomes:
            if outcome.counts is not None:
                counts = outcome.counts if counts is None else counts + outcome.counts
        if counts is None:
            counts = np.zeros(TOTALS + PER_PATH * len(legend.paths), np.int64)
        entry = Entry(
            self._station.ledger, legend.paths, counts, after.position - state.position, chunks_of(outcomes, legend)
        )
        return entry, encode(Result(legend, outcomes).kept, form) if form else None
