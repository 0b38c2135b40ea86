"""Messages that hold events, as whole Arrow streams, and dead letters."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...events.arrow.batch import END_OF_STREAM, Batch
from ...events.errors import TooLarge
from ...events.kernels.jit import Array
from .writing import Outgoing

#: Events are split into messages below Kafka's default limit, whatever the topic allows.
USUAL_BYTES = 900_000
#: A header: the events a second that a message's partition stands for.
INPUT_RATE = "sieve-input-rate"
#: A header: the number of partitions among which the sender has spread its events evenly.
SPREAD = "sieve-dealt"


def split(batch: Batch, limit: int) -> Iterator[bytes]:
    """Arrow streams that hold a batch, in order. Only that of a lone event may be unusually large."""
    records = batch.message()
    size = len(batch.layout.message) + len(records) + len(END_OF_STREAM)
    usual = min(USUAL_BYTES, limit)
    if size <= (limit if batch.rows == 1 else usual):
        yield b"".join([batch.layout.message, records, END_OF_STREAM])
    elif batch.rows == 1:
        raise TooLarge(f"one event takes {size:,} bytes, and the topic's max.message.bytes leaves room for {limit:,}")
    else:
        del records
        parts = int(1.05 * size / usual) + 1
        for rows in np.array_split(np.arange(batch.rows), min(parts, batch.rows)):
            yield from split(batch.take(rows), limit)


def streams(batches: list[Batch], limit: int) -> Iterator[bytes]:
    """Like `split`, with neighbours of one layout in the same stream as far as they fit."""
    room = min(USUAL_BYTES, limit) - len(END_OF_STREAM)
    for layout, run in itertools.groupby(batches, lambda batch: batch.layout):
        parts: list[bytes | memoryview] = []
        size = len(layout.message)
        for batch in run:
            records = batch.message()
            if parts and size + len(records) > room:
                yield b"".join([layout.message, *parts, END_OF_STREAM])
                parts = []
                size = len(layout.message)
            if size + len(records) > room:
                yield from split(batch, limit)
            else:
                parts.append(records)
                size += len(records)
        if parts:
            yield b"".join([layout.message, *parts, END_OF_STREAM])


def source_of(message: Any) -> str:
    return f"{message.topic()}/{message.partition()}/{message.offset()}"


def dead_letters(topic: str, message: Any, reason: str, limit: int) -> Iterator[Outgoing]:
    """For a dead-letter topic: a message's value, in parts if it is large, with its source and what is wrong."""
    value = message.value()
    size = min(limit, USUAL_BYTES)
    parts = [value[at : at + size] for at in range(0, len(value), size)] if value else [value]
    facts = {"sieve-error": reason[:1000], "sieve-source": source_of(message)}
    for number, part in enumerate(parts, 1):
        yield Outgoing(topic, part, headers=facts | {"sieve-part": f"{number}/{len(parts)}"})


class _Memory:
    def __init__(self, value: bytes) -> None:
        interface = np.frombuffer(value, np.uint8).__array_interface__
        self.value = value
        self.__array_interface__ = interface | {"data": (interface["data"][0], False)}


def as_memory(value: bytes) -> Array:
    """A message's bytes, without a copy. They pass for writable, or each kernel that reads them would compile again."""
    return np.asarray(_Memory(value))
