"""What an operator does beside the stream: backtests, explanations, and replaying the error stream."""

import asyncio
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ..events.arrow.batch import Batch
from ..events.errors import Invalid
from ..events.formats.sources import one_event
from ..filters.accounting.counts import Counts
from ..filters.accounting.kept_columns import DEPTH, MENU
from ..filters.menu.loading import load_menu
from ..filters.menu.schema import Menu
from ..filters.stages.clock import Clock
from ..filters.studies.backtest import Weighted, kept_by, predict
from ..filters.studies.explain import explain
from ..filters.studies.replay import Replay
from ..filters.trigger import Trigger
from .engine import Engine, HostedTrigger
from .ingest.intake import Call, Intake, Reply, on_thread
from .store.chunks import ERRORS, KEPT, stream_base
from .store.pages import read_page

_PAGE = 50_000
#: A backtest reads about this many of the newest kept events at most.
_SAMPLE = 2_000_000


async def backtest_stored(
    engine: Engine, name: str, menu: Menu, path: str | None, input_rate: float | None
) -> dict[str, Any]:
    """Try a menu on a trigger's zero-bias sample, against its active menu."""
    hosted, candidate = engine.hosted(name), await engine.build(menu)
    active, end = hosted.active(), hosted.ledger.seqs[KEPT]
    mean_rate = hosted.ledger.totals.report()["seen"] / (time.time() - hosted.ledger.created)
    if not (path := path or active.menu.zero_bias_path()):
        raise Invalid(
            "the active menu has no zero-bias path, one with only a prescale; add one, or name a path to sample"
        )

    def sample() -> Iterator[Weighted]:
        menus = {past["menu"]: load_menu(past["document"]) for past in engine.history(name) if past["document"]}
        after = max(end - _SAMPLE, 0)
        while after < end:
            page, after = read_page(engine.database, stream_base(hosted.ledger.number, KEPT), after, _PAGE, path)
            yield from (_as_sent(Batch.of(events), path, menus) for events in page.to_batches() if len(events))

    fallback = None if menu.time else mean_rate
    report = await asyncio.to_thread(predict, candidate.program, sample(), input_rate, active.program, fallback)
    return report | {"sample": path}


def _as_sent(stored: Batch, path: str, menus: dict[str, Menu]) -> Weighted:
    """Weigh a path's events by its draw alone: a trigger's rates and budgets count events, whatever they weigh."""
    events, weights = kept_by(stored, path)
    digests = events.arrow[MENU]
    for digest in menus.keys() & digests.unique().to_pylist():  # A Kafka worker may have a menu of its own.
        own = menus[digest].paths[path]
        if not (own.rank or own.max_rate):
            weights[np.array(pc.equal(digests, digest))] = own.prescale
        elif menus[digest].weight or DEPTH in events.layout.positions:
            raise Invalid(f'path "{path}" has a budget or cap, and its events came with weights; sample another path')
    return events, weights


async def explain_event(
    engine: Engine, hosted: HostedTrigger, trigger: Trigger, events: Iterator[Batch], row: int
) -> dict[str, Any]:
    async with engine.gate.passage():
        event = await on_thread(lambda: one_event(events, row))
    async with hosted.turn:
        state = hosted.ledger.keeper.state
        return await on_thread(lambda: explain(trigger.program, event, state, Clock(time.time())))


async def replay_errors(engine: Engine, name: str) -> dict[str, Any]:
    """Put the error stream, as it stands, to the active menu. Each page is committed together with its cursor."""
    hosted = engine.hosted(name)
    trigger = hosted.active()
    counts = Counts(trigger.program.scheme)
    end = hosted.ledger.seqs[ERRORS]
    replayed = undecided = 0
    async with hosted.replaying:
        while (after := hosted.ledger.keeper.state.replayed) < end:
            page, _ = await engine.page(name, ERRORS, after, min(_PAGE, end - after), None, 0)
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
