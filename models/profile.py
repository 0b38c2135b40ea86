"""How a model's inputs and scores were spread in training, for a stream to be compared with."""

from dataclasses import dataclass

import numpy as np

from ..events.kernels.jit import Array

#: The last is for what is missing or could not be scored.
BINS = 21
_UNUSED = np.finfo(float).max


@dataclass(frozen=True)
class Profile:
    #: The inputs, then "score".
    names: list[str]
    #: For each name, the centred values between its bins.
    edges: Array
    #: For each class, name and bin: its weighted share of the class. Without classes, all events are of one.
    shares: Array
    #: Each class's share of the weight, and its effective number of events.
    mix: Array
    events: Array

    @classmethod
    def of(cls, names: list[str], values: Array, labels: Array, weights: Array, classes: int) -> "Profile":
        """`values` has a row for each name."""
        edges = np.array([_edges(row) for row in values])
        totals = np.bincount(labels, weights, classes)
        counts = [np.bincount(labels * BINS + row, weights, classes * BINS) for row in _bins(edges, values)]
        by_class = np.reshape(counts, (len(names), classes, BINS)).swapaxes(0, 1)
        shares = by_class / np.maximum(totals, 1e-300)[:, None, None]
        events = totals**2 / np.maximum(np.bincount(labels, weights**2, classes), 1e-300)
        return cls(names, edges, shares, totals / totals.sum(), events)

    @classmethod
    def restore(cls, names: list[str], classes: int, arrays: dict[str, Array]) -> "Profile":
        profile = cls(names, *(arrays[f"profile_{part}"].astype(float) for part in _PARTS))
        shapes = (len(names), BINS - 2), (classes, len(names), BINS), (classes,), (classes,)
        if tuple(array.shape for array in profile.arrays().values()) != shapes:
            raise ValueError("its profile does not match its features and classes")
        return profile

    def arrays(self) -> dict[str, Array]:
        return {f"profile_{part}": getattr(self, part) for part in _PARTS}

    def bins(self, values: Array) -> Array:
        return _bins(self.edges, values)


_PARTS = "edges", "shares", "mix", "events"


def _bins(edges: Array, values: Array) -> Array:
    bins = np.array([between.searchsorted(row) for between, row in zip(edges, values, strict=True)])
    bins[~(np.abs(values) < _UNUSED)] = BINS - 1
    return bins


def _edges(values: Array) -> Array:
    """Near the quantiles, and halfway between two values, so that rounding a common value does not change its bin."""
    known = np.sort(values[np.isfinite(values)])
    (steps,) = (known[1:] > known[:-1]).nonzero()
    if len(steps) > BINS - 2:
        quantiles = np.arange(1, BINS - 1) * len(known) / (BINS - 1)
        steps = np.unique(steps[np.minimum(steps.searchsorted(quantiles), len(steps) - 1)])
    return np.pad((known[steps] + known[steps + 1]) / 2, (0, BINS - 2 - len(steps)), constant_values=_UNUSED)
