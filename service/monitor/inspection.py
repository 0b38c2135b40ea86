"""Stored events for a person to look at: every value as short text, so that a browser rounds none."""

import asyncio
import time
from typing import Any

import pyarrow as pa

from ...events.arrow.batch import Batch
from ...events.errors import Invalid
from ...events.formats.json.writer import dump_json, json_values
from ...filters.accounting.kept_columns import ERROR, MENU, SEQ, TIME, WEIGHT
from ...filters.menu.loading import load_menu
from ...filters.stages.clock import Clock
from ...filters.stages.state import START
from ...filters.studies.explain import explain
from ..engine import Engine
from ..errors import NotFound

_COLUMNS, _CHARACTERS = 8, 200
_FACTS = {"seq": SEQ, "time": TIME, "paths": "sieve_paths", "weight": WEIGHT, "menu": MENU, "error": ERROR}


async def newest(engine: Engine, name: str, stream: int, count: int) -> list[dict[str, Any]]:
    """The last few events, newest first, each with the columns that tell most."""
    hosted = engine.hosted(name)
    end, first = hosted.ledger.seqs[stream], hosted.trigger.menu.id if hosted.trigger else []
    after, pages = max(end - count, 0), []
    while after < end:
        page, after = await engine.page(name, stream, after, end - after, None, 0)
        if not page.num_rows:
            break
        scores = [column for column in page.column_names if column.startswith("sieve_") and column.endswith("_score")]
        plain = [column for column in page.column_names if not column.startswith("sieve_")]
        columns = [column for column in dict.fromkeys([*first, *scores, *plain]) if column in page.column_names]
        pages.append(await asyncio.to_thread(_shown, page, columns[:_COLUMNS]))
    return [event for page in pages for event in page][::-1]


async def one(engine: Engine, name: str, stream: int, seq: int) -> dict[str, Any]:
    """An event whole, and the conditions of the menu that kept it; for an error event, of the active menu."""
    page, _ = await engine.page(name, stream, seq - 1, 1, None, 0)
    if not page.num_rows or page[SEQ][0].as_py() != seq:
        raise NotFound(f'trigger "{name}" has no such event of sieve_seq {seq}')
    columns = [column for column in page.column_names if column not in _FACTS.values()]
    (event,) = await asyncio.to_thread(_shown, page, columns)
    trigger = engine.hosted(name).trigger
    if not event["error"] and not (trigger and trigger.program.menu_hash == event["menu"]):
        documents = {entry["menu"]: entry["document"] for entry in engine.history(name)}
        if not (document := documents.get(event["menu"])):
            return event | {"note": "a worker kept it under a menu that was never active here"}
        trigger = await engine.build(load_menu(document), from_history=True)
    if trigger is None:
        return event | {"note": "the trigger was deleted"}
    try:
        batch = Batch.of(page.to_batches()[0])
        why = await asyncio.to_thread(explain, trigger.program, batch, START, Clock(time.time()))
    except Invalid as error:
        return event | {"note": str(error)}
    # Draws and thresholds are not those of the time, so only what the event itself decides is shown.
    paths = {path: own["conditions"] for path, own in why["paths"].items()}
    return event | {"conditions": paths, "models": why["models"]}


def _shown(page: pa.Table, columns: list[str]) -> list[dict[str, Any]]:
    events = []
    for batch in page.to_batches():
        names = batch.schema.names
        facts = {key: json_values(batch[column]) for key, column in _FACTS.items() if column in names}
        values = {column: json_values(batch[column], batch.field(column)) for column in columns}
        events += [
            {key: facts[key][row] if key in facts else None for key in _FACTS}
            | {"values": [[column, _text(own[row])] for column, own in values.items()]}
            for row in range(batch.num_rows)
        ]
    return events


def _text(value: Any) -> str:
    text = (
        f"{value:.7g}" if isinstance(value, float) else value if isinstance(value, str) else dump_json(value).decode()
    )
    return text if len(text) <= _CHARACTERS else text[:_CHARACTERS] + "…"
