"""An input partition as its worker knows it: how far it has got, and the trigger's state for it.

Both are written to the state topic in the transaction that holds the events, so the next owner goes on from there.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass

from ...filters.stages.state import Keeper, State
from .broker import Broker
from .messages import Checkpoint
from .topics import Topic


@dataclass(eq=False)
class Partition:
    topic: str
    number: int
    keeper: Keeper
    #: The next to judge, and the last that was committed; None before the first.
    offset: int = -1
    saved: int | None = None
    #: Whether it has been read to its end, and the events judged, since this worker got it.
    caught_up: bool = False
    seen: int = 0

    @classmethod
    def new(cls, topic: str, number: int) -> "Partition":
        """Prescales without an id go by position, so each partition has positions of its own."""
        return cls(topic, number, Keeper(State(position=number << 48)))

    def records(self) -> Iterator[tuple[str, bytes | None]]:
        """The keys and values for the state topic. Once they are taken, it counts as saved."""
        _, changes = self.keeper.unsaved() or (None, {})
        for stage, entries in changes.items():
            for key, value in (entries or {}).items():
                yield json.dumps([self.topic, self.number, stage, key]), None if value is None else value.encode()
        yield (
            json.dumps([self.topic, self.number]),
            Checkpoint(offset=self.offset, state=self.keeper.state.dump()).dump(),
        )
        self.keeper.confirm()
        self.saved = self.offset


def restore(broker: Broker, states: Topic, partitions: list[Partition]) -> None:
    """Give new partitions the offset and state of their last commit, if they have had one."""
    checkpoints: dict[int, bytes] = {}
    entries: dict[int, dict[tuple[str, int], bytes | None]] = {partition.number: {} for partition in partitions}
    for message in broker.read({(states.name, number % states.partitions) for number in entries}):
        topic, number, *entry = json.loads(message.key())
        if topic == partitions[0].topic and number in entries:
            if entry:
                entries[number][entry[0], entry[1]] = message.value()
            else:
                checkpoints[number] = message.value()
    for partition in partitions:
        if partition.number in checkpoints:
            _restore(partition, Checkpoint.load(checkpoints[partition.number]), entries[partition.number])


def _restore(partition: Partition, checkpoint: Checkpoint, entries: dict[tuple[str, int], bytes | None]) -> None:
    text, budgets = checkpoint.state, {}
    if checkpoint.format == 1:  # Its state ends with the budgets.
        *head, budgets = json.loads(text)
        text = json.dumps(head)
        entries |= {(stage, 0): json.dumps(own).encode() for stage, own in budgets.items()}
    state = State.load(text, ((stage, key, value) for (stage, key), value in entries.items() if value))
    partition.offset = checkpoint.offset
    partition.keeper = Keeper(state)
    if budgets:  # The next commit must write them as entries.
        partition.keeper.advance(state._replace(), {stage: {0: own} for stage, own in budgets.items()}, [])
