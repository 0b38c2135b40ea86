"""Answers every question about what the triggers are doing. The work is done on threads, from copies of the counts."""

import asyncio
import contextlib
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from ..engine import Engine, HostedTrigger
from ..logs import log
from ..training.jobs import Jobs
from . import metrics, rates
from .bands import bands
from .drift import LIMIT, Drift
from .truth import Truth

T = TypeVar("T")
#: The longest that a period of a trigger's sample lasts, in seconds.
_PERIOD = 15


class Monitor:
    def __init__(self, engine: Engine, jobs: Jobs, cluster: Callable[[], dict[str, Any]] | None = None) -> None:
        """`cluster` gives the status of the Kafka cluster, if there is one."""
        self.cluster = cluster or (lambda: {"broker": None, "faults": [], "triggers": {}})
        self._engine, self.truth = engine, Truth(engine, jobs)
        self._drifts: defaultdict[str, Drift] = defaultdict(Drift)
        #: By trigger: when its sample was last looked at, under which menu, and what that showed.
        self._sampled: dict[str, tuple[float, str, dict[str, Any]]] = {}
        self._sampling = asyncio.Lock()
        self._tasks: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        """Called once the engine has started, before any request."""
        self._tasks = [asyncio.create_task(self._keep_sampling()), asyncio.create_task(self._restore_labels())]

    async def close(self) -> None:
        """Called after the last request, while the engine can still write."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self.truth.close()

    async def _keep_sampling(self) -> None:
        while True:
            await asyncio.sleep(_PERIOD / 5)
            for hosted in list(self._engine.triggers.values()):
                if time.monotonic() - self._sampled.get(hosted.name, (0,))[0] >= _PERIOD:
                    with _logged(f'measure the drift of "{hosted.name}"'):
                        await self._look_at_sample(hosted)

    async def _restore_labels(self) -> None:
        for name in list(self._engine.triggers):
            with _logged(f'read the labels of "{name}"'):
                await self.truth.efficiency(name)

    async def _look_at_sample(self, hosted: HostedTrigger) -> None:
        async with self._sampling:
            if (trigger := hosted.trigger) and trigger.sample:
                report = await asyncio.to_thread(self._drifts[hosted.name].update, trigger)
                self._sampled[hosted.name] = time.monotonic(), trigger.program.menu_hash, report

    async def _reading(self, work: Callable[[sqlite3.Connection], T]) -> T:
        def read() -> T:
            with self._engine.database.reading() as connection:
                return work(connection)

        return await asyncio.to_thread(read)

    async def rates(self, name: str, window: float | None) -> dict[str, Any]:
        hosted = self._engine.hosted(name)
        ledger, trigger = hosted.ledger, hosted.trigger
        program, counts, thresholds = trigger.program if trigger else None, ledger.totals, _thresholds(hosted)
        report = await self._reading(
            lambda connection: rates.rates(*ledger.window(counts, connection, window, time.time()), program)
        )
        for rule in program.rules if program else ():
            report["paths"][rule.name] |= {"budget_hz": rule.budget_hz} if rule.budget_hz else {}
        for path, threshold in thresholds.items():
            report["paths"][path]["threshold"] = threshold
        return report | {"menu": program.menu_hash if program else None}

    async def history(self, name: str, window: float | None, step: float | None) -> list[dict[str, Any]]:
        ledger = self._engine.hosted(name).ledger
        counts, now = ledger.totals, time.time()
        return await self._reading(lambda db: rates.history(rates.periods(ledger, counts, db, window, step, now)))

    async def thresholds(self, name: str, window: float | None) -> list[dict[str, Any]]:
        ledger, since = self._engine.hosted(name).ledger, time.time() - window if window else 0
        return await self._reading(lambda connection: ledger.threshold_history(connection, since))

    async def drift(self, name: str, step: float | None) -> dict[str, Any]:
        await self._look_at_sample(hosted := self._engine.hosted(name))
        return await self._drift(hosted, step)

    async def _drift(self, hosted: HostedTrigger, step: float | None) -> dict[str, Any]:
        models, paths, ledger = {}, {}, hosted.ledger
        if trigger := hosted.trigger:
            if (sampled := self._sampled.get(hosted.name)) and sampled[1] == trigger.program.menu_hash:
                models = sampled[2]
            counts, now = ledger.totals, time.time()
            paths = await self._reading(
                lambda connection: bands(ledger, counts, trigger.program, connection, step, now)
            )
        alarms = [own["status"] in ("drifted", "high", "low", "silent") for own in (*models.values(), *paths.values())]
        return {"drifted": any(alarms), "limit": LIMIT, "models": models, "paths": paths}

    async def metrics(self) -> bytes:
        snapshots = {}
        for name, hosted in list(self._engine.triggers.items()):
            counts, program = hosted.ledger.totals, hosted.trigger.program if hosted.trigger else None
            labelled = self.truth.latest[name][0] if name in self.truth.latest else {"paths": {}}
            drift = await self._drift(hosted, None)
            snapshots[name] = metrics.Snapshot(counts, program, _thresholds(hosted), drift, labelled)
        return await asyncio.to_thread(
            metrics.exposition, snapshots, [*metrics.of_service(self._engine), *metrics.of_cluster(self.cluster())]
        )


def _thresholds(hosted: HostedTrigger) -> dict[str, float | None]:
    trigger, ledger = hosted.trigger, hosted.ledger
    return trigger.program.thresholds(ledger.keeper.state) | ledger.thresholds() if trigger else {}


@contextlib.contextmanager
def _logged(work: str) -> Iterator[None]:
    """Work in the background must go on with the other triggers."""
    try:
        yield
    except Exception as error:
        log.error("cannot %s: %r", work, error)
