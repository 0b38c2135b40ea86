"""Receiving a request's body into a pooled buffer, and decoding Arrow batches from it as they arrive."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator

import numpy as np
import xxhash

from ...events.arrow.batch import Batch
from ...events.arrow.ipc import StreamDecoder
from ...events.errors import TooLarge
from ...events.formats.dialect import Dialect
from ...events.formats.hints import Hints
from ...events.formats.registry import Format, decode, is_quick, recognise
from ...events.kernels.jit import Array, aligned
from ..capacity import Reservation
from .media import stated_format

Headers = dict[bytes, bytes]
#: Puts a request's bytes into a body.
Fill = Callable[["Body"], Awaitable[None]]
BROKEN_OFF = "the connection closed before the body was complete"

#: Idle buffers by their size, a power of two. Fresh memory costs a page fault every 4 kB, more than judging it.
_idle: defaultdict[int, list[Array]] = defaultdict(list)
_IDLE_BYTES_A_SIZE = 1 << 26
_READ_AHEAD = 1 << 16
_SMALL_BATCHES = 1 << 20
#: A body up to this size decodes quickly enough for the event loop, unless its format compresses.
_SMALL = 1 << 14


def _borrow(size: int) -> Array:
    size = 1 << max(size - 1, _READ_AHEAD - 1).bit_length()
    return _idle[size].pop() if _idle[size] else aligned(size, np.uint8)


class Body:
    """Call `release` once nothing reads it any more; after a failure, when a thread still might, just drop it."""

    def __init__(
        self, headers: Headers, reservation: Reservation, limit: int | None = None, fingerprinted: bool = False
    ) -> None:
        self._reservation = reservation
        self._limit = min(limit, reservation.max_body) if limit else reservation.max_body
        self._hash = xxhash.xxh3_128() if fingerprinted else None
        self._length = int(headers[b"content-length"]) if b"content-length" in headers else None
        self._check(self._length or 0)
        self._memory = _borrow(self._length or 0)
        self._end = self.received = 0
        self._view = self._memory.data
        self._decoder: StreamDecoder | None = None
        self._offer: Callable[[Batch], bool | None] | None = None
        self._failure: Exception | None = None
        self.form: Format | None = None

    def _check(self, size: int) -> None:
        if size > self._limit:
            raise TooLarge(f"the body is larger than {self._limit:,} bytes; send it in smaller parts")
        self._reservation.hold(size + _READ_AHEAD)

    def is_within(self, size: int) -> bool:
        """Whether its stated length is at most this."""
        return self._length is not None and self._length <= size

    def expect_table(self, headers: Headers, offer: Callable[[Batch], bool | None] | None = None) -> None:
        """`offer` gets each batch that is ready early, and says whether the batches so far may be overwritten."""
        self.form = stated_format(headers)
        if offer and self.form is Format.ARROW_STREAM and b"content-encoding" not in headers:
            self._decoder = StreamDecoder(self._reservation)
            self._offer = offer

    async def receive(self, fill: Fill) -> None:
        await fill(self)
        if self._failure:
            raise self._failure

    def append(self, data: bytes | memoryview) -> None:
        end = self._end + len(data)
        if self._length is None:
            self._check(self.received + len(data))
            if end > len(self._memory):
                larger = _borrow(end)
                larger[: self._end] = self.data
                self._memory = larger
                self._view = larger.data
        self._view[self._end : end] = data
        self.advance(len(data))

    def space(self, most: int) -> memoryview:
        """Where the next bytes of a body of stated length go. Call `advance` once they are there."""
        decoder = self._decoder
        if most > _READ_AHEAD and decoder:
            # Stop soon after a large batch, so that little has to move when it is done; take small ones many at once.
            size = max(decoder.lacking, _SMALL_BATCHES)
            most = min(most, max(decoder.start + size - self._end, 0) + _READ_AHEAD)
        return self._view[self._end : self._end + most]

    def advance(self, count: int) -> None:
        if self._hash:  # Now, because judged batches are overwritten.
            self._hash.update(self._view[self._end : self._end + count])
        self._end += count
        self.received += count
        decoder = self._decoder
        offer = self._offer
        if decoder is None or offer is None:
            return
        try:
            spent: bool | None = False
            while batch := decoder.next(self._memory, self._end):
                spent = offer(batch)
        except Exception as error:  # It is raised once the client has finished sending, and can hear it.
            self._failure = error
            self._decoder = None
            return
        if spent and self._end - decoder.start > 8:  # The next batch lands on this one, which is still in cache.
            self._view[: self._end - decoder.start] = self._view[decoder.start : self._end]
            self._end -= decoder.start
            decoder.start = 0

    @property
    def data(self) -> Array:
        return self._memory[: self._end]

    @property
    def fingerprint(self) -> bytes:
        return self._hash.digest() if self._hash else b""

    def table_format(self) -> Format:
        """The stated format, unless the data plainly is another: people mix up the two Arrow formats."""
        if self.form in (None, Format.ARROW_FILE, Format.ARROW_STREAM):
            self.form = recognise(self._view[: min(self._end, 256)].tobytes(), self.form or Format.CSV)
        return self.form

    def rest(self, hints: Hints, dialect: Dialect | None = None) -> tuple[Iterator[Batch] | None, bool]:
        """The batches not offered yet, if there may be any, and whether they are cheap to decode."""
        decoder = self._decoder
        if decoder and decoder.layout:
            if decoder.done(self._memory, self._end):
                return None, True
            return decoder.rest(self._memory, self._end), decoder.is_cheap(self._memory, self._end)
        form = self.table_format()
        hints = hints.using(dialect)
        small = self._end <= _SMALL and is_quick(self.data, form, hints)
        return decode(self.data, form, hints, self._reservation), small

    def release(self) -> None:
        idle = _idle[len(self._memory)]
        if (len(idle) + 1) * len(self._memory) <= _IDLE_BYTES_A_SIZE:
            idle.append(self._memory)
