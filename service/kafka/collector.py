"""Copying what the workers wrote into the store. Each commit holds the offsets that it reaches."""

import asyncio
import contextlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from confluent_kafka import KafkaError, TopicCollection, TopicPartition

from ...events.batch import Batch
from ...events.errors import SieveError, Unreadable
from ...events.ipc import StreamDecoder
from ...events.limits import Allowance
from ...filters.counts import Scheme
from ...filters.legend import MENU, REPLAY, SEQ, TIME
from ..engine import Engine, Station
from ..logs import log
from ..store import chunks
from ..store.journal import Entry
from . import topics
from .broker import PATIENCE, Broker, Place, is_end
from .messages import Tally, as_memory

_STREAMS = {topics.KEPT: chunks.KEPT, topics.ERRORS: chunks.ERRORS}
_MESSAGES = 64


@dataclass(frozen=True)
class Cursor:
    """How far one partition of an output topic is stored. A topic that is made anew has a new id."""

    station: Station
    role: str
    topic_id: str
    number: int
    offset: int
    dead_letters: int = 0
    #: Offsets that retention deleted before they were stored.
    lost: int = 0

    def row(self) -> tuple[str, tuple[Any, ...]]:
        return "offsets", (self.topic_id, self.number, self.offset, self.dead_letters, self.lost)


class Collector:
    def __init__(self, broker: Broker, engine: Engine) -> None:
        self._broker, self._engine, self._loop = broker, engine, asyncio.get_running_loop()
        self.cursors: dict[Place, Cursor] = {}

    def collect(self, stations: dict[Station, dict[str, topics.Topic]]) -> Generator[None, None, None]:
        """Store the next messages of these triggers' topics at each step."""
        self.cursors = dict(pair for station, outputs in stations.items() for pair in self._stored(station, outputs))
        earliest, moved = self._broker.offsets(self.cursors, earliest=True), {}
        for place, cursor in self.cursors.items():
            if (first := earliest[place]) > cursor.offset:
                if lost := first - cursor.offset if cursor.offset >= 0 else 0:
                    log.error("the broker deleted up to %d messages of %s before they were stored", lost, place[0])
                moved[place] = replace(cursor, offset=first, lost=cursor.lost + lost)
        self._commit([], moved)
        with contextlib.closing(self._broker.consumer()) as consumer:
            consumer.assign([TopicPartition(*place, cursor.offset) for place, cursor in self.cursors.items()])
            while True:
                self._take(consumer.consume(_MESSAGES, 0.1))
                yield

    def _stored(self, station: Station, outputs: dict[str, topics.Topic]) -> Iterator[tuple[Place, Cursor]]:
        roles = {outputs[role].name: role for role in (*_STREAMS, topics.COUNTS)}
        described = self._broker.admin.describe_topics(TopicCollection(list(roles)), request_timeout=PATIENCE)
        with self._engine.database.reading() as connection:
            for name, role in roles.items():
                topic, query = (
                    described[name].result(),
                    "SELECT offset, dead_letters, lost FROM offsets WHERE topic = ? AND partition = ?",
                )
                for number in range(len(topic.partitions)):
                    row = connection.execute(query, (str(topic.topic_id), number)).fetchone()
                    yield (name, number), Cursor(station, role, str(topic.topic_id), number, *(row or (-1,)))

    def _take(self, messages: list[Any]) -> None:
        work: list[tuple[Station, Tally | list[chunks.Chunk]]] = []
        moved: dict[Place, Cursor] = {}
        for message in messages:
            if message.error() and message.error().code() != KafkaError._PARTITION_EOF:
                self._commit(work, moved)
            at_end, place = is_end(message), (message.topic(), message.partition())
            cursor, letters = moved.get(place) or self.cursors[place], 0
            if not at_end:
                try:
                    content = (
                        Tally.load(message.value())
                        if cursor.role == topics.COUNTS
                        else _chunks(message.value(), _STREAMS[cursor.role])
                    )
                except SieveError as error:  # It stops here, as passing over a worker's message would lose events.
                    self._commit(work, moved)
                    raise Unreadable(f"cannot store offset {message.offset()} of {place[0]}: {error}") from None
                work.append((cursor.station, content))
                letters = content.dead_letters if isinstance(content, Tally) else 0
            if (offset := message.offset() + (not at_end)) > cursor.offset:
                moved[place] = replace(cursor, offset=offset, dead_letters=cursor.dead_letters + letters)
        self._commit(work, moved)

    def _commit(self, work: list[tuple[Station, Tally | list[chunks.Chunk]]], moved: dict[Place, Cursor]) -> None:
        if moved:
            asyncio.run_coroutine_threadsafe(self._journal(work, moved), self._loop).result()
            self.cursors = self.cursors | moved

    async def _journal(
        self, work: list[tuple[Station, Tally | list[chunks.Chunk]]], moved: dict[Place, Cursor]
    ) -> None:
        """What is added in one turn of the loop is one transaction."""
        entries = [(_entry(station, content), ()) for station, content in work]
        offsets = [(_entry(cursor.station, []), [cursor.row()]) for cursor in moved.values()]
        await asyncio.gather(*filter(None, [self._engine.journal.add(*pair) for pair in [*entries, *offsets]]))


def _chunks(value: bytes | None, stream: int) -> list[chunks.Chunk]:
    memory = as_memory(value or b"")
    batches: list[Batch] = list(StreamDecoder(Allowance(1 << 30, 1 << 30)).rest(memory, len(memory)))
    names = batches[0].layout.positions.keys()
    if not names >= ({MENU, "sieve_paths"} if stream == chunks.KEPT else {REPLAY}) or names & {SEQ, TIME}:
        raise Unreadable("no worker wrote it")
    return [chunks.chunk_of(stream, batch) for batch in batches if batch.rows]


def _entry(station: Station, content: Tally | list[chunks.Chunk]) -> Entry:
    ledger = station.ledger
    if not isinstance(content, Tally):
        return Entry(ledger, ledger.counts.scheme, np.zeros(ledger.counts.scheme.size, np.int64), content)
    scheme = Scheme(content.menu, tuple(content.paths), content.flow)
    counts = np.zeros(scheme.size, np.int64)
    counts[list(content.counts)] = list(content.counts.values())
    if content.thresholds and content.menu == ledger.counts.scheme.menu:
        ledger.advance(ledger.state, {}, content.thresholds)
    return Entry(ledger, scheme, counts, [])
