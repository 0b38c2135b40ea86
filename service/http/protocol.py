"""uvicorn's HTTP protocol, with a way for a request's body to go from the socket straight into its buffer.

Through ASGI a body is copied four times, which costs more than judging it. uvicorn still parses every request's
head and writes every response; only the rest of a body of stated length is diverted.
"""

import asyncio
from typing import Any, Protocol

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

#: Where a request's `scope["state"]` has its `Connection`.
CONNECTION = "eventsieve.connection"

# Reads on one event loop never overlap, and the parser copies what it keeps.
_HEAD_BYTES = 1 << 15


class Sink(Protocol):
    def space(self, most: int) -> memoryview:
        """Where the next bytes go."""

    def advance(self, count: int) -> None:
        """So many have arrived there. It must not raise."""


class Connection(asyncio.BufferedProtocol):
    _scratch = memoryview(bytearray(_HEAD_BYTES))

    def __init__(self, **arguments: Any) -> None:
        self._http = http = HttpToolsProtocol(**arguments)
        http.app_state = {**http.app_state, CONNECTION: self}
        self._sink: Sink | None = None
        self._left = 0
        self._poured: asyncio.Future[bool]

    def pour(self, sink: Sink, count: int) -> asyncio.Future[bool]:
        """Divert the last `count` bytes of the current body. The result says whether they all came."""
        self._sink, self._left, self._poured = sink, count, self._http.loop.create_future()
        self._http.flow.resume_reading()
        return self._poured

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._sink.space(self._left) if self._sink else self._scratch

    def buffer_updated(self, nbytes: int) -> None:
        http = self._http
        if self._sink is None:
            http.data_received(self._scratch[:nbytes])  # type: ignore[arg-type]
            if nbytes == _HEAD_BYTES and http.cycle and http.cycle.more_body and not http.cycle.response_complete:
                http.flow.pause_reading()  # Until the application has had its chance to divert the rest.
            return
        self._left -= nbytes
        self._sink.advance(nbytes)
        if not self._left:
            http.on_message_complete()
            http.parser = httptools.HttpRequestParser(http)  # The old one still waits for the diverted bytes.
            self._end(True)

    def _end(self, whole: bool) -> None:
        self._sink = None
        if not self._poured.done():
            self._poured.set_result(whole)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._http.connection_made(transport)  # type: ignore[arg-type]

    def connection_lost(self, exc: Exception | None) -> None:
        self._http.connection_lost(exc)
        self._http.app_state = {}
        if self._sink:
            self._end(False)

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()
