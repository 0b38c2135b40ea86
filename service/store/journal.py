"""Commit: events, counts and state of a group of requests, in one transaction.

One group is with the writer at a time, and the requests that arrive meanwhile form the next.
"""

import asyncio
import contextlib
import sqlite3
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...events.kernels.jit import Array
from ...filters.accounting.counts import Counts, Scheme
from ...filters.stages.state import START
from ..errors import Unavailable
from .chunks import Chunk, stream_base
from .database import Database
from .ledger import Ledger
from .writer import Row, Writer, inserts, resolve

#: The longest that counts wait for a commit to ride on, in seconds.
_RIDE = 0.25


class Entry(NamedTuple):
    """What one request adds."""

    ledger: Ledger
    scheme: Scheme
    counts: Array
    chunks: list[Chunk]


class Journal:
    def __init__(self, database: Database, writer: Writer) -> None:
        self._database, self._writer, self._loop = database, writer, asyncio.get_running_loop()
        self._waiting: list[tuple[Entry, Sequence[Row], asyncio.Future[None]]] = []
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
            entry.ledger.counts.add(entry.scheme, entry.counts)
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

    def _go_back(self, ledgers: set[Ledger]) -> None:
        with contextlib.suppress(sqlite3.Error), self._database.reading() as connection:
            for ledger in ledgers:
                if ledger.state is not START:
                    ledger.restore_state(connection)

    def _commit(self) -> None:
        group, self._waiting, now = self._waiting, [], time.time()
        drafts = {ledger: _Draft(ledger) for ledger in self._ahead.union(entry.ledger for entry, _, _ in group)}
        self._ahead.clear()
        layouts = {}
        tables: defaultdict[str, list[Sequence[Any]]] = defaultdict(list)
        for entry, own_rows, _ in group:
            for table, values in own_rows:
                tables[table].append(values)
            draft = drafts[entry.ledger]
            draft.counts.add(entry.scheme, entry.counts)
            for stream, rows, layout, verdicts, events in entry.chunks:
                draft.seqs[stream] += rows
                key = stream_base(entry.ledger.number, stream) + draft.seqs[stream]
                tables["chunks"].append((key, rows, int(now * 1e6), layout[0], verdicts, events))
                if layout[0] not in self._layouts:
                    layouts[layout[0]] = layout
        statements = inserts("layouts", list(layouts.values())) if layouts else []
        for table, added in tables.items():
            statements += inserts(table, added)
        for ledger, draft in drafts.items():
            statements += ledger.record(draft.counts, now)

        def done(error: Unavailable | None) -> None:
            self.fault = error
            if error:  # Those waiting behind were admitted on a state that now never was.
                group.extend(self._waiting)
                self._waiting = []
                self._go_back({*drafts, *self._ahead, *(entry.ledger for entry, _, _ in group)})
            for entry, _, committed in group:
                if not error:
                    entry.ledger.counts.add(entry.scheme, entry.counts)
                resolve(committed, error)
            for ledger, draft in drafts.items():
                if error:
                    self._remember(ledger)  # Trying its counts again also finds out when the store is back.
                elif ledger.seqs != draft.seqs:
                    ledger.seqs = draft.seqs
                    ledger.announce()
                    ledger.committed(time.time() - now)
            if not error:
                self._layouts.update(layouts)
            self._busy = bool(self._waiting)
            if self._busy:
                self._commit()

        self._writer.submit(statements, done)


class _Draft:
    """A ledger as it will be if a group commits."""

    def __init__(self, ledger: Ledger) -> None:
        self.counts: Counts = ledger.counts.copy()
        self.seqs = ledger.seqs.copy()
