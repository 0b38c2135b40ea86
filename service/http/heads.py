"""Recognising the head of a request that a connection can serve itself."""

import contextlib
import re
from typing import NamedTuple

import httptools

from . import handlers
from .body import Headers

#: The headers that differ in every request. The rest of a client's heads is the same, and is parsed once.
_OWN = re.compile(rb"\r\n(idempotency-key|x-request-id): *([!-~]+)(?=\r\n)", re.IGNORECASE)
_UPGRADE = re.compile(rb"\r\nupgrade:[^\r\n]*", re.IGNORECASE)
_REMEMBERED = 1024


class Head(NamedTuple):
    handler: handlers.Handler
    name: str
    path: str
    length: int
    headers: Headers


_heads: dict[bytes, Head | None] = {}


def direct_head(text: bytes) -> Head | None:
    """A request's head, if it is a POST to a route of `handlers`, of stated length, on a connection that stays open."""
    if text in _heads:
        return _heads[text]
    parts = _OWN.split(text)
    shared = b"".join(parts[::3])
    if shared not in _heads:
        if len(_heads) >= _REMEMBERED:
            _heads.clear()
        _heads[shared] = _parsed(without_upgrade(shared))
    head = _heads[shared]
    if head is None:
        return None
    headers = head.headers.copy()
    for at in range(1, len(parts), 3):
        headers[parts[at].lower()] = parts[at + 1]
    return Head(*head[:4], headers)


def without_upgrade(text: bytes) -> bytes:
    """Declines an offer of another protocol, such as Java's client makes. The parser would take the body for that."""
    return _UPGRADE.sub(b"", text)


class _Reader:
    def __init__(self) -> None:
        self.url = b""
        self.headers: Headers = {}

    def on_url(self, url: bytes) -> None:
        self.url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value.rstrip(b" \t")


def _parsed(text: bytes) -> Head | None:
    reader = _Reader()
    parser = httptools.HttpRequestParser(reader)
    with contextlib.suppress(httptools.HttpParserError, httptools.HttpParserUpgrade):
        parser.feed_data(text)
        headers = reader.headers
        path = reader.url.decode("latin-1")
        route = handlers.route(path)
        plain = text.startswith(b"POST ") and parser.get_http_version() == "1.1" and b"transfer-encoding" not in headers
        if route and plain and b"close" not in headers.get(b"connection", b"").lower() and b"content-length" in headers:
            return Head(*route, path, int(headers[b"content-length"]), headers)
    return None
