"""A trigger's account: its counts, their history, and how far its streams have got."""

import asyncio
import json
import math
import sqlite3
from collections import OrderedDict
from datetime import UTC, datetime
from typing import Any

from ...filters.accounting.counts import COMMIT_NS, Counts
from ...filters.stages.cooldown import Cooldown
from ...filters.stages.state import START, Changes, State
from .chunks import ERRORS, KEPT, last_seq, stream_base
from .writer import Statement

#: History older than so many seconds is kept only at steps of so many.
_DAY = 86400
_RESOLUTIONS = ((3600, 60), (2 * _DAY, 3600), (60 * _DAY, _DAY), (730 * _DAY, 365 * _DAY))

_KEY_SHIFT = 1 << 63  # SQLite's integers have a sign.


class Ledger:
    """Only the event loop changes it. Its counts have been acknowledged; its state includes requests still waiting."""

    def __init__(self, number: int, created: float) -> None:
        self.number, self.created = number, created
        self.counts, self.state = Counts(), START
        #: The thresholds of the last request that moved any, and the hash of the menu at that time.
        self._thresholds: tuple[dict[str, float | None], str] = {}, ""
        #: For each stream, the last `sieve_seq` given out.
        self.seqs = [0, 0]
        #: Counts the times that the state went back to the stored one.
        self.epoch = 0
        self._stored, self._unsaved = START, list[Changes]()
        self._second = self._committing = 0
        self._growth: asyncio.Event | None = None

    def restore(self, connection: sqlite3.Connection) -> None:
        query = "SELECT second, counts, thresholds FROM counts WHERE trigger = ? ORDER BY second DESC LIMIT 1"
        if row := connection.execute(query, (self.number,)).fetchone():
            self._second, self.counts = row[0], Counts.load(row[1])
            self._thresholds = json.loads(row[2] or "{}"), self.counts.scheme.menu
        self.seqs = [last_seq(connection, stream_base(self.number, stream)) for stream in (KEPT, ERRORS)]
        self.restore_state(connection)

    def restore_state(self, connection: sqlite3.Connection) -> None:
        cooldowns: dict[str, Cooldown] = {}
        query = "SELECT name, key, time FROM cooldowns WHERE trigger = ? ORDER BY time"
        for name, key, time in connection.execute(query, (self.number,)):
            if name not in cooldowns:
                cooldowns[name] = Cooldown(OrderedDict())
            cooldowns[name].table[key + _KEY_SHIFT] = time
        (text,) = connection.execute("SELECT state FROM triggers WHERE id = ?", (self.number,)).fetchone()
        self.state = self._stored = State.load(text, cooldowns) if text else START
        self._unsaved, self.epoch = [], self.epoch + 1

    def advance(self, state: State, changes: Changes, thresholds: dict[str, float | None]) -> None:
        self.state, self._thresholds = state, (thresholds, self.counts.scheme.menu)
        if changes:
            self._unsaved.append(changes)

    def thresholds(self) -> dict[str, float | None]:
        """The newest of the present menu, from a request or from a cluster's worker."""
        values, menu = self._thresholds
        return values if menu == self.counts.scheme.menu else {}

    def _state_statements(self) -> list[Statement]:
        statements: list[Statement] = [("UPDATE triggers SET state = ? WHERE id = ?", (self.state.dump(), self.number))]
        for name, times in (pair for changes in self._unsaved for pair in changes.items()):
            if times is None:
                statements.append(("DELETE FROM cooldowns WHERE trigger = ? AND name = ?", (self.number, name)))
                continue
            if started := [(key - _KEY_SHIFT, time) for key, time in times.items() if time is not None]:
                insert = """INSERT OR REPLACE INTO cooldowns
                    SELECT ?, ?, json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(?)"""
                statements.append((insert, (self.number, name, json.dumps(started))))
            if gone := [key - _KEY_SHIFT for key, time in times.items() if time is None]:
                delete = (
                    "DELETE FROM cooldowns WHERE trigger = ? AND name = ? AND key IN (SELECT value FROM json_each(?))"
                )
                statements.append((delete, (self.number, name, json.dumps(gone))))
        self._stored, self._unsaved = self.state, []
        return statements

    def record(self, counts: Counts, now: float) -> list[Statement]:
        """The statements that store these counts, and the state. If they fail, call `restore_state`."""
        for each in (self.counts, counts):
            each.spend(COMMIT_NS, self._committing)
        self._committing = 0
        # The newest row must stay the last, even if the clock steps back.
        before, self._second = self._second, max(self._second, int(now))
        values, menu = self._thresholds
        thresholds = json.dumps(values) if values and menu == counts.scheme.menu else None
        row = self.number, self._second, counts.dump(), thresholds
        statements: list[Statement] = [("INSERT OR REPLACE INTO counts VALUES (?, ?, ?, ?)", row)]
        if self.state is not self._stored:
            statements += self._state_statements()
        if before // 600 != self._second // 600:
            thin = """DELETE FROM counts WHERE trigger = ?1 AND second < ?2 AND second NOT IN
                (SELECT max(second) FROM counts WHERE trigger = ?1 GROUP BY second / ?3)"""
            statements += [(thin, (self.number, self._second - age, step)) for age, step in _RESOLUTIONS]
        return statements

    def committed(self, seconds: float) -> None:
        """Note how long a commit of its events took. That is counted with the next, so no restart takes it back."""
        self._committing += int(max(seconds, 0) * 1e9)

    def growth(self) -> asyncio.Event:
        """Set when events are next stored."""
        self._growth = self._growth or asyncio.Event()
        return self._growth

    def announce(self) -> None:
        if self._growth:
            self._growth.set()
            self._growth = None

    def threshold_history(self, connection: sqlite3.Connection, since: float) -> list[dict[str, Any]]:
        query = "SELECT second, thresholds FROM counts WHERE trigger = ? AND second >= ? AND thresholds IS NOT NULL"
        rows = connection.execute(query + " ORDER BY second", (self.number, math.floor(max(since, 0))))
        return [
            {"time": datetime.fromtimestamp(second, UTC).isoformat(), "thresholds": json.loads(text)}
            for second, text in rows
        ]

    def counts_before(self, connection: sqlite3.Connection, second: float) -> Counts:
        """The counts at the start of a second, which must be a multiple of the `resolution` at its age."""
        query = "SELECT counts FROM counts WHERE trigger = ? AND second < ? ORDER BY second DESC LIMIT 1"
        row = connection.execute(query, (self.number, int(second))).fetchone()
        return Counts.load(row[0]) if row else Counts()

    def window(
        self, counts: Counts, connection: sqlite3.Connection, window: float | None, now: float
    ) -> tuple[Counts, float]:
        """The part of its counts since the last step of the history that is `window` old, and their seconds."""
        start = self.created
        if window is not None and now - window > start:
            start = max(start, (now - window) // resolution(window) * resolution(window))
            counts = counts.since(self.counts_before(connection, start))
        return counts, max(now - start, 1e-3)


def resolution(age: float) -> int:
    """The seconds between the steps of history that is so old."""
    return max([1] + [step for limit, step in _RESOLUTIONS if age >= limit - 1])
