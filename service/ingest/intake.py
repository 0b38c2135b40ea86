"""One request's events on their way through a trigger and into the store: all of them, or none."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from ...events.arrow.batch import Batch
from ...events.formats.output import encode
from ...events.formats.registry import Format
from ...events.kernels.threads import pool
from ...filters.outcome import Outcome
from ...filters.result import Result
from ...filters.stages.state import START, Clock, State
from ...filters.trigger import Judged, Trigger
from ..engine import Engine, Station
from ..errors import Unavailable
from ..store.chunks import Chunk, chunks_of
from ..store.journal import Entry
from ..store.ledger import Ledger
from ..store.writer import storable
from .entries import entry_of

T = TypeVar("T")
#: The outcomes of some batches, the chunks that store them, and the state that they leave.
Concluded = tuple[list[Outcome], list[Chunk], State]
#: The outcomes, the entry that the journal must get in this turn of the loop, and the kept events if they are wanted.
Admitted = tuple[list[Outcome], Entry, bytes | None]

#: Work of up to this many nanoseconds runs on the event loop; handing it to a thread would cost more than it frees.
INLINE = 2_000_000
_ANY_TIME = Clock(0)


async def run(work: Callable[[], T], heavy: bool) -> T:
    return await asyncio.get_running_loop().run_in_executor(pool(), work) if heavy else work()


class Call(NamedTuple):
    """What is known of a request before its body."""

    engine: Engine
    station: Station
    trigger: Trigger
    input_rate: float | None
    #: By `perf_counter_ns`.
    began: int


class Intake:
    """`form` is that of the answer: JSON for the counts, any other for the kept events. A `keyed` answer is stored."""

    __slots__ = ("_call", "_deferred", "_form", "_judged", "_keyed", "_spent", "_trigger")

    def __init__(self, call: Call, form: Format, keyed: bool = False) -> None:
        self._call, self._trigger, self._form, self._keyed, self._spent = call, call.trigger, form, keyed, 0.0
        self._judged: list[Judged] = []
        self._deferred: list[Batch] = []

    def offer(self, batch: Batch) -> bool:
        """Evaluate a batch now, if that is cheap. Returns whether no batch offered so far is still needed."""
        cost = self._trigger.cost(batch)
        if self._deferred or cost > INLINE:
            self._deferred.append(batch)
            return False
        self._spent += cost
        self._judged += self._trigger.evaluate([batch])
        return not self._trigger.program.stateful

    async def finish(self, rest: Iterable[Batch] | None, small: bool, received: int) -> Admitted:
        """Judge what is left; after this no batch is needed. `small` says that decoding `rest` is cheap."""
        engine, station, trigger, input_rate, _ = self._call
        if rest is not None and small:
            for batch in rest:
                self.offer(batch)
            rest = None
        if rest is not None or self._deferred:
            async with engine.gate.passage():  # Up to the end, so that judged requests cannot pile up.
                self._judged += await run(lambda: trigger.evaluate([*self._deferred, *(rest or ())]), True)
                self._deferred, self._spent = [], math.inf
                return await self.finish(None, True, received)
        if not trigger.program.stateful:
            return await self._admit(START, _ANY_TIME, None, received)
        async with station.turn:
            ledger = station.ledger
            return await self._admit(ledger.state, Clock(time.time(), input_rate), ledger.epoch, received)

    async def _admit(self, state: State, clock: Clock, epoch: int | None, received: int) -> Admitted:
        heavy, call = self._spent > 2 * INLINE or self._form is not Format.JSON, self._call
        concluded, table = await run(lambda: self._conclude(state, clock), heavy)
        return concluded[0], enter(call.station.ledger, call.trigger, concluded, epoch, call.began, received), table

    def _conclude(self, state: State, clock: Clock) -> tuple[Concluded, bytes | None]:
        # The answer is encoded before the commit, so that a format which cannot hold it stores nothing.
        legend = self._trigger.program.legend
        outcomes, state = self._trigger.admit(self._judged, state, clock)
        table = None if self._form is Format.JSON else encode(Result(legend, outcomes).kept, self._form)
        return (outcomes, chunks_of(outcomes, legend), state), storable(table) if table and self._keyed else table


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
