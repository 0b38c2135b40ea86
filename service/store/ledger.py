"""A trigger's account: its counts, their history, and how far its streams have got."""

import asyncio
import json
import math
import sqlite3
from typing import Any

import pydantic_core

from ...filters.admit import State
from ...filters.counts import Counts
from .chunks import ERRORS, KEPT, last_seq, stream_base
from .writer import Statement

#: History older than so many seconds is kept only at steps of so many.
_RESOLUTIONS = ((3600, 60), (2 * 86400, 3600))


class Ledger:
    """Everything here has been acknowledged to a client. Only the event loop changes it."""

    def __init__(self, number: int, created: float) -> None:
        self.number, self.created = number, created
        self.counts, self.state = Counts(), State()
        #: For each stream, the last `sieve_seq` given out.
        self.seqs = [0, 0]
        self._second = 0
        self._growth: asyncio.Event | None = None

    def restore(self, connection: sqlite3.Connection) -> None:
        query = "SELECT second, counts, state FROM counts WHERE trigger = ? ORDER BY second DESC LIMIT 1"
        if row := connection.execute(query, (self.number,)).fetchone():
            self._second, self.counts, self.state = row[0], Counts.of(json.loads(row[1])), State(*json.loads(row[2]))
        self.seqs = [last_seq(connection, stream_base(self.number, stream)) for stream in (KEPT, ERRORS)]

    def record(self, counts: Counts, state: State, now: float) -> list[Statement]:
        """The statements that make these the trigger's counts and state."""
        # The newest row must stay the last, even if the clock steps back.
        before, self._second = self._second, max(self._second, int(now))
        row = self.number, self._second, pydantic_core.to_json(counts.report()).decode(), json.dumps(state)
        statements: list[Statement] = [("INSERT OR REPLACE INTO counts VALUES (?, ?, ?, ?)", row)]
        if before // 600 != self._second // 600:
            thin = """DELETE FROM counts WHERE trigger = ?1 AND second < ?2 AND second NOT IN
                (SELECT max(second) FROM counts WHERE trigger = ?1 GROUP BY second / ?3)"""
            statements += [(thin, (self.number, self._second - age, step)) for age, step in _RESOLUTIONS]
        return statements

    def growth(self) -> asyncio.Event:
        """Set when events are next stored."""
        self._growth = self._growth or asyncio.Event()
        return self._growth

    def announce(self) -> None:
        if self._growth:
            self._growth.set()
            self._growth = None

    def rates(self, connection: sqlite3.Connection, window: float | None, now: float) -> dict[str, Any]:
        """Counts and rates since creation, or since the last step of the history that is `window` seconds old."""
        counts, start = self.counts.copy(), self.created
        if window is not None and now - window > start:
            step = max([1] + [step for age, step in _RESOLUTIONS if window >= age - 1])
            start = max(start, math.floor((now - window) / step) * step)
            query = "SELECT counts FROM counts WHERE trigger = ? AND second < ? ORDER BY second DESC LIMIT 1"
            if row := connection.execute(query, (self.number, int(start))).fetchone():
                counts = counts.since(Counts.of(json.loads(row[0])))
        report, seconds = counts.report(), max(now - start, 1e-3)
        for path in report["paths"].values():
            path["kept_hz"] = path["kept"] / seconds
        return report | {"seconds": seconds, "seen_hz": report["seen"] / seconds, "kept_hz": report["kept"] / seconds}
