"""Commit: events, counts and state of a group of requests, in one transaction.

One group is with the writer at a time, and the requests that arrive meanwhile form the next.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from ...filters.accounting.counts import Counts
from ..errors import Unavailable
from .chunks import Chunk, stream_base
from .database import LOG_BYTES
from .ledger import Ledger
from .writer import Row, Writer, inserts, resolve

#: The longest that counts wait for the commit of some events, in seconds.
_COUNTS_DELAY = 0.25
#: After a failure, a trial write is made this often, in seconds, and of at least so many bytes.
_PROBE_DELAY = 1
_PROBE_BYTES = 1 << 20


class Entry(NamedTuple):
    """What one request adds."""

    ledger: Ledger
    counts: Counts
    chunks: list[Chunk]


#: An entry, the rows that go with it, and what its request waits for.
_Waiting = tuple[Entry, Sequence[Row], asyncio.Future[None]]


class _Draft(NamedTuple):
    """What a group adds to a ledger if it commits: counts, and the last `sieve_seq` of each stream."""

    added: list[Counts]
    seqs: list[int]


class Journal:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._loop = asyncio.get_running_loop()
        self._waiting: list[_Waiting] = []
        #: Ledgers that are ahead of the database.
        self._ahead: set[Ledger] = set()
        self._layouts: set[bytes] = set()
        self._busy = False
        self._timer: asyncio.TimerHandle | None = None
        #: Why a commit failed, until one with as many bytes of events succeeds. A full disk may take smaller ones.
        self.fault: Unavailable | None = None
        self._refused_bytes = 0
        self._probing: asyncio.Task[None] | None = None

    def add(self, entry: Entry, rows: Sequence[Row] | None = None) -> asyncio.Future[None] | None:
        """Commit an entry, together with `rows` of other tables, such as its idempotency key.

        Returns what to wait for before answering: nothing if `rows` is None, the entry has only counts and the store
        is sound.
        """
        if rows is None and not (entry.chunks or self.fault):
            entry.ledger.totals = entry.ledger.totals.plus(entry.counts)
            self._remember(entry.ledger)
            return None
        committed = self._loop.create_future()
        self._waiting.append((entry, rows or (), committed))
        if not self._busy:
            self._busy = True
            self._loop.call_soon(self._commit)  # After the other requests of this turn of the loop.
        return committed

    async def drain(self) -> None:
        """Write out whatever is pending."""
        for _ in range(2):  # The first round may only see the commit under way to its end.
            self._flush()
            while self._busy:
                await asyncio.sleep(0.005)
        for pending in (self._timer, self._probing):
            if pending:
                pending.cancel()

    def _remember(self, ledger: Ledger) -> None:
        self._ahead.add(ledger)
        self._timer = self._timer or self._loop.call_later(_COUNTS_DELAY, self._on_timer)

    def _on_timer(self) -> None:
        self._timer = None
        self._flush()
        for ledger in list(self._ahead):
            self._remember(ledger)

    def _flush(self) -> None:
        if self._ahead and not self._busy:
            self._busy = True
            self._commit()

    def _commit(self) -> None:
        group = self._waiting
        self._waiting = []
        now = time.time()
        ledgers = self._ahead.union(entry.ledger for entry, _, _ in group)
        drafts = {ledger: _Draft([], ledger.seqs.copy()) for ledger in ledgers}
        self._ahead.clear()
        tables: defaultdict[str, list[Sequence[Any]]] = defaultdict(list)
        for entry, own_rows, _ in group:
            for table, values in own_rows:
                tables[table].append(values)
            draft = drafts[entry.ledger]
            draft.added.append(entry.counts)
            for stream, rows, layout, events in entry.chunks:
                draft.seqs[stream] += rows
                key = stream_base(entry.ledger.number, stream) + draft.seqs[stream]
                tables["chunks"].append((key, rows, int(now * 1e6), layout[0], events))
                if layout[0] not in self._layouts:
                    self._layouts.add(layout[0])
                    tables["layouts"].append(layout)
        statements = [statement for table, added in tables.items() for statement in inserts(table, added)]
        for ledger, draft in drafts.items():
            statements += ledger.record(draft.added, now)
        self._writer.submit(statements, partial(self._done, group, drafts, now))

    def _done(
        self, group: list[_Waiting], drafts: dict[Ledger, _Draft], began: float, error: Unavailable | None
    ) -> None:
        if error or self.fault:
            self._note_fault(error, sum(len(chunk.events) for entry, _, _ in group for chunk in entry.chunks))
        if error:
            group += self._waiting  # They were admitted on a state that is now void.
            self._waiting = []
            self._layouts.clear()
            for ledger in {*drafts, *self._ahead, *(entry.ledger for entry, _, _ in group)}:
                ledger.roll_back()
                self._remember(ledger)
        else:
            for ledger, draft in drafts.items():
                ledger.confirm(*draft, time.time() - began)
        for _, _, committed in group:
            resolve(committed, error)
        self._busy = bool(self._waiting)
        if self._busy:
            self._commit()

    def _note_fault(self, error: Unavailable | None, size: int) -> None:
        if error:
            self.fault = error
            self._refused_bytes = max(self._refused_bytes, size, 1)
            if self._probing is None or self._probing.done():
                self._probing = self._loop.create_task(self._probe())
        elif size >= self._refused_bytes:
            self.fault = None
            self._refused_bytes = 0

    async def _probe(self) -> None:
        """Find out when the store is back, as a service that is not ready may get no more requests."""
        await asyncio.sleep(_PROBE_DELAY)
        while self.fault:
            refused = self._refused_bytes
            padding = memoryview(bytes(min(max(2 * refused, _PROBE_BYTES), LOG_BYTES)))
            try:
                await self._writer.write(*inserts("notes", [("probe", padding)]))
                await self._writer.write(("DELETE FROM notes WHERE name = 'probe'", ()))
                self._note_fault(None, refused)
            except Unavailable:
                await asyncio.sleep(_PROBE_DELAY)
