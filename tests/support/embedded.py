"""The service inside the test's own process, where its clock and its threads can be reached."""

import contextlib

import httpx

from eventsieve.service.engine import Engine
from eventsieve.service.http.access import Access
from eventsieve.service.http.app import App
from eventsieve.service.monitor.monitor import Monitor
from eventsieve.service.settings import Settings
from eventsieve.service.store.database import Database
from eventsieve.service.training.jobs import Jobs


@contextlib.asynccontextmanager
async def embedded(folder):
    """The engine of a service on the caller's event loop, and a client of it."""
    settings = Settings(data=folder)
    with contextlib.closing(Database(folder)) as database:
        engine = Engine(settings, database)
        await engine.start()
        jobs = Jobs(engine)
        monitor = Monitor(engine, jobs)
        transport = httpx.ASGITransport(App(engine, jobs, monitor, Access(settings, "127.0.0.1", print)))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
            try:
                yield engine, http
            finally:
                await jobs.close()
                await monitor.close()
                await engine.close()
