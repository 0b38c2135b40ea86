"""What an operator does beside the stream: backtests, explanations, and replaying the error stream."""

import asyncio
import time
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ..events.arrow.batch import Batch
from ..events.errors import Invalid
from ..events.formats.sources import one_event
from ..filters.accounting.counts import Counts
from ..filters.accounting.kept_columns import DEPTH, MENU
from ..filters.menu.schema import Menu
from ..filters.stages.clock import Clock
from ..filters.studies.backtest import Weighted, kept_by, predict
from ..filters.studies.explain import explain
from ..filters.studies.replay import Replay
from ..filters.trigger import Trigger
from .engine import Engine
from .hosted import HostedTrigger
from .ingest.intake import Call, Intake, Reply
from .store.chunks import ERRORS, KEPT
from .store.pages import PageQuery

_PAGE = 50_000
#: A backtest reads about this many of the newest kept events at most.
_SAMPLE = 2_000_000


def backtest_stored(
    hosted: HostedTrigger, candidate: Trigger, given_path: str | None, input_rate: float | None
) -> dict[str, Any]:
    """Try a menu on a trigger's zero-bias sample, against its active menu."""
    active = hosted.active()
    path = given_path or active.menu.zero_bias_path()
    if not path:
        raise Invalid(
            "the active menu has no zero-bias path, one with only a prescale; add one, or name a path to sample"
        )
    menus = hosted.past_menus()
    end = hosted.ledger.seqs[KEPT]
    pages = hosted.pages(KEPT, PageQuery(max(end - _SAMPLE, 0), _PAGE, path), end)
    sample = (_as_sent(Batch.of(events), path, menus) for page in pages for events in page.to_batches() if len(events))
    mean_rate = hosted.ledger.totals.report()["seen"] / (time.time() - hosted.ledger.created)
    fallback = None if candidate.menu.time else mean_rate
    return predict(candidate.program, sample, input_rate, active.program, fallback) | {"sample": path}


def _as_sent(stored: Batch, path: str, menus: dict[str, Menu]) -> Weighted:
    """Weigh a path's events by its draw alone: a trigger's rates and budgets count events, whatever they weigh."""
    events, weights = kept_by(stored, path)
    hashes = events.arrow[MENU]
    for menu_hash in menus.keys() & hashes.unique().to_pylist():  # A Kafka worker may have a menu of its own.
        own = menus[menu_hash].paths[path]
        if not (own.rank or own.max_rate):
            weights[np.array(pc.equal(hashes, menu_hash))] = own.prescale
        elif menus[menu_hash].weight or DEPTH in events.layout.positions:
            raise Invalid(f'path "{path}" has a budget or cap, and its events came with weights; sample another path')
    return events, weights


def explain_event(hosted: HostedTrigger, trigger: Trigger, events: Iterable[Batch], row: int) -> dict[str, Any]:
    """It only reads the state, so requests need not wait for it."""
    return explain(trigger.exact_plans, one_event(events, row), hosted.ledger.keeper.state, Clock(time.time()))


async def replay_errors(engine: Engine, hosted: HostedTrigger) -> dict[str, Any]:
    """Put the error stream, as it stands, to the active menu. Each page is committed together with its cursor."""
    trigger = hosted.active()
    counts = Counts(trigger.program.scheme)
    end = hosted.ledger.seqs[ERRORS]
    replayed = undecided = 0
    async with hosted.replaying:
        while (after := hosted.ledger.keeper.state.replayed) < end:
            page, _ = await asyncio.to_thread(hosted.page, ERRORS, PageQuery(after, min(_PAGE, end - after)))
            if not page.num_rows:  # Retention has removed the rest.
                break
            run = Replay(trigger.runner, page)
            intake = Intake(Call(engine, hosted, trigger), lambda result: Reply(result, rows=()), run)
            result, committed = await intake.finish(run.batches(), False, 0)
            if committed:
                await committed
            counts += result.total
            replayed += page.num_rows
            undecided += sum(len(outcome.error_rows) for outcome in result.outcomes)
    return {
        "replayed": replayed,
        "kept": counts.kept,
        "errors": undecided,
        "paths": dict(zip(counts.scheme.paths, counts.by_path("kept").tolist(), strict=True)),
        "menu": counts.scheme.menu_hash,
    }
