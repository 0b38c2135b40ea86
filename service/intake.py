"""One request's events on their way through a trigger and into the store: all of them, or none."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from ..events.batch import Batch
from ..events.formats import Format
from ..events.output import encode
from ..events.threads import pool
from ..filters.outcome import Outcome
from ..filters.state import START, Clock, State
from ..filters.trigger import Judged, Result, Trigger
from .engine import Engine, Station
from .entries import entry_of, summary
from .errors import Unavailable
from .store.chunks import Chunk, chunks_of
from .store.journal import Entry
from .store.keys import Key, key_row
from .store.ledger import Ledger
from .store.writer import storable

T = TypeVar("T")
#: The outcomes of some batches, the chunks that store them, and the state that they leave.
Concluded = tuple[list[Outcome], list[Chunk], State]
#: The body of an answer, and what to wait for before giving it.
Pending = tuple[bytes, asyncio.Future[None] | None]

#: Work of up to this many nanoseconds runs on the event loop; handing it to a thread would cost more than it frees.
INLINE = 2_000_000
_ANY_TIME = Clock(0)


async def run(work: Callable[[], T], heavy: bool) -> T:
    return await asyncio.get_running_loop().run_in_executor(pool(), work) if heavy else work()


class Intake:
    """`form` is that of the answer: JSON for the counts, any other for the kept events."""

    __slots__ = ("_began", "_deferred", "_engine", "_form", "_judged", "_spent", "_station", "trigger")

    def __init__(self, engine: Engine, station: Station, form: Format) -> None:
        self._engine, self._station, self._form, self.trigger = engine, station, form, station.active()
        self._judged: list[Judged] = []
        self._deferred: list[Batch] = []
        self._spent, self._began = 0.0, time.perf_counter_ns()

    def offer(self, batch: Batch) -> bool:
        """Evaluate a batch now, if that is cheap. Returns whether no batch offered so far is still needed."""
        cost = self.trigger.cost(batch)
        if self._deferred or cost > INLINE:
            self._deferred.append(batch)
            return False
        self._spent += cost
        self._judged += self.trigger.evaluate([batch])
        return not self.trigger.program.stateful

    async def finish(
        self,
        rest: Iterable[Batch] | None,
        small: bool,
        received: int,
        input_rate: float | None,
        keyed: tuple[Key, bytes] | None,
    ) -> Pending:
        """Judge what is left, and hand the result to the store. After this no batch is needed.

        `small` says that decoding `rest` is cheap. `keyed` is an idempotency key and the body's fingerprint.
        """
        if rest is not None and small:
            for batch in rest:
                self.offer(batch)
            rest = None
        if rest is not None or self._deferred:
            async with self._engine.gate.passage():  # Up to the end, so that judged requests cannot pile up.
                self._judged += await run(lambda: self.trigger.evaluate([*self._deferred, *(rest or ())]), True)
                self._deferred, self._spent = [], math.inf
                return await self.finish(None, True, received, input_rate, keyed)
        if not self.trigger.program.stateful:
            return await self._admit(START, _ANY_TIME, received, keyed)
        async with self._station.turn:
            return await self._admit(self._station.ledger.state, Clock(time.time(), input_rate), received, keyed)

    async def _admit(self, state: State, clock: Clock, received: int, keyed: tuple[Key, bytes] | None) -> Pending:
        ledger = self._station.ledger
        epoch = ledger.epoch if self.trigger.program.stateful else None
        if self._spent > 2 * INLINE or self._form is not Format.JSON:
            concluded, table = await run(lambda: self._conclude(state, clock, keyed is not None), True)
        else:
            concluded, table = self._conclude(state, clock, False)
        entry = enter(ledger, self.trigger, concluded, epoch, self._began, received)
        answer = summary(self.trigger.program.legend, entry.counts) if table is None else table
        return answer, self._engine.journal.add(entry, [key_row(*keyed, self._form, answer)] if keyed else None)

    def _conclude(self, state: State, clock: Clock, keyed: bool) -> tuple[Concluded, bytes | None]:
        # The answer is encoded before the commit, so that a format which cannot hold it stores nothing.
        legend = self.trigger.program.legend
        outcomes, state = self.trigger.admit(self._judged, state, clock)
        table = None if self._form is Format.JSON else encode(Result(legend, outcomes).kept, self._form)
        return (outcomes, chunks_of(outcomes, legend), state), storable(table) if table and keyed else table


def enter(
    ledger: Ledger, trigger: Trigger, concluded: Concluded, epoch: int | None, began: int = 0, received: int = 0
) -> Entry:
    """The entry for the journal, which must get it in this turn of the loop.

    With the `epoch` of the state that it came from, the new state becomes the trigger's own, unless a failed commit has
    taken the old one back.
    """
    outcomes, chunks, state = concluded
    if epoch is not None:
        if ledger.epoch != epoch:
            raise Unavailable("an earlier request could not be stored, so neither was this; retry it")
        ledger.advance(*trigger.settle(outcomes, state), trigger.thresholds_in(state))
    return entry_of(ledger, trigger, outcomes, chunks, began, received)
