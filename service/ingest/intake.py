"""One request's events on their way through a trigger and into the store: all of them, or none."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Generic, NamedTuple, TypeVar

from ...events.arrow.batch import Batch
from ...events.kernels.threads import pool
from ...filters.result import Result
from ...filters.runner import Run, Superseded
from ...filters.stages.clock import Clock
from ...filters.trigger import Trigger
from ..engine import Engine
from ..errors import Unavailable
from ..hosted import HostedTrigger
from ..store.chunks import KEPT, Chunk, chunks_of
from ..store.journal import Entry
from ..store.writer import Row

T = TypeVar("T")

#: Work of up to this many nanoseconds runs on the event loop; handing it to a thread would cost more than it frees.
INLINE = 2_000_000


async def on_thread(work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(pool(), work)


class Call(NamedTuple):
    """What is known of a request before its body."""

    engine: Engine
    hosted: HostedTrigger
    trigger: Trigger
    input_rate: float | None = None
    #: By `perf_counter_ns`; 0 if its time is not to be counted.
    began: int = 0


class Reply(NamedTuple, Generic[T]):
    answer: T
    #: Rows to commit with the events, such as idempotency keys. With None, counts alone are not waited for.
    rows: Sequence[Row] | None = None


class Intake(Generic[T]):
    """`reply` comes before the commit, so that a request which cannot be answered stores nothing."""

    __slots__ = ("_call", "_deferred", "_reply", "_run", "_spent")

    def __init__(
        self, call: Call, reply: Callable[[Result], Reply[T]], run: Run | None = None, slow: bool = False
    ) -> None:
        """A `slow` reply is made on a thread."""
        self._call = call
        self._reply = reply
        self._run = run or Run(call.trigger.runner)
        self._spent = math.inf if slow else 0.0
        self._deferred: list[Batch] = []

    def offer(self, batch: Batch) -> bool:
        """Evaluate a batch now, if that is cheap. Returns whether no batch offered so far is still needed."""
        cost = self._run.runner.cost(batch)
        if self._deferred or cost > INLINE or not self._run.evaluate_quickly(batch):
            self._deferred.append(batch)
            return False
        self._spent += cost
        return not self._run.stateful

    async def finish(
        self, rest: Iterable[Batch] | None, cheap: bool, size: int
    ) -> tuple[T, asyncio.Future[None] | None]:
        """Judge what is left of a body of some size; after this no batch is needed. `rest` may be `cheap` to decode.

        Returns the answer, and what to wait for before it is given.
        """
        if rest is not None and cheap:
            for batch in rest:
                self.offer(batch)
            rest = None
        if rest is None and not self._deferred:
            return await self._in_turn(size)
        async with self._call.engine.gate.passage():  # Up to the end, so that evaluated requests cannot pile up.
            await on_thread(lambda: self._run.evaluate([*self._deferred, *(rest or ())]))
            self._spent = math.inf
            return await self._in_turn(size)

    async def _in_turn(self, size: int) -> tuple[T, asyncio.Future[None] | None]:
        if not self._run.stateful:
            return await self._commit(size)
        async with self._call.hosted.turn:
            return await self._commit(size)

    async def _commit(self, size: int) -> tuple[T, asyncio.Future[None] | None]:
        engine, hosted, trigger, _, began = self._call
        result, chunks, reply = await on_thread(self._admit) if self._spent > 2 * INLINE else self._admit()
        # From here on nothing waits, so the journal gets the entries in the order of their states.
        try:
            self._run.settle()
        except Superseded as error:
            raise Unavailable(str(error)) from None
        if trigger.program.stateful_rules:
            hosted.ledger.note_thresholds(trigger.program.menu_hash, trigger.program.thresholds(self._run.state))
        counts = result.total
        counts.seen_bytes = size
        counts.kept_bytes = sum([chunk.events.nbytes for chunk in chunks if chunk.stream == KEPT])
        if began:
            counts.receive_ns = max(time.perf_counter_ns() - began - counts.evaluate_ns - counts.admit_ns, 0)
        return reply.answer, engine.journal.add(Entry(hosted.ledger, counts, chunks), reply.rows)

    def _admit(self) -> tuple[Result, list[Chunk], Reply[T]]:
        result = self._run.admit(self._call.hosted.ledger.keeper, Clock(time.time(), self._call.input_rate))
        return result, chunks_of(result), self._reply(result)
