"""A connection that serves plain requests to the two hot routes itself, and leaves everything else to uvicorn.

Through ASGI a request costs a task and several dictionaries, and its body is copied four times; that is more than
judging it costs. Here the same handlers run straight from the socket's callbacks, and the body lands in its buffer.
"""

import asyncio
import contextlib
from collections.abc import Coroutine
from functools import lru_cache
from http import HTTPStatus
from typing import Any, NamedTuple

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ...events.errors import Unreadable
from ...events.formats import Format
from . import hot, problems
from .app import App
from .body import BROKEN_OFF, Body, Headers

_OK = {form: b"HTTP/1.1 200 OK\r\ncontent-type: %s\r\ncontent-length: %%d\r\n" % form.value.encode() for form in Format}
_MAX_HEAD = 4096


class _Head(NamedTuple):
    handler: hot.Handler
    name: str
    headers: Headers
    length: int


class _HeadReader:
    def __init__(self) -> None:
        self.url = b""
        self.pairs: list[tuple[bytes, bytes]] = []

    def on_url(self, url: bytes) -> None:
        self.url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self.pairs.append((name.lower(), value.rstrip(b" \t")))


@lru_cache(maxsize=1024)
def _hot_head(text: bytes) -> _Head | None:
    """A request's head, if it is a POST to a hot route, of stated length, on a connection that stays open."""
    reader = _HeadReader()
    parser = httptools.HttpRequestParser(reader)
    with contextlib.suppress(httptools.HttpParserError, httptools.HttpParserUpgrade):
        parser.feed_data(text)
        headers, route = dict(reader.pairs), hot.route(reader.url.decode("latin-1"))
        plain = text.startswith(b"POST ") and parser.get_http_version() == "1.1" and b"transfer-encoding" not in headers
        if route and plain and b"close" not in headers.get(b"connection", b"").lower() and b"content-length" in headers:
            return _Head(*route, headers, int(headers[b"content-length"]))
    return None


class _Uvicorn(HttpToolsProtocol):
    #: Whether its parser is between two requests, and whether the connection is serving one itself.
    between, lent = True, False
    stopping = False

    def on_message_begin(self) -> None:
        self.between = False
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self.between = True
        super().on_message_complete()

    def shutdown(self) -> None:
        self.stopping = True
        if not self.lent:
            super().shutdown()


class Connection(asyncio.BufferedProtocol):
    # Reads on one event loop never overlap, and whatever is kept of them is copied.
    _scratch = bytearray(1 << 15)
    _scratch_view = memoryview(_scratch)

    def __init__(self, **arguments: Any) -> None:
        self._http = _Uvicorn(**arguments)
        self._app: App = arguments["config"].app
        self._handling: Coroutine[Any, Any, tuple[Format, bytes]] | None = None
        #: The start of the current body; how much of it is still on the socket, and where that goes, if anywhere.
        self._first, self._left = self._scratch_view, 0
        self._body: Body | None = None
        self._filled: asyncio.Future[None]
        self._continue = False
        #: What a client sent ahead of the current answer.
        self._ahead = b""
        self._heard = False

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport
        self._http.connection_made(transport)
        self._watch = self._http.loop.call_later(self._http.timeout_keep_alive, self._check_idle)

    def _check_idle(self) -> None:
        """Close a connection that has been silent for a whole period while nothing was owed to it."""
        http = self._http
        owed = (http.lent and not self._body) or (http.cycle and not http.cycle.response_complete)
        if self._heard or owed or self._transport.get_write_buffer_size():
            self._heard, self._watch = bool(owed), http.loop.call_later(http.timeout_keep_alive, self._check_idle)
        else:
            self._transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        self._http.connection_lost(exc)
        if self._body:
            self._body = None
            self._filled.set_exception(Unreadable(BROKEN_OFF))

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()

    def get_buffer(self, sizehint: int) -> memoryview:
        if self._body:
            return self._body.space(self._left)
        return self._scratch_view[: self._left] if self._left else self._scratch_view

    def buffer_updated(self, nbytes: int) -> None:
        self._heard = True
        if not self._left:
            return self._received(self._scratch, self._scratch_view, nbytes)
        self._left -= nbytes  # Without a body to go to, these belong to a request that has been refused.
        if self._body:
            self._body.advance(nbytes)
            if not self._left:
                self._body = None
                self._filled.set_result(None)

    def _received(self, data: bytes | bytearray, view: memoryview, size: int) -> None:
        http = self._http
        if http.lent:
            self._ahead += view[:size]
            return http.flow.pause_reading()
        free = http.between and (http.cycle is None or http.cycle.response_complete) and not http.flow.write_paused
        start = data.find(b"\r\n\r\n", 0, min(size, _MAX_HEAD)) + 4 if free else 0
        if start < 4 or (head := _hot_head(view[:start].tobytes())) is None:
            return http.data_received(view[:size])  # type: ignore[arg-type]
        if http.timeout_keep_alive_task:
            http._unset_keepalive_if_required()
        end = start + head.length
        self._first, self._left, self._continue = (
            view[start : min(end, size)],
            max(end - size, 0),
            b"expect" in head.headers,
        )
        if end < size:
            self._ahead = view[end:size].tobytes()
        http.lent, self._handling = True, self._app.serve(head.handler, head.name, head.headers, self._fill)
        self._step()

    async def _fill(self, body: Body) -> None:
        """Handlers ask for the body before they first wait, so its start is still in the scratch buffer."""
        body.append(self._first)
        if self._left:
            if self._continue:
                self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            self._body, self._filled = body, self._http.loop.create_future()
            await self._filled

    def _step(self, _: object = None) -> None:
        """Run the handler until it waits, as a task would, but without a turn of the loop to start."""
        try:
            awaited = self._handling.send(None)  # type: ignore[union-attr]
        except StopIteration as finished:
            form, content = finished.value
            self._answer(_OK[form] % len(content), content)
        except Exception as error:
            response = problems.answer(error)
            status = b"HTTP/1.1 %d %s\r\n" % (response.status_code, HTTPStatus(response.status_code).phrase.encode())
            self._answer(status + b"".join([b"%s: %s\r\n" % pair for pair in response.raw_headers]), response.body)
        else:
            awaited._asyncio_future_blocking = False
            awaited.add_done_callback(self._step)

    def _answer(self, head: bytes, content: bytes | memoryview) -> None:
        # At the end of this turn of the loop: handlers run faster back to back than between system calls.
        self._handling = None
        self._http.loop.call_soon(self._write, head, content)

    def _write(self, head: bytes, content: bytes | memoryview) -> None:
        http, ahead = self._http, self._ahead
        http.lent, self._ahead = False, b""
        if self._transport.is_closing():
            return
        for pair in http.server_state.default_headers:
            head += b"%s: %s\r\n" % pair
        # A client that waited for leave to send its body may now skip it, and nothing would tell the two apart.
        if http.stopping or (self._left and self._continue):
            self._transport.write(b"%sconnection: close\r\n\r\n%s" % (head, content))
            return self._transport.close()
        self._transport.write(b"%s\r\n%s" % (head, content))
        if ahead:
            http.flow.resume_reading()
            self._received(ahead, memoryview(ahead), len(ahead))
