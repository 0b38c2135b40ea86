"""Answers every question about what the triggers are doing. The work is done on threads, from snapshots."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from ..engine import Engine
from ..hosted import HostedTrigger
from ..logs import log_failure
from ..training.jobs import Jobs
from . import metrics
from .bands import bands
from .drift import LIMIT, Drift
from .labelling import Labelling
from .snapshot import Snapshot

#: The longest that a period of a trigger's sample lasts, in seconds.
_PERIOD = 15


class Monitor:
    def __init__(self, engine: Engine, jobs: Jobs, cluster: Callable[[], dict[str, Any]] | None = None) -> None:
        """`cluster` gives the status of the Kafka cluster, if there is one."""
        self.cluster = cluster or (lambda: {"broker": None, "faults": [], "triggers": {}})
        self.labelling = Labelling(engine, jobs)
        self._engine = engine
        self._drifts: defaultdict[str, Drift] = defaultdict(Drift)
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
        self.labelling.close()

    async def _keep_sampling(self) -> None:
        while True:
            await asyncio.sleep(_PERIOD / 5)
            for name, hosted in list(self._engine.triggers.items()):
                if time.monotonic() - self._drifts[name].updated >= _PERIOD:
                    with _logged(f'cannot measure the drift of "{name}"'):
                        await self._update_drift(hosted)

    async def _restore_labels(self) -> None:
        for name in list(self._engine.triggers):
            with _logged(f'cannot read the labels of "{name}"'):
                await self.labelling.efficiency(name)

    async def _update_drift(self, hosted: HostedTrigger) -> None:
        async with self._sampling:
            if hosted.trigger and hosted.trigger.sample:
                await asyncio.to_thread(self._drifts[hosted.name].update, hosted.trigger)

    async def drift(self, name: str, step: float | None) -> dict[str, Any]:
        hosted = self._engine.hosted(name)
        await self._update_drift(hosted)
        return await asyncio.to_thread(_drift_report, Snapshot.of(hosted), self._drifts[name], step)

    async def metrics(self) -> bytes:
        points = [*metrics.of_service(self._engine), *metrics.of_cluster(self.cluster())]
        for name, hosted in list(self._engine.triggers.items()):
            snapshot = Snapshot.of(hosted)
            drift = await asyncio.to_thread(_drift_report, snapshot, self._drifts[name], None)
            points += await asyncio.to_thread(metrics.of_trigger, name, snapshot, drift, self.labelling.latest(name))
        return await asyncio.to_thread(metrics.exposition, points)


def _drift_report(snapshot: Snapshot, drift: Drift, step: float | None) -> dict[str, Any]:
    models = {}
    paths = {}
    if snapshot.program:
        models = drift.latest.get(snapshot.program.menu_hash, {})
        paths = bands(snapshot, snapshot.program, step)
    alarms = [own["status"] in ("drifted", "high", "low", "silent") for own in (*models.values(), *paths.values())]
    return {"drifted": any(alarms), "limit": LIMIT, "models": models, "paths": paths}


@contextlib.contextmanager
def _logged(message: str) -> Iterator[None]:
    """Work in the background must go on with the other triggers."""
    try:
        yield
    except Exception as error:
        log_failure(message, error)
