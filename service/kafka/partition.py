"""An input partition as its worker knows it: how far it has got, and the trigger's state for it.

Both are written to the state topic in the transaction that holds the events, so the next owner goes on from there.
The key of a checkpoint is `[topic, partition]`, and that of a stage's entry `[topic, partition, stage, key]`.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ...filters.evaluation.program import Program
from ...filters.stages.cooldown import Cooldown
from ...filters.stages.state import Keeper, State
from .broker import Broker, Topic
from .notes import Checkpoint


@dataclass(eq=False)
class Partition:
    topic: Topic
    number: int
    #: The partition of the state topic that holds its records. It stays the same when that topic grows.
    state_partition: int
    keeper: Keeper
    #: The next offset to judge, and the last that was committed; None if a commit is due anyway.
    offset: int = -1
    saved: int | None = None
    #: Whether it has been read to its end, and the events judged, since this worker got it.
    caught_up: bool = False
    seen: int = 0
    #: Whether the log has said that some of its events belong in another partition.
    has_misplaced: bool = False
    #: As in `Checkpoint`.
    inherits_until: float | None = None
    #: By stage, the keys that the state topic has.
    stored_keys: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))

    def prune(self, program: Program) -> None:
        """Forget the oldest states that a menu does not use."""
        before = self.keeper.state
        self.keeper.prune(program.state_keys)
        if self.keeper.state is not before:
            self.saved = None

    def records(self) -> Iterator[tuple[str, bytes | None]]:
        """The keys and values for the state topic. Once they are taken, the partition counts as saved."""
        _, changes = self.keeper.unsaved() or (None, {})
        for stage, entries in changes.items():
            stored = self.stored_keys[stage]
            for key, value in (dict.fromkeys(stored) if entries is None else entries).items():
                (stored.discard if value is None else stored.add)(key)
                yield json.dumps([self.topic.name, self.number, stage, key]), None if value is None else value.encode()
        checkpoint = Checkpoint(
            offset=self.offset,
            state=self.keeper.state.dump(),
            topic_id=self.topic.id,
            partitions=self.topic.partitions,
            inherits_until=self.inherits_until,
        )
        yield json.dumps([self.topic.name, self.number]), checkpoint.dump()
        self.keeper.confirm()
        self.saved = self.offset


@dataclass
class _Records:
    """What the state topic holds for one input partition."""

    state_partition: int
    checkpoint: Checkpoint | None = None
    #: JSON by stage and key.
    entries: defaultdict[str, dict[int, Any]] = field(default_factory=lambda: defaultdict(dict))

    def is_divided_as(self, source: Topic) -> bool:
        """Whether its entities are those that it has now. Format 1 divided them by another hash."""
        return self.checkpoint is not None and self.checkpoint.partitions == source.partitions


def restore(
    broker: Broker, states: Topic, source: Topic, numbers: Collection[int], program: Program
) -> list[Partition]:
    """Some partitions with the offset and state of their last commit, if they have had one."""
    usual = {number: _Records(number % states.partitions) for number in numbers}
    found = usual | _read(broker.read({(states.name, each.state_partition) for each in usual.values()}), source)
    own = [found[number] for number in numbers]
    if any(not each.is_divided_as(source) or (each.checkpoint and each.checkpoint.inherits_until) for each in own):
        found = usual | _read(broker.read(states.partition_ids), source)
    return [_restore(source, number, found, program) for number in numbers]


def _read(messages: Iterable[Any], source: Topic) -> dict[int, _Records]:
    found: dict[int, _Records] = {}
    for message in messages:
        topic, number, *entry = json.loads(message.key())
        if topic != source.name:
            continue
        if number not in found:
            found[number] = _Records(message.partition())
        records = found[number]
        if message.partition() != records.state_partition:
            continue
        if not entry:
            records.checkpoint = Checkpoint.load(message.value())
        elif message.value():
            records.entries[entry[0]][entry[1]] = message.value()
        else:
            records.entries[entry[0]].pop(entry[1], None)
    return found


def _restore(source: Topic, number: int, found: dict[int, _Records], program: Program) -> Partition:
    own = found[number]
    # Prescales without an id go by position, so each partition has positions of its own.
    checkpoint = own.checkpoint or Checkpoint(offset=-1, state=State(position=number << 48).dump())
    head = json.loads(checkpoint.state)
    budgets = head.pop() if checkpoint.format == 1 else {}
    entries = {stage: dict(values) for stage, values in own.entries.items()}
    entries |= {stage: {0: json.dumps(budget)} for stage, budget in budgets.items()}
    inherits_until = None
    if not own.is_divided_as(source) or checkpoint.inherits_until:
        until = checkpoint.inherits_until if own.is_divided_as(source) else None
        inherits_until = _inherit(entries, found.values(), program, until)
    rows = ((stage, key, value) for stage, values in entries.items() for key, value in values.items())
    keeper = Keeper(State.load(json.dumps(head), rows))
    # Format 1 has the budgets in its checkpoint, so the next commit must write them as entries.
    keeper.advance(keeper.state._replace(), {stage: {0: budget} for stage, budget in budgets.items()}, [])
    offset = checkpoint.offset if checkpoint.topic_id in (None, source.id) else 0
    partition = Partition(source, number, own.state_partition, keeper, offset, inherits_until=inherits_until)
    partition.stored_keys.update((stage, set(values)) for stage, values in own.entries.items())
    partition.prune(program)
    return partition


def _inherit(
    entries: dict[str, dict[int, Any]], everyone: Collection[_Records], program: Program, until: float | None
) -> float | None:
    """Add the running cooldowns of all partitions to some entries, because entities have changed partitions.

    They are not stored a second time. Returns the time until which the next owner must add them again, if any.
    """
    ends = []
    for name, path in program.paths.items():
        if path.once_per is None:
            continue
        stage = Cooldown(name, path.once_per).key or ""
        starts = sorted((float(time), key) for each in everyone for key, time in each.entries[stage].items())
        if not starts or (until is not None and starts[-1][0] >= until):
            continue
        now = starts[-1][0]
        own = entries.setdefault(stage, {})
        for time, key in starts:
            if now - time < path.once_per.seconds and (key in own or len(own) < path.once_per.capacity):
                own[key] = repr(time)
        ends.append(until or now + path.once_per.seconds)
    return max(ends, default=None)
