"""The menus topic: menus on their way to the workers, and what senders and other triggers must know."""

import contextlib
import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from ...events.errors import Invalid, SieveError, Unreadable
from ...filters.trigger import Trigger
from ...models.model import Model
from ..inputs import dump_hints
from . import topics
from .background import Steps
from .broker import Broker, Topic, is_end
from .model_files import Uploads, fetch
from .notes import Activation, ModelLocation, Note, Reader, SendingRules
from .partitioning import cooldown_key
from .writing import Outgoing, write

#: The kinds of note. A note's key is its kind, a slash and its trigger.
MENU, RULES, READER = "menu", "intake", "reader"
#: Seconds until a menu that could not be loaded is tried again.
_RETRY = 5


def latest(broker: Broker, kind: str) -> dict[str, bytes]:
    """By trigger, the newest note of a kind."""
    messages = broker.read([(topics.control(broker)[0].name, 0)])
    notes = {(message.key() or b"").decode(errors="replace"): message.value() for message in messages}
    return {key.removeprefix(f"{kind}/"): value for key, value in notes.items() if value and key.startswith(f"{kind}/")}


def announce(broker: Broker, trigger: str, notes: Mapping[str, Note | None]) -> None:
    """Write a trigger's notes, given by kind. None withdraws one."""
    topic = topics.control(broker)[0].name
    messages = [Outgoing(topic, note.dump() if note else None, f"{kind}/{trigger}") for kind, note in notes.items()]
    write(broker.producer(), messages)


def trim_input(broker: Broker, trigger: str, source: Topic) -> None:
    """Delete the old messages that every trigger on a topic has judged. One whose state topic is gone has retired."""
    existing = broker.metadata().topics
    readers = {trigger} | {
        name
        for name, note in latest(broker, READER).items()
        if Reader.load(note).topic == source.name and topics.name_of(broker, name, topics.STATE) in existing
    }
    judged = [broker.judged(name, source) for name in readers]
    topics.trim(broker, source, {partition: min(each[partition] for each in judged) for partition in judged[0]})


def rules_of(trigger: Trigger) -> SendingRules:
    program = trigger.program
    return SendingRules(
        columns=dump_hints(program.text_hints),
        needs_input_rate=program.needs_clock,
        timed=any(rule.timed for rule in program.rules),
        key=cooldown_key(program),
    )


class MenuPublisher:
    """It holds for as long as its `topics` do."""

    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self.topics = topics.control(broker)
        models = self.topics[1]
        self.published: dict[str, Activation] = {}
        for name, value in latest(broker, MENU).items():
            with contextlib.suppress(Unreadable):
                note = Activation.load(value)
                if all(location.topic_id in (None, models.id) for location in note.models.values()):
                    self.published[name] = note
        self._uploads = Uploads(broker, models, self._models_in_use())
        self._is_tidy = False

    def _models_in_use(self) -> list[ModelLocation]:
        return [location for note in self.published.values() for location in note.models.values()]

    def update(self, triggers: Mapping[str, Trigger | None], file_of: Callable[[str], Path]) -> None:
        """Publish each menu that has changed, once its models have arrived. It waits for no model."""
        uploading = False
        for name, trigger in triggers.items():
            note = self.published.get(name)
            if trigger is None and note:
                announce(self._broker, name, {MENU: None})
                del self.published[name]
                self._is_tidy = False
            elif trigger and (note is None or note.menu != trigger.program.menu_hash):
                self._is_tidy = False
                wanted = {each: self._uploads.location(file_of(each)) for each in trigger.menu.models.values()}
                models = {reference: location for reference, location in wanted.items() if location}
                if models != wanted:
                    uploading = True
                    continue
                note = Activation(menu=trigger.program.menu_hash, document=trigger.menu.document(), models=models)
                announce(self._broker, name, {RULES: rules_of(trigger), MENU: note})
                self.published[name] = note
        if not (self._is_tidy or uploading):
            self._is_tidy = self._uploads.delete_unused(self._models_in_use())


class MenuFollower:
    """Keeps `current` the trigger that the service last activated, or why there is none."""

    def __init__(self, broker: Broker, name: str, check: Callable[[Trigger], None]) -> None:
        self._broker = broker
        self._name = name
        self._check = check
        #: By digest.
        self._loaded: dict[str, Model] = {}
        self.current: Trigger | str = "it has not read its menu yet"

    def follow(self) -> Steps:
        menus, models = topics.control(self._broker)
        value = None
        due = 0.0
        at_end = False
        with contextlib.closing(self._broker.consumer()) as consumer:
            consumer.assign([TopicPartition(menus.name, 0, OFFSET_BEGINNING)])
            while True:
                message = consumer.poll(0.2)
                if message is None:
                    self._broker.check_unchanged([menus])
                else:
                    at_end = is_end(message)
                    if not at_end and message.key() == f"{MENU}/{self._name}".encode():
                        value = message.value()
                        due = 0
                if at_end and time.monotonic() >= due:
                    try:
                        with self._broker.explained():
                            self.current = self._load(value, models)
                        due = math.inf
                    except SieveError as error:
                        self.current = str(error)
                        due = time.monotonic() + _RETRY
                yield

    def _load(self, value: bytes | None, models: Topic) -> Trigger:
        if value is None:
            raise Invalid(f'trigger "{self._name}" has no menu; activate one on the service, or give one with --menu')
        note = Activation.load(value)
        if isinstance(self.current, Trigger) and self.current.program.menu_hash == note.menu:
            return self.current
        self._loaded = {
            location.sha256: self._loaded.get(location.sha256) or fetch(self._broker, models, reference, location)
            for reference, location in note.models.items()
        }
        by_reference = {reference: self._loaded[location.sha256] for reference, location in note.models.items()}
        trigger = Trigger.sampling(note.document, by_reference)
        if trigger.program.menu_hash != note.menu:
            raise Invalid(f"menu {note.menu} comes out differently here; run the same eventsieve as the service")
        self._check(trigger)
        return trigger
