"""What a trigger is told of time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...events.kernels.jit import Array
from ..menu.schema import Rate


class Peers(NamedTuple):
    """The other streams that spend from a budget, as the partitions of a cluster do."""

    #: Their samples, with masses as shares of the allowance.
    ranks: Array
    shares: Array
    #: How many have not reported. They are taken to be like this stream.
    unknown: int
    #: How many streams there are, with this one.
    streams: int


class Clock(NamedTuple):
    """When events arrive, for a menu that has no `time`: now, or evenly at a stated rate a second."""

    now: float
    input_rate: float | None = None
    #: This batch's share of the events still to come at `now`, over which budgets spread the time since the last.
    share: float = 1.0
    #: In a cluster: gives the peers of a budget from its key, its rate and the time on its clock.
    peers: Callable[[str, Rate, float], Peers] | None = None


class Times(NamedTuple):
    """When the events of a batch happened, in seconds."""

    #: The time of each event; empty if they come at even steps.
    seconds: Array
    #: The time of the stream before the batch.
    start: float
    #: With even steps, the event in row n is at `origin + (n + 1) / rate`. The rate is infinite if all come at once.
    origin: float
    rate: float

    def at(self, rows: Array) -> Array:
        return np.asarray(self.seconds[rows] if len(self.seconds) else self.origin + (rows + 1) / self.rate)
