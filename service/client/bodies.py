"""The bodies of requests that carry events."""

from collections.abc import Iterator
from typing import Any

from ...events.arrow.batch import END_OF_STREAM, Batch
from ...events.formats.registry import Format
from ..pieces import pieces

ARROW = {"Content-Type": Format.ARROW_STREAM.value}
#: A request holds about this many bytes of events, in record batches small enough to stay in the server's cache.
_REQUEST_BYTES, _BATCH_BYTES = 1 << 24, 1 << 20
#: Up to this size, joining a request's messages costs less than a write for each.
_JOINED_BYTES = 1 << 17


def bodies(batches: Iterator[Batch], skipped: int = 0) -> Iterator[dict[str, Any]]:
    """The arguments of requests that carry the batches, but for their first `skipped` events."""
    parts: list[bytes | memoryview] = []
    size = 0
    layout = None
    for piece in pieces(batches, skipped, lambda batch: max(_BATCH_BYTES, 8192 * len(batch.layout.names))):
        if parts and (piece.layout is not layout or size >= _REQUEST_BYTES):
            yield _body(parts, size)
            parts = []
        if not parts:
            layout = piece.layout
            parts = [layout.message]
            size = 0
        parts.append(piece.message())
        size += len(parts[-1])
    if parts:
        yield _body(parts, size)


def _body(parts: list[bytes | memoryview], size: int) -> dict[str, Any]:
    content = [*parts, END_OF_STREAM]
    if size < _JOINED_BYTES:
        content = [b"".join(content)]
    return {"content": content, "headers": ARROW | {"Content-Length": str(sum(map(len, content)))}}
