"""Steering a threshold so that a path keeps its budget, whatever the stream does.

The state is a fading sample of the highest ranks seen, and an allowance that fades at the same pace. The threshold is
where the sample's mass equals the allowance. Events exactly on it share what is left, each with the same chance.
Chances depend on ranks and times, and never on a draw.
"""

import math
from typing import NamedTuple

import numpy as np

from ...events.kernels.jit import Array, brief
from ..menu.schema import Rate
from .clock import Peers

#: The sample covers this many allowances, so that it still has ranks to offer when the stream thins.
_DEPTH = 4
_MOST_ENTRIES = 256
_NONE = np.empty(0)


class Steering(NamedTuple):
    #: Descending, and distinct.
    ranks: Array
    masses: Array
    allowance: float
    #: The time of the last event; for a share of events, their count.
    latest: float
    #: How many events it may still keep without a threshold, having seen little.
    grace: float
    threshold: float = -math.inf
    #: The chance of an event that is exactly on the threshold.
    tie: float = 1.0

    @classmethod
    def new(cls, rate: Rate, start: float, peers: Peers | None) -> "Steering":
        streams = peers.streams if peers else 1
        grace = 0 if rate.is_share else max(rate.events, 1) / streams
        return cls(_NONE, _NONE, 1.0, start, grace)

    def faded(self, rate: Rate, now: float) -> tuple[float, float]:
        """The factor by which its sample has faded by now, and its allowance then."""
        fading = math.exp((self.latest - now) / memory_of(rate))
        return fading, self.allowance * fading + rate.per_unit * (now - self.latest)

    def reach(self, rate: Rate, now: float) -> tuple[float, int]:
        """The lowest rank that the next step needs to be told of, and at most how many of the highest."""
        fading, allowance = self.faded(rate, now)
        most = int(min(_DEPTH * allowance + self.grace, 2**62)) + 1
        if self.grace > 0:
            return -math.inf, most
        return _lowest_if_full(self.ranks, self.masses, fading, (_DEPTH - 1) * allowance), most

    def step(self, rate: Rate, now: float, ranks: Array, masses: Array, peers: Peers | None) -> "Steering":
        """Take in some descending ranks. Each has a mass of 1 if `masses` is empty."""
        fading, allowance = self.faded(rate, now)
        sample, weights = merged(self.ranks, self.masses, fading, ranks, masses)
        if peers:
            everyone = merged(sample, weights, 1.0 + peers.unknown, peers.ranks, peers.shares * allowance)
            threshold, tie = cut(*everyone, allowance)
        else:
            threshold, tie = cut(sample, weights, allowance)
        grace = self.grace
        if grace > 0:
            own_ranks, own_masses = merged(_NONE, _NONE, 1.0, ranks, masses)
            if chances_at(own_ranks, threshold, tie) @ own_masses < grace:
                threshold, tie = cut(own_ranks, own_masses, grace)
            grace = max(grace - float(own_masses.sum()), 0)
        # A pause must not fund a long burst after it.
        share = min(1.0, rate.per_unit * memory_of(rate) / allowance) if allowance else 1.0
        size = _trim(sample, weights, _DEPTH * allowance, share)
        return Steering(sample[:size], weights[:size], allowance * share, now, grace, threshold, tie)


def memory_of(rate: Rate) -> float:
    """The time, or for a share the number of events, in which a sample fades by e."""
    return 200 / rate.per_unit if rate.is_share else max(1.0, 50 / rate.per_unit)


def chances_at(ranks: Array, threshold: float, tie: float) -> Array:
    return np.where(ranks == threshold, tie, ranks > threshold)


def tally(ranks: Array, masses: Array) -> tuple[Array, Array]:
    """The distinct ranks, descending, each with its mass."""
    distinct, where = np.unique(-ranks, return_inverse=True)
    return -distinct, np.bincount(where, masses).astype(float)


def merged(ranks: Array, masses: Array, factor: float, more_ranks: Array, more_masses: Array) -> tuple[Array, Array]:
    """The `tally` of two descending samples, with the masses of the first multiplied by a factor."""
    both = np.empty((2, len(ranks) + len(more_ranks)))
    size = _merge(ranks, masses, factor, more_ranks, more_masses, both)
    return both[0, :size], both[1, :size]


@brief
def _merge(ranks: Array, masses: Array, factor: float, more_ranks: Array, more_masses: Array, out: Array) -> int:
    size = first = second = 0
    while first < len(ranks) or second < len(more_ranks):
        if second == len(more_ranks) or (first < len(ranks) and ranks[first] >= more_ranks[second]):
            rank, mass = ranks[first], masses[first] * factor
            first += 1
        else:
            rank, mass = more_ranks[second], more_masses[second] if len(more_masses) else 1.0
            second += 1
        if size and out[0, size - 1] == rank:
            out[1, size - 1] += mass
        else:
            out[0, size], out[1, size] = rank, mass
            size += 1
    return size


@brief
def cut(ranks: Array, masses: Array, allowance: float) -> tuple[float, float]:
    """For descending distinct ranks: the one at which their mass reaches the allowance, and the share of it kept."""
    total = 0.0
    for i in range(len(ranks)):
        total += masses[i]
        if total > allowance:
            return ranks[i], 1 - (total - allowance) / masses[i]
    return -math.inf, 1.0


@brief
def _lowest_if_full(ranks: Array, masses: Array, fading: float, full: float) -> float:
    total = 0.0
    for mass in masses:
        total += mass
    return ranks[-1] if len(ranks) and total * fading >= full else -math.inf


@brief
def _trim(ranks: Array, masses: Array, depth: float, share: float) -> int:
    """Cut a sample off at a total mass, and scale its masses. Returns its new length."""
    size = 0
    total = 0.0
    while size < len(ranks) and (size == 0 or total < depth):
        total += masses[size]
        size += 1
    if size <= _MOST_ENTRIES:
        for i in range(size):
            masses[i] *= share
        return size
    # Thin it to evenly spaced quantiles, which keeps the mass of a tied rank. No entry is written before it is read.
    quantiles = _MOST_ENTRIES // 2
    reached = 0.0
    passed = thinned = 0
    for i in range(size):
        reached += masses[i]
        before = passed
        while passed < quantiles and (passed + 0.5) * total / quantiles <= reached:
            passed += 1
        if passed > before:
            ranks[thinned] = ranks[i]
            masses[thinned] = (passed - before) * total / quantiles * share
            thinned += 1
    return thinned
