"""Bringing a database to the present format. It is one transaction, so one that is cut short changes nothing."""

import json
import sqlite3
from functools import lru_cache

import numpy as np
import pyarrow as pa

from ...events.arrow.batch import Batch
from ...events.arrow.layout import layout_of
from ...filters.accounting.counts import Counts
from ...filters.accounting.kept_columns import KeptColumns
from ...filters.accounting.totals import Era, Totals
from ...filters.accounting.weights import Verdicts
from .schema import AFTER_REMOVAL, FORMAT, KEY_SHIFT, STATEMENTS, id_of

#: The tables of format 1 that format 2 holds in another form.
_REPLACED = "cooldowns", "counts", "layouts", "chunks"


def migrate(connection: sqlite3.Connection, version: int) -> None:
    """Version 0 is an empty database."""
    replaced = _REPLACED if version == 1 else ()
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for table in replaced:
            connection.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
        for statement in STATEMENTS:
            connection.execute(statement)
        if version == 1:
            _copy_states(connection)
            _copy_counts(connection)
            _copy_chunks(connection)
            connection.execute("ALTER TABLE keys ADD COLUMN headers TEXT")
            connection.execute("ALTER TABLE offsets ADD COLUMN misplaced INTEGER NOT NULL DEFAULT 0")
            for statement in AFTER_REMOVAL:
                connection.execute(statement)
        for table in replaced:
            connection.execute(f"DROP TABLE old_{table}")
        connection.execute(f"PRAGMA user_version = {FORMAT}")


def _copy_states(connection: sqlite3.Connection) -> None:
    """Format 1 has the budgets at the end of a trigger's state, and the cooldowns in a table."""
    insert = "INSERT INTO stage_entries VALUES (?, ?, ?, ?)"
    cooldowns = connection.execute("SELECT * FROM old_cooldowns")
    connection.executemany(insert, ((*place, repr(time)) for *place, time in cooldowns))
    for trigger, text in connection.execute("SELECT id, state FROM triggers WHERE state IS NOT NULL").fetchall():
        *state, budgets = json.loads(text)
        connection.execute("UPDATE triggers SET state = ? WHERE id = ?", (json.dumps(state), trigger))
        connection.executemany(insert, [(trigger, key, -KEY_SHIFT, json.dumps(own)) for key, own in budgets.items()])


def _copy_counts(connection: sqlite3.Connection) -> None:
    """In format 1 each row has its era, and then the places and numbers of the counts that are not zero."""
    for trigger, second, text, thresholds in connection.execute("SELECT * FROM old_counts"):
        *head, (places, numbers) = json.loads(text)
        era = Era.load(json.dumps(head))
        counts = Counts(era.scheme)
        counts.vector[places] = numbers
        connection.execute("INSERT OR IGNORE INTO eras VALUES (?, ?)", (id_of(era.text), era.text))
        row = trigger, second, id_of(era.text), Totals(era, counts).dump(), thresholds
        connection.execute("INSERT INTO counts VALUES (?, ?, ?, ?, ?)", row)


def _copy_chunks(connection: sqlite3.Connection) -> None:
    connection.execute("INSERT INTO layouts SELECT id, schema FROM old_layouts WHERE legend IS NULL")
    query = "SELECT chunk.*, schema, legend FROM old_chunks AS chunk JOIN old_layouts ON layout = id ORDER BY key"
    for key, rows, microseconds, _, matrix, events, schema, legend in connection.execute(query):
        if legend:
            batch = _with_columns(schema, legend, events, matrix)
            schema = batch.layout.message
            events = batch.message()
            connection.execute("INSERT OR IGNORE INTO layouts VALUES (?, ?)", (id_of(schema), schema))
        connection.execute(
            "INSERT INTO chunks VALUES (?, ?, ?, ?, ?)", (key, rows, microseconds, id_of(schema), events)
        )


def _with_columns(schema: bytes, legend: str, message: bytes, matrix: bytes) -> Batch:
    """In place of its `sieve_` columns, a kept event of format 1 has a row of a matrix.

    That holds its incoming weight, the factor by which its weight grows, each path's own factor (0 unless the path
    kept it), and each model's score.
    """
    events = Batch.of(pa.ipc.open_stream(schema + message).read_next_batch())
    names, columns = _legend(schema, legend)
    table = np.frombuffer(matrix, "<f8").reshape(events.rows, -1)
    incoming = table[:, 0]
    factors, scores = np.hsplit(table[:, 2:], [len(names)])
    owners, paths = factors.nonzero()
    rows = np.arange(events.rows)
    starts = owners.searchsorted(np.arange(events.rows + 1))
    verdicts = Verdicts(
        rows, starts, paths.copy(), incoming[owners] * factors[owners, paths], incoming * table[:, 1], rows
    )
    return columns.append(events, [], verdicts, scores.T.copy(), sum(len(names[path].encode()) for path in paths))


@lru_cache(maxsize=64)
def _legend(schema: bytes, text: str) -> tuple[list[str], KeptColumns]:
    legend = json.loads(text)
    layout = layout_of(pa.ipc.read_schema(pa.py_buffer(schema)))
    return legend["paths"], KeptColumns(legend["menu"], legend["paths"], legend["aliases"], layout, {})
