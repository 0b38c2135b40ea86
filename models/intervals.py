"""Intervals that hold at least as often as they claim, also when nothing has been counted."""

from typing import NamedTuple

import numpy as np

from ..events.kernels.jit import Array

#: Each end of a 95% interval leaves out this much.
TAIL = 0.025


def poisson(count: float, seconds: float) -> list[float]:
    """Garwood's, for a rate."""
    from scipy.special import gammaincinv

    low = gammaincinv(count, TAIL) if count > 0 else 0
    return [float(low / seconds), float(gammaincinv(max(count, 0) + 1, 1 - TAIL) / seconds)]


def binomial(hits: float, trials: float, tail: float = TAIL) -> list[float]:
    """Clopper and Pearson's, for a share."""
    return [float(end) for end in binomials(np.array(hits), np.array(trials), tail)]


def binomials(hits: Array, trials: Array, tail: float) -> tuple[Array, Array]:
    from scipy.special import betaincinv

    misses = trials - hits
    low = np.where(hits > 0, betaincinv(hits, np.maximum(misses, 0) + 1, tail), 0)
    return low, np.where(misses > 0, betaincinv(np.maximum(hits, 0) + 1, misses, 1 - tail), 1)


class Sum(NamedTuple):
    """Of the weights of some events."""

    total: float
    squares: float
    #: The largest weight that one more event could have had.
    largest: float

    @classmethod
    def of(cls, weights: Array, largest: float) -> "Sum":
        return cls(max(float(weights.sum()), 0), float(weights @ weights), max(largest, float(weights.max(initial=0))))

    def with_one_more(self) -> "Sum":
        return Sum(self.total + self.largest, self.squares + self.largest**2, self.largest)


def lowest_share(hits: Sum, misses: Sum) -> float:
    """The lower end for hits / (hits + misses), with each sum a gamma variable as Fay and Feuer take it.

    The misses get one more event of the largest weight. With equal weights this is Clopper and Pearson's end.
    """
    from scipy.special import betaincinv

    if hits.total <= 0:
        return 0.0
    misses = misses.with_one_more()
    beta = float(betaincinv(hits.total**2 / hits.squares, misses.total**2 / misses.squares, TAIL))
    own, other = beta * hits.squares / hits.total, (1 - beta) * misses.squares / misses.total
    return own / (own + other)
