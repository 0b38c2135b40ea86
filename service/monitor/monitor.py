"""Answers every question about what the triggers are doing."""

import time
from typing import Any

from ..engine import Engine
from ..jobs import Jobs
from .metrics import registry_of


class Monitor:
    def __init__(self, engine: Engine, jobs: Jobs) -> None:
        self._engine, self._jobs, self.metrics = engine, jobs, registry_of(engine)

    async def start(self) -> None:
        """Called once the engine has started, before any request."""

    async def close(self) -> None:
        """Called after the last request, while the engine can still write."""

    def rates(self, name: str, window: float | None) -> dict[str, Any]:
        station = self._engine.station(name)
        with self._engine.database.reading() as connection:
            rates = station.ledger.rates(connection, window, time.time())
        for path, threshold in (station.trigger.thresholds_in(station.ledger.state) if station.trigger else {}).items():
            rates["paths"][path]["threshold"] = threshold
        return rates | {"menu": station.trigger.program.legend.menu if station.trigger else None}

    def thresholds(self, name: str, window: float | None) -> list[dict[str, Any]]:
        with self._engine.database.reading() as connection:
            return self._engine.station(name).ledger.threshold_history(
                connection, time.time() - window if window else 0
            )
