"""Copying what the workers wrote into the store. Each commit holds the offsets that it reaches."""

import asyncio
import contextlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, TopicCollection, TopicPartition

from ...events.arrow.batch import Batch
from ...events.arrow.ipc import StreamDecoder
from ...events.errors import SieveError, Unreadable
from ...events.limits import Allowance
from ...filters.accounting.counts import Counts
from ...filters.accounting.kept_columns import MENU, REPLAY, SEQ, TIME
from ..engine import Engine
from ..hosted import HostedTrigger
from ..logs import log
from ..store import chunks
from ..store.journal import Entry
from . import topics
from .broker import PATIENCE, Broker, Place, is_end
from .messages import NewerFormat, Tally, as_memory, letters
from .writing import write

_STREAMS = {topics.KEPT: chunks.KEPT, topics.ERRORS: chunks.ERRORS}
_MESSAGES = 64

#: What a message holds for the store.
Content = Tally | list[chunks.Chunk]


@dataclass(frozen=True)
class Cursor:
    """How far one partition of an output topic is stored. A topic that is made anew has a new id."""

    hosted: HostedTrigger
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

    def cursors_of(self, hosted: HostedTrigger) -> dict[Place, Cursor]:
        return {place: cursor for place, cursor in self.cursors.items() if cursor.hosted is hosted}

    def collect(self, triggers: dict[HostedTrigger, dict[str, topics.Topic]]) -> Generator[None, None, None]:
        """Store the next messages of these triggers' topics at each step."""
        cursors = dict(pair for hosted, outputs in triggers.items() for pair in self._stored(hosted, outputs))
        earliest, moved = self._broker.offsets(cursors, OFFSET_BEGINNING), {}
        for place, cursor in cursors.items():
            if (first := earliest[place]) > cursor.offset:
                if lost := first - cursor.offset if cursor.offset >= 0 else 0:
                    log.error("the broker deleted up to %d messages of %s before they were stored", lost, place[0])
                moved[place] = replace(cursor, offset=first, lost=cursor.lost + lost)
        self._commit([], moved)
        self.cursors = cursors | moved
        with contextlib.closing(self._broker.consumer()) as consumer:
            consumer.assign([TopicPartition(*place, cursor.offset) for place, cursor in self.cursors.items()])
            while True:
                self._take(consumer.consume(_MESSAGES, 0.1), triggers)
                yield

    def _stored(self, hosted: HostedTrigger, outputs: dict[str, topics.Topic]) -> Iterator[tuple[Place, Cursor]]:
        roles = {outputs[role].name: role for role in (*_STREAMS, topics.COUNTS)}
        described = self._broker.admin.describe_topics(TopicCollection(list(roles)), request_timeout=PATIENCE)
        query = "SELECT offset, dead_letters, lost FROM offsets WHERE topic = ? AND partition = ?"
        for name, role in roles.items():
            topic = described[name].result()
            with self._engine.database.reading() as connection:
                for number in range(len(topic.partitions)):
                    row = connection.execute(query, (str(topic.topic_id), number)).fetchone()
                    yield (name, number), Cursor(hosted, role, str(topic.topic_id), number, *(row or (-1,)))

    def _take(self, messages: list[Any], triggers: dict[HostedTrigger, dict[str, topics.Topic]]) -> None:
        work: list[tuple[HostedTrigger, Content]] = []
        moved: dict[Place, Cursor] = {}
        for message in messages:
            at_end, place = is_end(message), (message.topic(), message.partition())
            cursor, dead = moved.get(place) or self.cursors[place], 0
            try:
                if not at_end:
                    work.append((cursor.hosted, content := _content(cursor.role, message.value())))
                    dead = content.dead_letters if isinstance(content, Tally) else 0
            except NewerFormat as error:  # It waits in its topic for a service that can read it.
                raise Unreadable(f"cannot store offset {message.offset()} of {place[0]}: {error}") from None
            except SieveError as error:
                self._set_aside(message, str(error), triggers[cursor.hosted][topics.DEAD])
                dead = 1
            if (offset := message.offset() + (not at_end)) > cursor.offset:
                moved[place] = replace(cursor, offset=offset, dead_letters=cursor.dead_letters + dead)
        self._commit(work, moved)
        self.cursors = self.cursors | moved

    def _set_aside(self, message: Any, reason: str, dead: topics.Topic) -> None:
        """This comes before the commit, so a crash may repeat a letter but loses none."""
        log.warning("offset %d of %s goes to %s: %.1000s", message.offset(), message.topic(), dead.name, reason)
        write(self._broker.producer(), letters(dead.name, message, reason, topics.message_limit(self._broker, dead)))

    def _commit(self, work: list[tuple[HostedTrigger, Content]], moved: dict[Place, Cursor]) -> None:
        if moved:
            asyncio.run_coroutine_threadsafe(self._journal(work, moved), self._loop).result()

    async def _journal(self, work: list[tuple[HostedTrigger, Content]], moved: dict[Place, Cursor]) -> None:
        """What is added in one turn of the loop is one transaction."""
        entries = [(_entry(hosted, content), ()) for hosted, content in work]
        offsets = [(_entry(cursor.hosted, []), [cursor.row()]) for cursor in moved.values()]
        await asyncio.gather(*filter(None, [self._engine.journal.add(*pair) for pair in [*entries, *offsets]]))


def _content(role: str, value: bytes | None) -> Content:
    if role == topics.COUNTS:
        return Tally.load(value)
    memory, stream = as_memory(value or b""), _STREAMS[role]
    batches: list[Batch] = list(StreamDecoder(Allowance(1 << 30, 1 << 30)).rest(memory, len(memory)))
    names = batches[0].layout.positions.keys()
    if not names >= ({MENU, "sieve_paths"} if stream == chunks.KEPT else {REPLAY}) or names & {SEQ, TIME}:
        raise Unreadable("no worker wrote it")
    return [chunks.chunk_of(stream, batch) for batch in batches if batch.rows]


def _entry(hosted: HostedTrigger, content: Content) -> Entry:
    ledger = hosted.ledger
    if not isinstance(content, Tally):
        return Entry(ledger, Counts(ledger.totals.era.scheme), content)
    counts = Counts(content.scheme)
    counts.vector[list(content.counts)] = list(content.counts.values())
    if content.thresholds:
        ledger.note_thresholds(content.menu, content.thresholds)
    return Entry(ledger, counts, [])
