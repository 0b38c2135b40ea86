"""Running the service."""

import asyncio
import contextlib
import gc
import logging
import socket
import sys
from collections.abc import Iterator

import uvicorn
import uvloop

from ..engine import Engine
from ..errors import Conflict
from ..jobs import Jobs
from ..monitor.monitor import Monitor
from ..settings import Settings
from ..store.database import Database
from ..warmup import warm_up
from .access import is_loopback, stored_token
from .app import App
from .protocol import Connection


def serve(settings: Settings) -> None:
    """Serve until SIGINT or SIGTERM, then finish the requests under way."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    with contextlib.closing(Database(settings.data)) as database, _bound(settings) as listener:
        host, port = listener.getsockname()[:2]
        token = settings.token
        if token is None and not is_loopback(host):
            token, fresh = stored_token(settings.data)
            kept_in = f"It is kept in {settings.data / 'token'}"
            _say(f"Generated a token, shown only now: {token}\n{kept_in}" if fresh else f"A token is needed. {kept_in}")
        _say("Loading kernels; the first start on a machine compiles them, which takes some seconds")
        warm_up()
        address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        uvloop.run(_run(settings, database, listener, token, address))


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextlib.contextmanager
def _bound(settings: Settings) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_INET6 if ":" in settings.host else socket.AF_INET) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((settings.host, settings.port))
        except OSError as error:
            raise Conflict(f"cannot listen on {settings.host}:{settings.port}: {error.strerror}") from None
        yield listener


async def _run(
    settings: Settings, database: Database, listener: socket.socket, token: str | None, address: str
) -> None:
    engine = Engine(settings, database)
    await engine.start()
    jobs = Jobs(engine)
    monitor = Monitor(engine, jobs)
    await monitor.start()

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            gc.freeze()  # Numba leaves a large heap, which every full collection would walk.
            _say(f"eventsieve is ready at {address}")

        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            engine.stop_waiting()
            await super().shutdown(sockets)
            await jobs.close()
            await monitor.close()
            await asyncio.shield(engine.close())

    config = uvicorn.Config(
        App(engine, jobs, monitor, token),
        http=Connection,  # type: ignore[arg-type]
        ws="none",
        interface="asgi3",
        lifespan="off",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=20,
    )
    await Server(config).serve([listener])
