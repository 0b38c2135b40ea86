"""Menus and their models on their way from the service to the workers."""

import contextlib
import hashlib
import itertools
import threading
import time
from collections.abc import Callable
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from ...events.errors import Invalid, SieveError, Unreadable
from ...filters.trigger import Trigger
from ...models.model import Model
from ..inputs import dump_hints
from . import topics
from .broker import PATIENCE, Broker, is_end
from .messages import USUAL_BYTES, Activation, Intake, Stretch
from .writing import Outgoing, write

#: Seconds until a menu that could not be loaded is tried again.
_RETRY = 5


def latest(broker: Broker, kind: str) -> dict[str, bytes]:
    """By trigger, the newest "menu" or "intake" note."""
    notes = {
        (message.key() or b"").decode(errors="replace"): message.value()
        for message in broker.read(topics.control(broker)[0].places)
    }
    return {key.removeprefix(f"{kind}/"): value for key, value in notes.items() if value and key.startswith(f"{kind}/")}


def intake_of(trigger: Trigger) -> Intake:
    program = trigger.program
    keys = {path.once_per.key.strip() for path in program.paths.values() if path.once_per}
    column = keys.pop() if len(keys) == 1 and keys <= program.text_hints.ids - program.definitions.keys() else ""
    return Intake(
        columns=dump_hints(program.text_hints),
        needs_input_rate=program.needs_clock,
        timed=any(rule.timed for rule in program.rules),
        key=column or ("" if keys else None),
    )


class Publisher:
    def __init__(self, broker: Broker) -> None:
        self._broker, self._producer = broker, broker.producer()
        self._menus, self._models = topics.control(broker)
        self.published: dict[str, Activation] = {}
        for name, value in latest(broker, "menu").items():
            with contextlib.suppress(Unreadable):
                self.published[name] = Activation.load(value)

    def _note(self, key: str, value: bytes | None) -> None:
        write(self._producer, [Outgoing(self._menus.name, value, key)])

    def describe(self, name: str, trigger: Trigger) -> None:
        """Tell senders of a trigger."""
        self._note(f"intake/{name}", intake_of(trigger).dump())

    def publish(self, name: str, trigger: Trigger, files: dict[str, Path]) -> None:
        """`files` holds the model file of each reference in the menu."""
        models = {reference: self._stretch(file.read_bytes()) for reference, file in files.items()}
        note = Activation(menu=trigger.program.menu_hash, document=trigger.menu.document(), models=models)
        self.describe(name, trigger)
        self._note(f"menu/{name}", note.dump())
        self.published[name] = note
        if used := [stretch.offset for note in self.published.values() for stretch in note.models.values()]:
            self._broker.admin.delete_records(
                [TopicPartition(self._models.name, 0, min(used))], request_timeout=PATIENCE
            )

    def withdraw(self, name: str) -> None:
        self._note(f"menu/{name}", None)
        del self.published[name]

    def _stretch(self, data: bytes) -> Stretch:
        digest = hashlib.sha256(data).hexdigest()
        known = (stretch for note in self.published.values() for stretch in note.models.values())
        if stretch := next((stretch for stretch in known if stretch.sha256 == digest), None):
            return stretch
        parts = [
            Outgoing(self._models.name, data[at : at + USUAL_BYTES], digest) for at in range(0, len(data), USUAL_BYTES)
        ]
        return Stretch(sha256=digest, offset=write(self._producer, parts), messages=len(parts))


class Follower:
    """Keeps `current` the trigger that the service last activated, or why there is none."""

    def __init__(self, broker: Broker, name: str, check: Callable[[Trigger], None], stopping: threading.Event) -> None:
        self._broker, self._name, self._check, self._stopping = broker, name, check, stopping
        self._menus, self._models = topics.control(broker)
        self._loaded: dict[str, Model] = {}
        self.current: Trigger | str = "it has not read its menu yet"

    def follow(self) -> None:
        """Until it is stopped, or Kafka fails."""
        key, value, due, at_end = f"menu/{self._name}".encode(), None, 0.0, False
        with contextlib.closing(self._broker.consumer()) as consumer:
            consumer.assign([TopicPartition(self._menus.name, 0, OFFSET_BEGINNING)])
            while not self._stopping.is_set():
                if (message := consumer.poll(0.2)) is not None:
                    at_end = is_end(message)
                    if not at_end and message.key() == key:
                        value, due = message.value(), 0
                if at_end and time.monotonic() >= due:
                    try:
                        with self._broker.explained():
                            self.current, due = self._load(value), float("inf")
                    except SieveError as error:
                        self.current, due = str(error), time.monotonic() + _RETRY

    def _load(self, value: bytes | None) -> Trigger:
        if value is None:
            raise Invalid(f'trigger "{self._name}" has no menu; activate one on the service, or give one with --menu')
        note = Activation.load(value)
        if isinstance(self.current, Trigger) and self.current.program.menu_hash == note.menu:
            return self.current
        self._loaded = {
            stretch.sha256: self._loaded.get(stretch.sha256) or self._fetch(reference, stretch)
            for reference, stretch in note.models.items()
        }
        trigger = Trigger.sampling(
            note.document, {name: self._loaded[each.sha256] for name, each in note.models.items()}
        )
        if trigger.program.menu_hash != note.menu:
            raise Invalid(f"menu {note.menu} comes out differently here; run the same eventsieve as the service")
        self._check(trigger)
        return trigger

    def _fetch(self, reference: str, stretch: Stretch) -> Model:
        with contextlib.closing(self._broker.read(self._models.places, stretch.offset)) as messages:
            own = (message.value() or b"" for message in messages if message.key() == stretch.sha256.encode())
            data = b"".join(itertools.islice(own, stretch.messages))
        if hashlib.sha256(data).hexdigest() != stretch.sha256:
            raise Unreadable(f"model {reference} in topic {self._models.name} does not match its hash")
        return Model.from_bytes(data)
