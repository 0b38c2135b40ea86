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
from .ledger import Ledger
from .writer import Row, Writer, inserts, resolve

#: The longest that counts wait for a commit to ride on, in seconds.
_RIDE = 0.25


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
        #: Why the last commit failed, until one succeeds.
        self.fault: Unavailable | None = None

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
        while self._busy or (self._ahead and not self.fault):
            self._flush()
            await asyncio.sleep(0.005)
        if self._timer:
            self._timer.cancel()

    def _remember(self, ledger: Ledger) -> None:
        self._ahead.add(ledger)
        self._timer = self._timer or self._loop.call_later(_RIDE, self._on_timer)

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
        group, self._waiting = self._waiting, []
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
        self.fault = error
        if error:
            group += self._waiting  # They were admitted on a state that is now void.
            self._waiting = []
            self._layouts.clear()
            for ledger in {*drafts, *self._ahead, *(entry.ledger for entry, _, _ in group)}:
                ledger.roll_back()
                self._remember(ledger)  # Trying its counts again also finds out when the store is back.
        else:
            for ledger, draft in drafts.items():
                ledger.confirm(*draft, time.time() - began)
        for _, _, committed in group:
            resolve(committed, error)
        self._busy = bool(self._waiting)
        if self._busy:
            self._commit()
