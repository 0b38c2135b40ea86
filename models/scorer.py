"""The interface through which every fitted model is scored, saved and explained."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple, Self

from ..events.kernels.jit import Array
from .features import Features

Task = Literal["classification", "regression", "unsupervised"]


class Band(NamedTuple):
    """The scores whose exact value matters. One below the band may be given as -inf, and one above it as +inf."""

    low: float = -math.inf
    high: float = math.inf


EXACT = Band()


class Scorer:
    """A fitted model as plain arrays."""

    kind: ClassVar[str]
    #: None for a kind that can only be imported.
    task: ClassVar[Task | None] = None
    #: Whether it is a `NeighbourModel`, which keeps its training events and searches among them.
    uses_neighbours: ClassVar[bool] = False
    #: The names of its outputs, the first being "score"; none for a classifier.
    fields: Sequence[str] = ()

    @classmethod
    def restore(cls, features: Features, classes: int, arrays: dict[str, Array]) -> Self:
        """The inverse of `arrays`. Raises ValueError unless they are safe for the kernels to read."""
        raise NotImplementedError

    def arrays(self) -> dict[str, Array]:
        raise NotImplementedError

    def prepare(self, band: Band) -> float:
        """Build whatever scoring in a band needs. Returns a rough cost of one event, in nanoseconds."""
        raise NotImplementedError

    def score_into(self, pointers: Array, rows: Array, start: int, band: Band, out: Array) -> None:
        """Fill `out`, a row for each event from position `start` of `rows`, with NaN where it cannot be scored.

        For a classifier it has a column for each class, or with two classes only that of the second, the positive one.
        Otherwise it has a contiguous column for each field.
        """
        raise NotImplementedError

    def compare(self, target: Array | None, rows: Array, out: Array) -> None:
        """For a regression: fill in the outputs that need the target, given its column pointer and rows."""
        raise NotImplementedError

    def explain(self, centred: Array) -> dict[str, Any]:
        """What lies behind the score of one event, given its centred features. Classes are given by number."""
        return {}

    def summed(self, terms: int) -> "tuple[Array, Scorer] | None":
        """For a model that starts with weighted sums, so that a polynomial's terms need not be stored.

        Returns the weights of the first `terms` features, and a scorer that reads their sums in place of them.
        """
        return None
