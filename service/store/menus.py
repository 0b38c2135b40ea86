"""The stored triggers, and the history of their menus."""

import json
import time
from datetime import UTC, datetime
from typing import Any

from ...filters.trigger import Trigger
from .database import Database
from .ledger import Ledger
from .writer import Statement


def stored_triggers(database: Database) -> dict[str, Ledger]:
    with database.reading() as connection:
        rows = connection.execute("SELECT id, name, created FROM triggers").fetchall()
        return {name: Ledger(number, created).restore(connection) for number, name, created in rows}


def trigger_row(name: str, ledger: Ledger) -> Statement:
    return "INSERT OR IGNORE INTO triggers VALUES (?, ?, ?, NULL)", (ledger.number, name, ledger.created)


def menu_row(number: int, trigger: Trigger | None) -> Statement:
    menu = (trigger.program.menu_hash, json.dumps(trigger.menu.document())) if trigger else (None, None)
    return "INSERT INTO menus (trigger, time, hash, menu) VALUES (?, ?, ?, ?)", (number, time.time(), *menu)


def history(database: Database, number: int) -> list[dict[str, Any]]:
    """Every menu that a trigger has had, oldest first. The document is None where the trigger was deleted."""
    with database.reading() as connection:
        rows = connection.execute("SELECT time, hash, menu FROM menus WHERE trigger = ? ORDER BY id", (number,))
        return [
            {
                "version": version,
                "time": datetime.fromtimestamp(at, UTC).isoformat(),
                "menu": menu_hash,
                "document": json.loads(text or "null"),
            }
            for version, (at, menu_hash, text) in enumerate(rows, 1)
        ]
