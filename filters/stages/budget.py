"""Steering a threshold so that a path keeps its budget, whatever the stream does.

A budget holds a fading sample of the highest ranks seen, and an allowance that fades at the same pace. The threshold
is where the sample's mass equals the allowance. Events exactly on it share what is left, each with the same chance.
A cap on a rate is the same thing with every rank equal. Chances depend on ranks and times, and never on a draw.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ...events.kernels.jit import Array
from ..menu.schema import Rate

#: The sample covers this many allowances, so that it still has ranks to offer when the stream thins.
_DEPTH = 4
_MOST_ENTRIES = 256
#: A batch is taken in steps of a quarter of the memory, but of no fewer events than this.
_LEAST_STEP = 256


class Budget(NamedTuple):
    #: Descending, and distinct.
    ranks: Array
    masses: Array
    allowance: float
    #: The time of the last event; for a share of events, their count.
    latest: float
    #: How many events it may still keep on trust, having seen little.
    grace: float
    threshold: float = -math.inf

    @classmethod
    def new(cls, rate: Rate, start: float, peers: "Peers | None" = None) -> "Budget":
        grace = 0 if rate.is_share else max(rate.events, 1) / (peers.streams if peers else 1)
        return cls(np.empty(0), np.empty(0), 1.0, start, grace)


class Peers(NamedTuple):
    """The other streams that spend from a budget, as the partitions of a cluster do."""

    #: Their samples, with masses as shares of the allowance.
    ranks: Array
    shares: Array
    #: How many have not told, and are taken to be like this stream; and how many there are with it.
    unknown: int
    streams: int


def memory_of(rate: Rate) -> float:
    """The time, or for a share the events, in which a sample fades by e."""
    return 200 / rate.per_unit if rate.is_share else max(1.0, 50 / rate.per_unit)


def cut(ranks: Array, masses: Array, allowance: float) -> tuple[float, float]:
    """For descending distinct ranks: the one at which their mass reaches the allowance, and the share of it kept."""
    totals = masses.cumsum()
    if (at := int(totals.searchsorted(allowance, "right"))) == len(ranks):
        return -math.inf, 1.0
    return float(ranks[at]), float(1 - (totals[at] - allowance) / masses[at])


def chances_at(ranks: Array, threshold: float, tie: float) -> Array:
    return np.where(ranks == threshold, tie, ranks > threshold)


def tally(ranks: Array, masses: Array) -> tuple[Array, Array]:
    """The distinct ranks, descending, each with its mass."""
    distinct, where = np.unique(-ranks, return_inverse=True)
    return -distinct, np.bincount(where, masses)


def steer(
    budget: Budget, rate: Rate, times: Array, ranks: Array, masses: Array | None, peers: Peers | None = None
) -> tuple[Array, Budget]:
    """Each event's chance of being kept, and the budget afterwards. Without `masses`, each event counts as one."""
    memory = memory_of(rate)
    if rate.is_share:
        times = budget.latest + np.arange(1.0, len(ranks) + 1)
    elif times.max() < budget.latest - memory:  # Time has gone back, or one event's was far ahead.
        budget = budget._replace(latest=float(times.min()))
    times, chances = np.maximum.accumulate(np.maximum(times, budget.latest)), np.empty(len(ranks))
    # Among peers a batch is one step, with the wait before it: streams may take turns, each dense while it lasts.
    least = len(ranks) if peers else max(_LEAST_STEP, len(ranks) >> 8)
    marks = np.arange(least, len(ranks), least)
    steps = marks[np.diff(times[marks] // (memory / 4), prepend=times[0] // (memory / 4)) > 0]
    for part in itertools.starmap(slice, itertools.pairwise([0, *steps.tolist(), len(ranks)])):
        own = None if masses is None else masses[part]
        chances[part], budget = _step(budget, rate.per_unit, memory, float(times[part][-1]), ranks[part], own, peers)
    return chances, budget


def _step(
    budget: Budget, rate: float, memory: float, now: float, ranks: Array, masses: Array | None, peers: Peers | None
) -> tuple[Array, Budget]:
    fading = math.exp((budget.latest - now) / memory)
    allowance = budget.allowance * fading + rate * (now - budget.latest)
    top, depth = ranks, int(min(_DEPTH * allowance + budget.grace, len(ranks))) + 1
    if masses is None:
        top = ranks[ranks >= np.partition(ranks, -depth)[-depth]] if depth < len(ranks) else ranks
        masses = np.ones(len(top))
    sample, weights = tally(np.append(budget.ranks, top), np.append(budget.masses * fading, masses))
    if peers:
        everyone = np.append(weights * (1 + peers.unknown), peers.shares * allowance)
        threshold, tie = cut(*tally(np.append(sample, peers.ranks), everyone), allowance)
    else:
        threshold, tie = cut(sample, weights, allowance)
    grace = budget.grace
    if grace > 0:
        expected = float(chances_at(top, threshold, tie) @ masses)
        if expected < grace:
            threshold, tie = cut(*tally(top, masses), grace)
        grace = max(grace - max(expected, float(masses.sum())), 0)

    totals = weights.cumsum()
    size = int(totals.searchsorted(_DEPTH * allowance)) + 1
    sample, weights, totals = sample[:size], weights[:size], totals[:size]
    if len(sample) > _MOST_ENTRIES:  # Thin it to evenly spaced quantiles, which keeps the mass of a tied rank.
        count = _MOST_ENTRIES // 2
        chosen = totals.searchsorted((np.arange(count) + 0.5) * totals[-1] / count)
        sample, weights = tally(sample[chosen], np.full(count, totals[-1] / count))
    share = min(1.0, rate * memory / allowance) if allowance else 1.0  # A pause must not fund a long burst after it.
    return chances_at(ranks, threshold, tie), Budget(sample, weights * share, allowance * share, now, grace, threshold)
