"""What is stored of a trigger: its counts, their history, its state, and how far its streams have got."""

import asyncio
import json
import math
import sqlite3
from datetime import UTC, datetime
from typing import Any, Self

from ...filters.accounting.counts import Counts
from ...filters.accounting.totals import NOTHING, Era, Totals
from ...filters.stages.state import Changes, Keeper, State
from .chunks import ERRORS, KEPT, last_seq, stream_base
from .schema import KEY_SHIFT, id_of
from .writer import Statement

_DAY = 86400
#: History older than so many seconds is kept only at steps of so many.
_RESOLUTIONS = ((3600, 60), (2 * _DAY, 3600), (60 * _DAY, _DAY), (730 * _DAY, 365 * _DAY))
#: It is thinned this often, in seconds.
_THINNING = 600
_COUNTS_BEFORE = """SELECT eras.era, counts, second, thresholds FROM counts JOIN eras ON counts.era = id
    WHERE trigger = ? AND second < ? ORDER BY second DESC LIMIT 1"""
_THIN = """DELETE FROM counts WHERE trigger = ?1 AND second < ?2 AND second NOT IN
    (SELECT max(second) FROM counts WHERE trigger = ?1 GROUP BY second / ?3)"""
_SET_ENTRIES = "INSERT OR REPLACE INTO stage_entries SELECT ?, ?, CAST(key AS INTEGER), value FROM json_each(?)"
_DELETE_STAGE = "DELETE FROM stage_entries WHERE trigger = ? AND stage = ?"


class Ledger:
    """Only the event loop changes it. Its counts have been acknowledged; its state includes requests still waiting."""

    def __init__(self, number: int, created: float) -> None:
        self.number = number
        self.created = created
        self.totals = NOTHING
        self.keeper = Keeper()
        #: For each stream, the last `sieve_seq` given out.
        self.seqs = [0, 0]
        #: The hash of a menu, and its newest thresholds.
        self._thresholds: tuple[str, dict[str, float | None]] = "", {}
        #: The newest second of the history, and the era that it is known to be stored with.
        self._second = 0
        self._era: tuple[Era, bytes] | None = None
        #: Nanoseconds spent on commits that are not counted yet.
        self._committing = 0
        self._growth: asyncio.Event | None = None

    def restore(self, connection: sqlite3.Connection) -> Self:
        if row := connection.execute(_COUNTS_BEFORE, (self.number, math.inf)).fetchone():
            era, counts, self._second, thresholds = row
            self.totals = Totals.load(Era.load(era), counts)
            self._thresholds = self.totals.era.scheme.menu_hash, json.loads(thresholds or "{}")
        self.seqs = [last_seq(connection, stream_base(self.number, stream)) for stream in (KEPT, ERRORS)]
        (state,) = connection.execute("SELECT state FROM triggers WHERE id = ?", (self.number,)).fetchone()
        if state:
            rows = connection.execute("SELECT stage, key, value FROM stage_entries WHERE trigger = ?", (self.number,))
            self.keeper = Keeper(State.load(state, ((stage, key + KEY_SHIFT, value) for stage, key, value in rows)))
        return self

    def note_thresholds(self, menu_hash: str, thresholds: dict[str, float | None]) -> None:
        """From a request, or from a cluster's worker."""
        if menu_hash == self.totals.era.scheme.menu_hash:
            self._thresholds = menu_hash, thresholds

    def thresholds(self) -> dict[str, float | None]:
        """The newest of the present menu."""
        menu_hash, thresholds = self._thresholds
        return thresholds if menu_hash == self.totals.era.scheme.menu_hash else {}

    def record(self, added: list[Counts], now: float) -> list[Statement]:
        """The statements that store the totals with some more counts, and the state.

        Once they have run, call `confirm` or `roll_back`.
        """
        if self._committing:
            spent = Counts(self.totals.era.scheme)
            spent.commit_ns = self._committing
            self._committing = 0
            self.totals = self.totals.plus(spent)
        totals = self.totals
        for counts in added:
            totals = totals.plus(counts)
        statements: list[Statement] = []
        if self._era is None or self._era[0] is not totals.era:
            self._era = totals.era, id_of(totals.era.text)
            statements.append(("INSERT OR IGNORE INTO eras VALUES (?, ?)", (self._era[1], totals.era.text)))
        before = self._second
        self._second = max(before, int(now))  # The newest row must stay the last, even if the clock steps back.
        thresholds = self.thresholds()
        row = self.number, self._second, self._era[1], totals.dump(), json.dumps(thresholds) if thresholds else None
        statements.append(("INSERT OR REPLACE INTO counts VALUES (?, ?, ?, ?, ?)", row))
        if unsaved := self.keeper.unsaved():
            statements += self._state_statements(*unsaved)
        if before // _THINNING != self._second // _THINNING:
            statements += [(_THIN, (self.number, self._second - age, step)) for age, step in _RESOLUTIONS]
        return statements

    def _state_statements(self, state: State, changes: Changes) -> list[Statement]:
        statements: list[Statement] = [("UPDATE triggers SET state = ? WHERE id = ?", (state.dump(), self.number))]
        for stage, entries in changes.items():
            if entries is None:
                statements.append((_DELETE_STAGE, (self.number, stage)))
                continue
            if values := {key - KEY_SHIFT: value for key, value in entries.items() if value is not None}:
                statements.append((_SET_ENTRIES, (self.number, stage, json.dumps(values))))
            if gone := [key - KEY_SHIFT for key, value in entries.items() if value is None]:
                delete = f"{_DELETE_STAGE} AND key IN (SELECT value FROM json_each(?))"
                statements.append((delete, (self.number, stage, json.dumps(gone))))
        return statements

    def confirm(self, added: list[Counts], seqs: list[int], seconds: float) -> None:
        """`seconds` is how long the commit took. That is counted with the next, so no restart takes it back."""
        self.keeper.confirm()
        for counts in added:
            self.totals = self.totals.plus(counts)
        if seqs != self.seqs:
            self.seqs = seqs
            self._committing += int(max(seconds, 0) * 1e9)
            self.announce()

    def roll_back(self) -> None:
        self.keeper.roll_back()
        self._era = None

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

    def totals_before(self, connection: sqlite3.Connection, second: float) -> Totals:
        """The totals at the start of a second, which must be a multiple of the `resolution` at its age."""
        row = connection.execute(_COUNTS_BEFORE, (self.number, int(second))).fetchone()
        return Totals.load(Era.load(row[0]), row[1]) if row else NOTHING

    def window(
        self, totals: Totals, connection: sqlite3.Connection, window: float | None, now: float
    ) -> tuple[Totals, float]:
        """The part of its totals since the last step of the history that is `window` old, and their seconds."""
        start = self.created
        if window is not None and now - window > start:
            start = max(start, (now - window) // resolution(window) * resolution(window))
            totals = totals.since(self.totals_before(connection, start))
        return totals, max(now - start, 1e-3)


def resolution(age: float) -> int:
    """The seconds between the steps of history that is so old."""
    return max([1] + [step for limit, step in _RESOLUTIONS if age >= limit - 1])
