"""The bodies of requests that carry events."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...events.arrow.batch import END_OF_STREAM, Batch
from ...events.formats.registry import Format

ARROW = {"Content-Type": Format.ARROW_STREAM.value}
#: A request holds about this many bytes of events, in record batches small enough to stay in the server's cache.
_REQUEST_BYTES, _BATCH_BYTES = 1 << 24, 1 << 20
#: Up to this size, joining a request's messages costs less than a write for each.
_JOINED_BYTES = 1 << 17


def bodies(batches: Iterator[Batch], skipped: int = 0) -> Iterator[dict[str, Any]]:
    """The arguments of requests that carry the batches, but for their first `skipped` events."""
    parts: list[bytes | memoryview] = []
    size, layout = 0, None

    def body() -> dict[str, Any]:
        content = [*parts, END_OF_STREAM]
        content = [b"".join(content)] if size < _JOINED_BYTES else content
        return {"content": content, "headers": ARROW | {"Content-Length": str(sum(map(len, content)))}}

    for batch in batches:
        for piece in _pieces(batch):
            if skipped:
                first, skipped = skipped, max(skipped - piece.rows, 0)
                if first >= piece.rows:
                    continue
                piece = piece.take(np.arange(first, piece.rows))
            if parts and (piece.layout is not layout or size >= _REQUEST_BYTES):
                yield body()
                parts, size = [], 0
            layout = piece.layout
            parts += [*([] if parts else [layout.message]), piece.message()]
            size += len(parts[-1])
    if parts:
        yield body()


def _pieces(batch: Batch) -> Iterator[Batch]:
    layout, arrow = batch.layout, batch.arrow
    size = batch.rows * layout.row_bits // 8 if layout.flat else arrow.nbytes
    step = max(batch.rows * max(_BATCH_BYTES, 8192 * len(layout.names)) // max(size, 1), 1)
    if 3 * step >= 2 * batch.rows:
        yield batch
        return
    for start in range(0, batch.rows, step):
        if layout.shares_values:  # A slice would drag every value of the whole along.
            yield batch.take(np.arange(start, min(start + step, batch.rows)))
        else:
            yield Batch.of(arrow.slice(start, step), layout)
