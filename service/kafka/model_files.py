"""Model files in the models topic, each in parts that have its SHA-256 as their key."""

import contextlib
import hashlib
import itertools
import threading
from collections.abc import Collection
from concurrent.futures import Future
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END

from ...events.errors import Unreadable
from ...models.model import Model
from . import topics
from .broker import Broker, Topic
from .messages import USUAL_BYTES
from .notes import ModelLocation
from .writing import Outgoing, write


def fetch(broker: Broker, topic: Topic, reference: str, location: ModelLocation) -> Model:
    with contextlib.closing(broker.read([(topic.name, 0)], location.offset)) as messages:
        parts = (message.value() or b"" for message in messages if message.key() == location.sha256.encode())
        data = b"".join(itertools.islice(parts, location.messages))
    if hashlib.sha256(data).hexdigest() != location.sha256:
        raise Unreadable(f"model {reference} in topic {topic.name} does not match its hash")
    return Model.from_bytes(data)


class Uploads:
    """Each file has a thread of its own, which takes as long as the broker's quota demands."""

    def __init__(self, broker: Broker, topic: Topic, present: Collection[ModelLocation]) -> None:
        self._broker = broker
        self._topic = topic
        self._partition = topic.name, 0
        self._digests: dict[Path, str] = {}
        #: By digest.
        self._locations = {location.sha256: location for location in present}
        self._running: dict[str, Future[ModelLocation]] = {}
        first, end = (broker.offsets([self._partition], at)[self._partition] for at in (OFFSET_BEGINNING, OFFSET_END))
        #: Whether the topic may hold a part of an upload that was interrupted.
        self._has_leftovers = end - first > sum(location.messages for location in self._locations.values())

    def location(self, file: Path) -> ModelLocation | None:
        """Where a file is; None while it is on its way."""
        if file not in self._digests:
            self._digests[file] = hashlib.sha256(file.read_bytes()).hexdigest()
        digest = self._digests[file]
        self._take_finished()
        if digest not in self._locations and digest not in self._running:
            self._running[digest] = Future()
            threading.Thread(target=self._run, args=(file, digest, self._running[digest]), daemon=True).start()
        return self._locations.get(digest)

    def _take_finished(self) -> None:
        for finished in [each for each, upload in self._running.items() if upload.done()]:
            self._locations[finished] = self._running.pop(finished).result()

    def _run(self, file: Path, digest: str, upload: Future[ModelLocation]) -> None:
        try:
            upload.set_result(self._upload(file.read_bytes(), digest))
        except Exception as error:
            self._has_leftovers = True
            upload.set_exception(error)

    def _upload(self, data: bytes, digest: str) -> ModelLocation:
        parts = [data[at : at + USUAL_BYTES] for at in range(0, len(data), USUAL_BYTES)]
        offsets = self._already_there(parts, digest) if self._has_leftovers else []
        producer = self._broker.producer(patient=True)
        for part in parts[len(offsets) :]:  # One at a time, so that the quota has room for other messages.
            offsets.append(write(producer, [Outgoing(self._topic.name, part, digest)]))
        return ModelLocation(sha256=digest, offset=offsets[0], messages=len(parts), topic_id=self._topic.id)

    def _already_there(self, parts: list[bytes], digest: str) -> list[int]:
        """The offsets of the first parts, as far as the last attempt got."""
        offsets: list[int] = []
        for message in self._broker.read([self._partition]):
            if message.key() != digest.encode() or len(offsets) == len(parts):
                continue
            if message.value() == parts[len(offsets)]:
                offsets.append(message.offset())
            else:
                offsets = [message.offset()] if message.value() == parts[0] else []
        return offsets

    def delete_unused(self, used: Collection[ModelLocation]) -> bool:
        """Delete what lies before the first model in use. Returns False if that must wait for an upload."""
        self._take_finished()
        if self._running:
            return False
        end = self._broker.offsets([self._partition])[self._partition]
        first = min((location.offset for location in used), default=end)
        self._locations = {digest: each for digest, each in self._locations.items() if each.offset >= first}
        topics.delete_before(self._broker, self._topic, {self._partition: first})
        return True
