"""Judging the messages of one partition. One that cannot be judged is set aside, and spoils no other."""

import contextlib
import itertools
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from confluent_kafka import Message

from ...events.errors import Invalid, SieveError
from ...events.formats.registry import decode, recognise
from ...events.limits import Allowance
from ...filters.result import Result
from ...filters.runner import Run
from ...filters.stages.clock import Clock, Peers
from ...filters.trigger import Trigger, parsed_rate
from ..logs import log
from .messages import INPUT_RATE, SPREAD, as_memory
from .outbox import Outbox
from .partition import Partition
from .partitioning import ANY, cooldown_key, partitions_of
from .sharing import BudgetSharing

#: JSON events are gathered up to this many bytes, and if budgets go by timestamps, within this many milliseconds.
_GATHERED_BYTES, _GATHERED_MS = 1 << 22, 250
#: A timestamp that is further behind the last than this many seconds starts a new run of time.
_JITTER = 60
_ANY_TIME = Clock(0)
_FIRST, _LAST = operator.itemgetter(0), operator.itemgetter(-1)
_OPEN, _CLOSE = b"{}"


@dataclass(frozen=True)
class Timing:
    """When events happened, for a menu that has no `time`: at a rate that is stated for the cluster, or when sent."""

    input_rate: float | None
    timestamps: bool

    def check(self, trigger: Trigger) -> None:
        if trigger.program.needs_clock and not (self.input_rate or self.timestamps):
            raise Invalid(
                "this menu's budgets or cooldowns need to know when events happened; give it a `time`, "
                "or start the workers with --rate, or with --timestamps if events are sent as they happen"
            )


@dataclass(frozen=True)
class Judge:
    trigger: Trigger
    timing: Timing
    sharing: BudgetSharing
    outbox: Outbox
    allowance: Callable[[], Allowance]

    def judge(self, partition: Partition, messages: list[Any]) -> None:
        values = list(map(Message.value, messages))
        if not all(values):
            values = [value or b"\n" for value in values]
        for start, stop in self._groups(messages, values):
            self._group(partition, messages[start:stop], values[start:stop])

    def _groups(self, messages: list[Any], values: list[bytes]) -> Iterator[tuple[int, int]]:
        """Runs of JSON objects, and each other message alone.

        Between `}` and `{` only one object can end and another begin, so two faulty messages cannot pass for a whole.
        """
        # Neighbours with the same label are gathered, unless it is False.
        labels: list[Any] = [True] * len(values)
        if set(map(_FIRST, values)) != {_OPEN} or set(map(_LAST, values)) != {_CLOSE}:
            labels = [value[0] == _OPEN and value[-3:].rstrip().endswith(b"}") for value in values]
        if self.trigger.program.needs_clock and not self.timing.input_rate:
            periods = (2 + message.timestamp()[1] // _GATHERED_MS for message in messages)  # Never 0.
            labels = [is_object and period for is_object, period in zip(labels, periods, strict=True)]
        start = 0
        for gathered, run in itertools.groupby(labels):
            stop = start + len(list(run))
            step = max((stop - start) * _GATHERED_BYTES // sum(map(len, values[start:stop])), 1) if gathered else 1
            yield from ((first, min(first + step, stop)) for first in range(start, stop, step))
            start = stop

    def _group(self, partition: Partition, messages: list[Any], values: list[bytes]) -> None:
        try:
            self._body(partition, b"\n".join(values), messages[-1])
        except (SieveError, MemoryError) as error:
            if len(messages) == 1:
                reason = "judging it takes more memory than there is" if isinstance(error, MemoryError) else str(error)
                self.outbox.set_aside(messages[0], reason)
                return
            half = len(messages) // 2
            self._group(partition, messages[:half], values[:half])
            self._group(partition, messages[half:], values[half:])

    def _body(self, partition: Partition, body: bytes, last: Any) -> None:
        trigger = self.trigger
        batches = list(decode(as_memory(body), recognise(body[:256]), trigger.program.text_hints, self.allowance()))
        clock = self._clock(partition, last) if trigger.program.stateful else _ANY_TIME
        run = Run(trigger.runner)
        result = run.admit(partition.keeper, clock, batches)
        self.outbox.check(result)
        run.settle()
        result.total.seen_bytes = len(body)
        self.outbox.add(partition.number, result, self._misplaced(partition, result))
        partition.seen += result.total.seen

    @cached_property
    def _cooldown_key(self) -> str | None:
        return cooldown_key(self.trigger.program)

    def _misplaced(self, partition: Partition, result: Result) -> int:
        """How many kept events belong in another partition. An entity that is kept in two counts at least once."""
        if self._cooldown_key is None or partition.topic.partitions == 1:
            return 0
        count = 0
        for kept in filter(None, (outcome.kept for outcome in result.outcomes)):
            with contextlib.suppress(SieveError):  # The state has advanced, so the message cannot be set aside.
                numbers = partitions_of(kept, self._cooldown_key, partition.topic.partitions)
                count += int(np.count_nonzero((numbers != partition.number) & (numbers != ANY)))
        if count and not partition.has_misplaced:
            partition.has_misplaced = True
            log.warning("partition %d has events whose once_per key belongs in another", partition.number)
        return count

    def _clock(self, partition: Partition, message: Any) -> Clock:
        menu = self.trigger.program.menu_hash
        rate = self.timing.input_rate
        headers = dict(message.headers() or ())
        if headers.get(INPUT_RATE):
            rate = parsed_rate(headers[INPUT_RATE])
        elif rate:
            rate *= self.sharing.share_of_input(partition.number, menu)
        sent = message.timestamp()[1] / 1000
        latest = partition.keeper.state.arrival
        now = latest if latest - _JITTER < sent < latest else sent
        spread = headers.get(SPREAD) or b""
        if re.fullmatch(rb"[1-9]\d{0,5}", spread):
            alike = Peers(np.empty(0), np.empty(0), int(spread) - 1, int(spread))
            return Clock(now, rate, peers=lambda *_: alike)
        return Clock(now, rate, peers=partial(self.sharing.peers, partition.number, menu))
