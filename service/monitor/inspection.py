"""Stored events for a person to look at: every value as short text, so that a browser rounds none."""

import asyncio
import time
from typing import Any

import numpy as np
import pyarrow as pa

from ...events.arrow.batch import Batch
from ...events.errors import Invalid
from ...events.formats.json.writer import dump_json, json_values
from ...filters.accounting.kept_columns import ERROR, MENU, PATHS, REPEAT, SEQ, TIME, WEIGHT
from ...filters.stages.clock import Clock
from ...filters.stages.state import START
from ...filters.studies.explain import explain
from ...filters.trigger import Trigger
from ..catalogue import Catalogue
from ..errors import NotFound
from ..hosted import HostedTrigger
from ..store.chunks import ERRORS
from ..store.pages import PageQuery

_MOST_COLUMNS = 8
_MOST_CHARACTERS = 200
_LONGEST_STEP = 50_000
_FACTS = {"seq": SEQ, "time": TIME, "paths": PATHS, "weight": WEIGHT, "menu": MENU, "error": ERROR}


def newest(hosted: HostedTrigger, stream: int, count: int) -> list[dict[str, Any]]:
    """The last few events, newest first, each with the columns that tell most. It reads back past any repeats."""
    trigger = hosted.trigger
    ids = trigger.menu.id if trigger else []
    events: list[dict[str, Any]] = []
    end = hosted.ledger.seqs[stream]
    step = count
    while end > 0 and len(events) < count:
        after = max(end - step, 0)
        pages = list(hosted.pages(stream, PageQuery(after, end - after, repeats=True), end))
        if not pages or pages[0][SEQ][0].as_py() > end:  # The rest has been replayed or removed.
            break
        for page in reversed(pages):
            names = page.column_names
            columns = _telling_columns(names, ids)
            wanted = np.array(page[SEQ]) <= end
            if REPEAT in names:
                wanted &= np.array(page[REPEAT].is_null())
            for row in np.flatnonzero(wanted)[::-1][: count - len(events)]:
                events.append(_as_text(page, row, columns))
        end = after
        step = min(8 * step, _LONGEST_STEP)
    return events


def _telling_columns(names: list[str], ids: list[str]) -> list[str]:
    scores = [name for name in names if name.startswith("sieve_") and name.endswith("_score")]
    sent = [name for name in names if not name.startswith("sieve_")]
    return list(dict.fromkeys([*(name for name in ids if name in names), *scores, *sent]))[:_MOST_COLUMNS]


async def explain_stored(catalogue: Catalogue, hosted: HostedTrigger, stream: int, seq: int) -> dict[str, Any]:
    """An event whole, and the conditions of the menu that kept it; for an error event, of the active menu."""
    page, event = await asyncio.to_thread(_find, hosted, stream, seq)
    trigger = hosted.trigger
    if stream != ERRORS and not (trigger and trigger.program.menu_hash == event["menu"]):
        menus = await asyncio.to_thread(hosted.past_menus)
        if event["menu"] not in menus:
            return event | {"note": "a worker kept it under a menu that was never active here"}
        trigger = await catalogue.build(menus[event["menu"]], from_history=True)
    if trigger is None:
        return event | {"note": "the trigger was deleted"}
    return event | await asyncio.to_thread(_reasons, trigger, page)


def _find(hosted: HostedTrigger, stream: int, seq: int) -> tuple[pa.Table, dict[str, Any]]:
    page, _ = hosted.page(stream, PageQuery(seq - 1, 1, repeats=True))
    if not page.num_rows or page[SEQ][0].as_py() != seq:
        raise NotFound(f'trigger "{hosted.name}" has no such event of sieve_seq {seq}')
    return page, _as_text(page, 0, [name for name in page.column_names if name not in _FACTS.values()])


def _reasons(trigger: Trigger, page: pa.Table) -> dict[str, Any]:
    """Draws and thresholds are not those of the time, so only what the event itself decides is shown."""
    try:
        why = explain(trigger.exact_plans, Batch.of(page.to_batches()[0]), START, Clock(time.time()))
    except Invalid as error:
        return {"note": str(error)}
    return {"conditions": {path: own["conditions"] for path, own in why["paths"].items()}, "models": why["models"]}


def _as_text(page: pa.Table, row: int, columns: list[str]) -> dict[str, Any]:
    def value(column: str) -> Any:
        if page.schema.get_field_index(column) < 0:
            return None
        return json_values(page[column].slice(row, 1).chunk(0), page.field(column))[0]

    facts = {key: value(column) for key, column in _FACTS.items()}
    return facts | {"values": [[column, _text(value(column))] for column in columns]}


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.7g}"
    text = value if isinstance(value, str) else dump_json(value).decode()
    return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…"
