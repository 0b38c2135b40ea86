"""Judging the messages of one partition. One that cannot be judged is set aside, and spoils no other."""

import itertools
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from confluent_kafka import Message

from ...events.arrow.batch import Batch
from ...events.errors import Invalid, SieveError, TooLarge
from ...events.formats.registry import decode, recognise
from ...events.limits import Allowance
from ...filters.runner import Run
from ...filters.stages.clock import Clock, Peers
from ...filters.trigger import Trigger, parsed_rate
from .messages import DEALT, INPUT_RATE, as_memory
from .outbox import Outbox
from .partition import Partition
from .sharing import Sharing

#: JSON events are gathered up to this many bytes, and if budgets go by timestamps, within this many milliseconds.
_GATHERED_BYTES, _GATHERED_MS = 1 << 22, 250
#: A timestamp that is further behind the last than this many seconds starts a new run of time.
_JITTER = 60
_ANY_TIME = Clock(0)
_FIRST, _LAST, (_OPEN, _CLOSE) = operator.itemgetter(0), operator.itemgetter(-1), b"{}"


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
    sharing: Sharing
    outbox: Outbox
    allowance: Callable[[], Allowance]

    def judge(self, partition: Partition, messages: list[Any]) -> None:
        if not all(values := list(map(Message.value, messages))):
            values = [value or b"\n" for value in values]
        for start, stop in self._groups(messages, values):
            self._group(partition, messages[start:stop], values[start:stop])

    def _groups(self, messages: list[Any], values: list[bytes]) -> Iterator[tuple[int, int]]:
        """Runs of JSON objects, and each other message alone.

        Between `}` and `{` only one object can end and another begin, so two faulty messages cannot pass for a whole.
        """
        whole: list[Any] = [True] * len(values)
        if set(map(_FIRST, values)) != {_OPEN} or set(map(_LAST, values)) != {_CLOSE}:
            whole = [value[0] == _OPEN and value[-3:].rstrip().endswith(b"}") for value in values]
        if self.trigger.program.needs_clock and not self.timing.input_rate:
            whole = [
                is_whole and 2 + message.timestamp()[1] // _GATHERED_MS
                for is_whole, message in zip(whole, messages, strict=True)
            ]
        start = 0
        for gathered, run in itertools.groupby(whole):
            stop = start + len(list(run))
            step = max((stop - start) * _GATHERED_BYTES // sum(map(len, values[start:stop])), 1) if gathered else 1
            yield from ((first, min(first + step, stop)) for first in range(start, stop, step))
            start = stop

    def _group(self, partition: Partition, messages: list[Any], values: list[bytes]) -> None:
        try:
            self._body(partition, b"\n".join(values), messages[-1])
        except (SieveError, MemoryError) as error:
            if (half := len(messages) // 2) == 0:
                self.outbox.set_aside(
                    messages[0],
                    error if isinstance(error, SieveError) else TooLarge("judging it takes more memory than there is"),
                )
                return
            self._group(partition, messages[:half], values[:half])
            self._group(partition, messages[half:], values[half:])

    def _body(self, partition: Partition, body: bytes, last: Any) -> None:
        trigger = self.trigger
        batches: list[Batch] = list(
            decode(as_memory(body), recognise(body[:256]), trigger.program.text_hints, self.allowance())
        )
        clock = self._clock(partition, last) if trigger.program.stateful else _ANY_TIME
        run = Run(trigger.runner)
        result = run.admit(partition.keeper, clock, batches)
        self.outbox.check(result)
        run.settle()
        result.total.seen_bytes = len(body)
        self.outbox.add(partition.number, result)
        partition.seen += result.total.seen

    def _clock(self, partition: Partition, message: Any) -> Clock:
        menu, rate = self.trigger.program.menu_hash, self.timing.input_rate
        headers = dict(message.headers() or ())
        if stated := headers.get(INPUT_RATE):
            rate = parsed_rate(stated)
        elif rate:
            rate *= self.sharing.share_of_input(partition.number, menu)
        sent, latest = message.timestamp()[1] / 1000, partition.keeper.state.arrival
        now = latest if latest - _JITTER < sent < latest else sent
        if re.fullmatch(rb"[1-9]\d{0,5}", dealt := headers.get(DEALT) or b""):
            alike = Peers(np.empty(0), np.empty(0), int(dealt) - 1, int(dealt))
            return Clock(now, rate, peers=lambda *_: alike)
        return Clock(now, rate, peers=partial(self.sharing.peers, partition.number, menu))
