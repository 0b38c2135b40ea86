"""A connection that serves plain requests for `handlers` itself, and leaves everything else to uvicorn.

Through ASGI a request costs a task and several dictionaries, and its body is copied four times; that is more than
judging it costs. Here the same handlers run straight from the socket's callbacks, and the body lands in its buffer.
The connection also ends any request, on any route, that stalls.
"""

import asyncio
import time
from collections.abc import Coroutine
from http import HTTPStatus
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ...events.errors import Unreadable
from ...events.formats.registry import Format
from ..errors import HeadTooLarge, Stalled
from ..logs import log
from ..store.keys import Answer
from . import request_log
from .access import ADMIN, INGEST
from .app import App
from .body import BROKEN_OFF, Body
from .heads import Head, direct_head, without_upgrade

_OK = {form: b"HTTP/1.1 200 OK\r\ncontent-type: %s\r\ncontent-length: %%d\r\n" % form.value.encode() for form in Format}
_SCOPES = INGEST, ADMIN
_DIRECT_HEAD = 4096
MAX_HEAD = 1 << 16
#: A request has stalled when fewer bytes than this arrive in a whole period.
_PROGRESS = 1024


class _Uvicorn(HttpToolsProtocol):
    #: Whether its parser is between two requests.
    between = True
    #: Whether the connection is serving a request itself.
    direct = False
    stopping = False
    #: The bytes of an unfinished head; None outside one.
    head_bytes: int | None = None

    def on_message_begin(self) -> None:
        self.between = False
        self.head_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self.head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self.between = True
        super().on_message_complete()

    def shutdown(self) -> None:
        self.stopping = True
        if not self.direct:
            super().shutdown()
            if self.scheme == "https" and not self.answering:  # An idle client never answers TLS's close_notify.
                self.loop.call_later(1, self.transport.abort)

    @property
    def answering(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete


class Connection(asyncio.BufferedProtocol):
    # Reads on one event loop never overlap, and whatever is kept of them is copied.
    _scratch = bytearray(1 << 15)
    _scratch_view = memoryview(_scratch)

    def __init__(self, **arguments: Any) -> None:
        self._http = _Uvicorn(**arguments)
        self._app: App = arguments["config"].app
        self._reservation = self._app.engine.memory.reservation()
        self._period = self._app.engine.settings.max_stall_seconds
        # The request that it is serving itself.
        self._handling: Coroutine[Any, Any, Answer] | None = None
        self._head: Head
        self._began = 0.0
        #: The start of the current body; how much of it is still on the socket, and where that goes, if anywhere.
        self._first = self._scratch_view
        self._left = 0
        self._body: Body | None = None
        self._filled: asyncio.Future[None]
        #: Whether the connection must close if the answer comes before the whole body.
        self._close_if_early = False
        #: What a client sent ahead of the current answer.
        self._pipelined = b""
        #: Since the last check: the bytes heard, the bytes then unsent, and the seconds spent idle before.
        self._heard = self._unsent = 0
        self._idle = 0.0

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport
        self._http.connection_made(transport)
        self._timer = self._http.loop.call_later(self._period, self._check)

    def _check(self) -> None:
        """End a connection whose client has stopped sending its request or reading its answer, or is long idle."""
        http = self._http
        heard = self._heard
        unsent = self._unsent
        self._heard = 0
        self._unsent = self._transport.get_write_buffer_size()
        self._timer = http.loop.call_later(self._period, self._check)
        self._idle = 0 if heard or self._unsent or http.direct or http.answering else self._idle + self._period
        if self._unsent:
            if self._unsent == unsent and not heard:
                log.info("closed a connection whose answer has lain unread for %g seconds", self._period)
                self._transport.abort()
        elif http.flow.read_paused or (http.answering and http.cycle.waiting_for_100_continue):
            self._heard = _PROGRESS  # The wait is not the client's doing.
        elif heard < _PROGRESS and (self._left or not http.between):
            self._end(Stalled(f"less than {_PROGRESS} bytes of the request came in {self._period:g} seconds; retry it"))
        elif self._idle >= http.timeout_keep_alive:
            self._transport.close()

    def _end(self, error: Exception) -> None:
        """Refuse the request that is arriving, and close."""
        http = self._http
        if self._body:
            self._body = None
            self._close_if_early = True
            return self._filled.set_exception(error)
        if http.head_bytes is not None and not http.answering:
            request_id = request_log.request_id({})
            self._send(*self._refusal(request_id, "", "", time.monotonic(), error), request_id, True)
        elif http.answering and not http.cycle.response_started and not http.pipeline:
            http.cycle.keep_alive = False
            http.cycle.scope["cut_off"] = error  # type: ignore[typeddict-unknown-key]
            http.cycle.message_event.set()
        else:
            self._transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._http.connection_lost(exc)
        if self._body:
            self._body = None
            self._filled.set_exception(Unreadable(BROKEN_OFF))
        elif not self._handling:
            self._reservation.release()

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()
        if not self._handling:
            self._reservation.release()

    def get_buffer(self, sizehint: int) -> memoryview:
        if self._body:
            return self._body.space(self._left)
        return self._scratch_view[: self._left] if self._left else self._scratch_view

    def buffer_updated(self, nbytes: int) -> None:
        if not self._left:
            self._heard += _PROGRESS if self._http.between else nbytes
            return self._received(self._scratch, self._scratch_view, nbytes)
        self._heard += nbytes
        self._left -= nbytes  # Without a body to go to, these belong to a request that has been refused.
        if self._body:
            self._body.advance(nbytes)
            if not self._left:
                self._body = None
                self._filled.set_result(None)

    def _received(self, data: bytes | bytearray, view: memoryview, size: int) -> None:
        http = self._http
        if http.direct:
            self._pipelined += view[:size]
            return http.flow.pause_reading()
        free = http.between and (http.cycle is None or http.cycle.response_complete) and not http.flow.write_paused
        start = data.find(b"\r\n\r\n", 0, min(size, _DIRECT_HEAD)) + 4 if free else 0
        if start < 4:
            return self._pass_on(view[:size])
        text = view[:start].tobytes()
        head = direct_head(text)
        if head is None:
            return self._pass_on(memoryview(without_upgrade(text) + view[start:size]))
        if http.timeout_keep_alive_task:
            http._unset_keepalive_if_required()
        end = start + head.length
        self._first = view[start : min(end, size)]
        self._left = max(end - size, 0)
        self._head = head
        self._began = time.monotonic()
        # A client that waits for 100 Continue may or may not send its body once it is refused.
        self._close_if_early = b"expect" in head.headers
        if end < size:
            self._pipelined = view[end:size].tobytes()
        http.direct = True
        try:
            self._app.access.check(head.headers, _SCOPES)
        except Exception as error:
            return self._refuse(error)
        self._handling = head.handler(self._app.engine, head.name, head.headers, self._fill, self._reservation, None)
        self._step()

    def _pass_on(self, data: memoryview) -> None:
        http = self._http
        continued = http.head_bytes is not None
        http.data_received(data)  # type: ignore[arg-type]
        if continued and http.head_bytes is not None:  # uvicorn would collect a head of any size.
            http.head_bytes += len(data)
            if http.head_bytes > MAX_HEAD:
                self._end(HeadTooLarge(f"the request's address and headers are longer than {MAX_HEAD:,} bytes"))

    async def _fill(self, body: Body) -> None:
        """Handlers ask for the body before they first wait, so its start is still in the scratch buffer."""
        body.append(self._first)
        if self._left:
            if self._close_if_early:
                self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            self._body = body
            self._filled = self._http.loop.create_future()
            await self._filled

    def _step(self, _: object = None) -> None:
        """Run the handler until it waits, as a task would, but without a turn of the loop to start."""
        try:
            awaited = self._handling.send(None)  # type: ignore[union-attr]
        except StopIteration as finished:
            form, content, headers = finished.value
            head = _OK[form] % len(content)
            if headers:
                head += "".join([f"{name}: {value}\r\n" for name, value in headers.items()]).encode()
            request_id = request_log.request_id(self._head.headers)
            if self._app.verbose:
                request_log.record(request_id, "POST", self._head.path, 200, self._began, True)
            # At the end of this turn of the loop: handlers run faster back to back than between system calls.
            self._http.loop.call_soon(self._write, head, content, request_id)
        except Exception as error:
            self._refuse(error)
        else:
            awaited._asyncio_future_blocking = False
            awaited.add_done_callback(self._step)

    def _refuse(self, error: Exception) -> None:
        request_id = request_log.request_id(self._head.headers)
        self._http.loop.call_soon(
            self._write, *self._refusal(request_id, "POST", self._head.path, self._began, error), request_id
        )

    def _refusal(
        self, request_id: bytes, method: str, path: str, began: float, error: Exception
    ) -> tuple[bytes, bytes]:
        response = self._app.refuse(request_id, method, path, began, error)
        status = b"HTTP/1.1 %d %s\r\n" % (response.status_code, HTTPStatus(response.status_code).phrase.encode())
        return status + b"".join([b"%s: %s\r\n" % pair for pair in response.raw_headers]), bytes(response.body)

    def _write(self, head: bytes, content: bytes, request_id: bytes) -> None:
        http = self._http
        http.direct = False
        pipelined = self._pipelined
        self._pipelined = b""
        self._handling = None
        sent = self._send(head, content, request_id, http.stopping or bool(self._left and self._close_if_early))
        if not (sent and http.flow.write_paused):  # An answer that the client is slow to read stays reserved.
            self._reservation.release()
        if sent and pipelined:
            http.flow.resume_reading()
            self._received(pipelined, memoryview(pipelined), len(pipelined))

    def _send(self, head: bytes, content: bytes, request_id: bytes, last: bool) -> bool:
        """Returns whether the connection stays open."""
        if self._transport.is_closing():
            return False
        for pair in self._http.server_state.default_headers:
            head += b"%s: %s\r\n" % pair
        if last:
            self._transport.write(b"%sx-request-id: %s\r\nconnection: close\r\n\r\n%s" % (head, request_id, content))
            self._transport.close()
            return False
        self._transport.write(b"%sx-request-id: %s\r\n\r\n%s" % (head, request_id, content))
        return True
