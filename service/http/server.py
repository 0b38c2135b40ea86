"""Running the service."""

import asyncio
import contextlib
import socket
import ssl
import sys
from collections.abc import Iterator

import uvicorn
import uvloop

from ...events.errors import Invalid
from ..engine import Engine
from ..errors import Conflict
from ..logs import log, start_logging
from ..monitor.monitor import Monitor
from ..settings import Settings
from ..store.database import Database
from ..training.jobs import Jobs
from ..warmup import warm_up
from .access import Access
from .app import App
from .protocol import Connection


def serve(settings: Settings) -> None:
    """Serve until SIGINT or SIGTERM, then finish the requests under way."""
    start_logging(settings.log_level)
    _check_certificate(settings)
    with contextlib.closing(Database(settings.data)) as database, _bound(settings) as listener:
        host, port = listener.getsockname()[:2]
        access = Access(settings, host, _say)
        _say("Loading kernels; the first start on a machine compiles them, which takes some seconds")
        warm_up()
        scheme = "https" if settings.tls_cert else "http"
        address = f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"
        uvloop.run(_run(settings, database, listener, access, address))


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _check_certificate(settings: Settings) -> None:
    if settings.tls_cert:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(settings.tls_cert, settings.tls_key, password="")
        except OSError as error:
            raise Invalid(
                f"cannot use the TLS certificate and its key, which must be plain PEM files: {error}"
            ) from None


@contextlib.contextmanager
def _bound(settings: Settings) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_INET6 if ":" in settings.host else socket.AF_INET) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((settings.host, settings.port))
        except OSError as error:
            raise Conflict(f"cannot listen on {settings.host}:{settings.port}: {error.strerror}") from None
        yield listener


async def _run(settings: Settings, database: Database, listener: socket.socket, access: Access, address: str) -> None:
    # The loop's own handler would log the text of an error, and the arguments of the callback that raised it.
    asyncio.get_running_loop().set_exception_handler(
        lambda _, context: log.error("a task of the event loop failed", exc_info=context.get("exception"))
    )
    engine = Engine(settings, database)
    await engine.start()
    jobs = Jobs(engine)
    cluster = None
    if settings.kafka:
        from ..kafka.cluster import Cluster

        cluster = Cluster(settings.kafka, engine)
    monitor = Monitor(engine, jobs, cluster.status if cluster else None)
    await monitor.start()

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            log.info("started", extra={"fields": {"address": address, "data": str(settings.data)}})
            _say(f"eventsieve is ready at {address}")

        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            log.info("stopping")
            engine.stop_waiting()
            await super().shutdown(sockets)
            if cluster:
                await cluster.close()
            await jobs.close()
            await monitor.close()
            await asyncio.shield(engine.close())
            log.info("stopped")

    config = uvicorn.Config(
        App(engine, jobs, monitor, access),
        http=Connection,  # type: ignore[arg-type]
        ws="none",
        interface="asgi3",
        lifespan="off",
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
        log_config=None,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=20,
    )
    await Server(config).serve([listener])
