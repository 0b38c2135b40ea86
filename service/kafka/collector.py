"""Copying what the workers wrote into the store. Each commit holds the offsets that it reaches."""

import asyncio
import contextlib
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, TopicPartition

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
from ..store.kafka_offsets import StoredOffset, stored_offset
from . import topics
from .background import Steps
from .broker import Broker, PartitionId, is_end
from .messages import as_memory, dead_letters, source_of
from .notes import NewerFormat, Tally
from .writing import write

_STREAMS = {topics.KEPT: chunks.KEPT, topics.ERRORS: chunks.ERRORS}
_ROLES = *_STREAMS, topics.COUNTS
_MESSAGES = 64

#: What a message holds for the store.
Content = Tally | list[chunks.Chunk]


class Collector:
    """For some triggers, as long as their topics stay the same."""

    def __init__(
        self,
        broker: Broker,
        engine: Engine,
        loop: asyncio.AbstractEventLoop,
        outputs: dict[HostedTrigger, topics.Outputs],
    ) -> None:
        self._broker = broker
        self._engine = engine
        self._loop = loop
        self.outputs = outputs
        #: By name: each topic, its trigger and its role.
        self._topics = {own[role].name: (own[role], hosted, role) for hosted, own in outputs.items() for role in _ROLES}
        self.stored = {
            (name, number): stored_offset(engine.database, topic.id, number)
            for name, (topic, _, _) in self._topics.items()
            for number in range(topic.partitions)
        }
        self._skip_deleted()

    def stored_of(self, hosted: HostedTrigger) -> dict[PartitionId, StoredOffset]:
        return {at: stored for at, stored in self.stored.items() if self._topics[at[0]][1] is hosted}

    def _skip_deleted(self) -> None:
        moved = {}
        for at, first in self._broker.offsets(self.stored, OFFSET_BEGINNING).items():
            stored = self.stored[at]
            if first > stored.offset:
                lost = first - stored.offset if stored.offset >= 0 else 0
                if lost:
                    log.error("the broker deleted up to %d messages of %s before they were stored", lost, at[0])
                moved[at] = stored._replace(offset=first, lost=stored.lost + lost)
        self._commit([], moved)

    def collect(self) -> Steps:
        with contextlib.closing(self._broker.consumer()) as consumer:
            consumer.assign([TopicPartition(*at, stored.offset) for at, stored in self.stored.items()])
            while True:
                self._take(consumer.consume(_MESSAGES, 0.1))
                yield

    def _take(self, messages: list[Any]) -> None:
        contents: list[tuple[HostedTrigger, Content]] = []
        moved: dict[PartitionId, StoredOffset] = {}
        for message in messages:
            at_end = is_end(message)
            at = message.topic(), message.partition()
            _, hosted, role = self._topics[message.topic()]
            stored = moved.get(at) or self.stored[at]
            if at_end:
                if message.offset() > stored.offset:
                    moved[at] = stored._replace(offset=message.offset())
                continue
            try:
                content = _content(role, message.value())
            except NewerFormat as error:  # It waits in its topic for a service that can read it.
                raise Unreadable(f"cannot store {source_of(message)}: {error}") from None
            except SieveError as error:
                self._set_aside(message, str(error), hosted)
                stored = stored._replace(dead_letters=stored.dead_letters + 1)
            else:
                contents.append((hosted, content))
                if isinstance(content, Tally):
                    stored = stored._replace(dead_letters=stored.dead_letters + content.dead_letters)
                    stored = stored._replace(misplaced=stored.misplaced + content.misplaced)
            moved[at] = stored._replace(offset=message.offset() + 1)
        self._commit(contents, moved)

    def _set_aside(self, message: Any, reason: str, hosted: HostedTrigger) -> None:
        """This comes before the commit, so a crash may repeat a dead letter but loses none."""
        dead = self.outputs[hosted][topics.DEAD]
        log.warning("%s goes to %s", source_of(message), dead.name)  # The reason may quote an event's values.
        limit = topics.message_limit(self._broker, dead)
        write(self._broker.producer(patient=True), dead_letters(dead.name, message, reason, limit))

    def _commit(self, contents: list[tuple[HostedTrigger, Content]], moved: dict[PartitionId, StoredOffset]) -> None:
        async def add_to_journal() -> None:  # What is added in one turn of the loop is one transaction.
            entries = [(_entry(hosted, content), ()) for hosted, content in contents]
            offsets = [(_entry(self._topics[name][1], []), [stored.row()]) for (name, _), stored in moved.items()]
            await asyncio.gather(*filter(None, [self._engine.journal.add(*pair) for pair in [*entries, *offsets]]))

        if moved:
            self._broker.check_unchanged({self._topics[name][0] for name, _ in moved})
            asyncio.run_coroutine_threadsafe(add_to_journal(), self._loop).result()
            self.stored = self.stored | moved

    def trim(self) -> None:
        done = {at: stored.offset for at, stored in self.stored.items()}
        for topic, _, _ in self._topics.values():
            topics.trim(self._broker, topic, done)


def _content(role: str, value: bytes | None) -> Content:
    if role == topics.COUNTS:
        return Tally.load(value)
    memory = as_memory(value or b"")
    batches: list[Batch] = list(StreamDecoder(Allowance(1 << 30, 1 << 30)).rest(memory, len(memory)))
    names = batches[0].layout.positions.keys()
    needed = {MENU, "sieve_paths"} if role == topics.KEPT else {REPLAY}
    if not names >= needed or names & {SEQ, TIME}:
        raise Unreadable("no worker wrote it")
    return [chunks.chunk_of(_STREAMS[role], batch) for batch in batches if batch.rows]


def _entry(hosted: HostedTrigger, content: Content) -> Entry:
    ledger = hosted.ledger
    if not isinstance(content, Tally):
        return Entry(ledger, Counts(ledger.totals.era.scheme), content)
    counts = Counts(content.scheme)
    counts.vector[list(content.counts)] = list(content.counts.values())
    if content.thresholds:
        ledger.note_thresholds(content.menu, content.thresholds)
    return Entry(ledger, counts, [])
