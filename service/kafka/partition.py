"""An input partition as its worker knows it: how far it has got, and the trigger's state for it.

Both are written to the state topic in the transaction that holds the events, so the next owner goes on from there.
"""

import json
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field

from ...filters.stages.cooldown import Cooldown
from ...filters.stages.state import Changes, State
from .broker import Broker
from .messages import Checkpoint
from .topics import Topic


@dataclass(eq=False)
class Partition:
    topic: str
    number: int
    state: State
    #: The next to judge, and the last that was committed; None before the first.
    offset: int = -1
    saved: int | None = None
    #: Whether it has been read to its end, and the events judged, since this worker got it.
    caught_up: bool = False
    seen: int = 0
    _times: dict[tuple[str, int], float | None] = field(default_factory=dict)

    @classmethod
    def new(cls, topic: str, number: int) -> "Partition":
        """Prescales without an id go by position, so each partition has positions of its own."""
        return cls(topic, number, State(position=number << 48))

    def advance(self, state: State, changes: Changes) -> None:
        for name, times in changes.items():
            dropped = self.state.cooldowns[name].table if times is None and name in self.state.cooldowns else ()
            self._times.update(((name, key), time) for key, time in (times or dict.fromkeys(dropped)).items())
        self.state = state

    def records(self) -> Iterator[tuple[str, bytes | None]]:
        """The keys and values for the state topic. Once they are taken, it counts as saved."""
        for (name, key), time in self._times.items():
            yield json.dumps([self.topic, self.number, name, key]), None if time is None else repr(time).encode()
        yield json.dumps([self.topic, self.number]), Checkpoint(offset=self.offset, state=self.state.dump()).dump()
        self._times, self.saved = {}, self.offset


def restore(broker: Broker, states: Topic, partitions: list[Partition]) -> None:
    """Give new partitions the offset and state of their last commit, if they have had one."""
    checkpoints: dict[int, bytes] = {}
    times: dict[int, dict[tuple[str, int], bytes | None]] = {partition.number: {} for partition in partitions}
    for message in broker.read({(states.name, number % states.partitions) for number in times}):
        topic, number, *entity = json.loads(message.key())
        if topic == partitions[0].topic and number in times:
            if entity:
                times[number][entity[0], entity[1]] = message.value()
            else:
                checkpoints[number] = message.value()
    for partition in (partition for partition in partitions if partition.number in checkpoints):
        cooldowns: dict[str, Cooldown] = {}
        for time, name, key in sorted(
            (float(time), *entity) for entity, time in times[partition.number].items() if time
        ):
            if name not in cooldowns:
                cooldowns[name] = Cooldown(OrderedDict())
            cooldowns[name].table[key] = time
        checkpoint = Checkpoint.load(checkpoints[partition.number])
        partition.offset, partition.state = checkpoint.offset, State.load(checkpoint.state, cooldowns)
