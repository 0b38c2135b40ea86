"""One request's events on their way through a trigger and into the store: all of them, or none."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from ..events.batch import Batch
from ..events.formats import Format
from ..events.jit import Array
from ..events.output import encode
from ..events.threads import pool
from ..filters.outcome import Outcome
from ..filters.state import START, Clock, State
from ..filters.trigger import Judged, Result, Trigger
from .engine import Engine, Station
from .entries import entry_of
from .errors import Unavailable
from .store.chunks import Chunk, chunks_of
from .store.ledger import Ledger

T = TypeVar("T")

#: Work of up to this many nanoseconds runs on the event loop; handing it to a thread would cost more than it frees.
INLINE = 2_000_000
_ANY_TIME = Clock(0)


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

    async def admit(
        self, form: Format | None, input_rate: float | None
    ) -> tuple[Array, bytes | None, asyncio.Future[None] | None]:
        """Decide, and hand the result to the store. After this no batch is needed.

        Returns the counts, the kept events if a form is given, and what to wait for before answering.
        """
        ledger, heavy = self._station.ledger, self._spent > 2 * INLINE or form is not None
        if not self.trigger.program.stateful:
            concluded = (
                await run(lambda: self._conclude(START, _ANY_TIME, form), True)
                if heavy
                else self._conclude(START, _ANY_TIME, form)
            )
            outcomes, chunks, _, table = concluded
            entry = entry_of(ledger, self.trigger, outcomes, chunks)
            return entry.counts, table, self._journal.add(entry)
        async with self._station.turn:
            before, epoch, clock = ledger.state, ledger.epoch, Clock(time.time(), input_rate)
            outcomes, chunks, state, table = await run(lambda: self._conclude(before, clock, form), heavy)
            advance(ledger, epoch, self.trigger, outcomes, state)
            entry = entry_of(ledger, self.trigger, outcomes, chunks)
            return entry.counts, table, self._journal.add(entry)

    def _conclude(
        self, state: State, clock: Clock, form: Format | None
    ) -> tuple[list[Outcome], list[Chunk], State, bytes | None]:
        # The answer is encoded before the commit, so that a format which cannot hold it stores nothing.
        legend = self.trigger.program.legend
        outcomes, state = self.trigger.admit(self._judged, state, clock)
        return (
            outcomes,
            chunks_of(outcomes, legend),
            state,
            encode(Result(legend, outcomes).kept, form) if form else None,
        )


def advance(ledger: Ledger, epoch: int, trigger: Trigger, outcomes: list[Outcome], state: State) -> None:
    """Make a state the trigger's own, unless a failed commit has taken back the one it came from."""
    if ledger.epoch != epoch:
        raise Unavailable("an earlier request could not be stored, so neither was this; retry it")
    ledger.advance(*trigger.settle(outcomes, state), trigger.thresholds_in(state))
