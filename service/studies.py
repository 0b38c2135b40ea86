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
from ..filters.accounting.kept_columns import DEPTH, MENU, SEQ
from ..filters.menu.schema import Menu, load_menu
from ..filters.stages.state import Clock, State
from ..filters.studies.backtest import Weighted, kept_by, predict
from ..filters.studies.explain import explain
from ..filters.studies.replay import replay
from ..filters.trigger import Trigger
from .engine import Engine, Station
from .ingest.intake import Concluded, enter, run
from .store.chunks import ERRORS, KEPT, chunks_of, stream_base
from .store.pages import read_page

_PAGE = 50_000
#: A backtest reads about this many of the newest kept events at most.
_SAMPLE = 2_000_000


async def backtest_stored(
    engine: Engine, name: str, menu: Menu, path: str | None, input_rate: float | None
) -> dict[str, Any]:
    """Try a menu on a trigger's zero-bias sample, against its active menu."""
    station, candidate = engine.station(name), await engine.build(menu)
    active, end = station.active(), station.ledger.seqs[KEPT]
    mean_rate = station.ledger.counts.report()["seen"] / (time.time() - station.ledger.created)
    if not (path := path or active.menu.zero_bias_path()):
        raise Invalid(
            "the active menu has no zero-bias path, one with only a prescale; add one, or name a path to sample"
        )

    def sample() -> Iterator[Weighted]:
        menus = {past["menu"]: load_menu(past["document"]) for past in engine.history(name) if past["document"]}
        after = max(end - _SAMPLE, 0)
        while after < end:
            page, after = read_page(engine.database, stream_base(station.ledger.number, KEPT), after, _PAGE, path)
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
    engine: Engine, station: Station, trigger: Trigger, events: Iterator[Batch], row: int
) -> dict[str, Any]:
    async with engine.gate.passage():
        event = await run(lambda: one_event(events, row), True)
    async with station.turn:
        state = station.ledger.state
        return await run(lambda: explain(trigger.program, event, state, Clock(time.time())), True)


async def replay_errors(engine: Engine, name: str) -> dict[str, Any]:
    """Put the error stream, as it stands, to the active menu. Each page is committed together with its cursor."""
    station = engine.station(name)
    trigger, ledger, counts = station.active(), station.ledger, Counts()
    end, replayed, unknown = ledger.seqs[ERRORS], 0, 0
    counts.add(trigger.program.scheme)

    def judge(batches: list[Any], state: State) -> Concluded:
        outcomes = []
        for batch in batches:
            outcome, state = replay(trigger, batch, state, Clock(time.time()))
            outcomes.append(outcome)
        state = state._replace(replayed=batches[-1][SEQ][-1].as_py())
        return outcomes, chunks_of(outcomes, trigger.program.legend), state

    while True:
        async with station.turn:
            before, epoch = ledger.state, ledger.epoch
            if before.replayed >= end:
                break
            page, _ = await engine.page(name, ERRORS, before.replayed, min(_PAGE, end - before.replayed), None, 0)
            if not page.num_rows:  # Retention has removed the rest.
                break
            entry = enter(ledger, trigger, await asyncio.to_thread(judge, page.to_batches(), before), epoch)
            committed = engine.journal.add(entry, rows=())
        if committed:
            await committed
        counts.add(entry.scheme, entry.counts)
        replayed += page.num_rows
        unknown += sum(chunk.rows for chunk in entry.chunks if chunk.stream == ERRORS)
    report = counts.report()
    paths = {path: own["kept"] for path, own in report["paths"].items()}
    return {
        "replayed": replayed,
        "kept": report["kept"],
        "errors": unknown,
        "paths": paths,
        "menu": trigger.program.legend.menu,
    }
