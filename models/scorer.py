"""What each kind of model provides."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from ..events.kernels.jit import Array
from .features import Features


class Band(NamedTuple):
    """The scores whose exact value matters. One below the band may be given as -inf, and one above it as +inf."""

    low: float = -math.inf
    high: float = math.inf


EXACT = Band()


class Scorer(Protocol):
    """A fitted model as plain arrays."""

    @property
    def kind(self) -> str: ...

    @property
    def fields(self) -> Sequence[str]:
        """The names of its outputs, the first being "score"; none for a classifier."""

    @classmethod
    def restore(cls, features: Features, classes: int, arrays: dict[str, Array]) -> "Scorer":
        """The inverse of `arrays`. Raises ValueError unless they are safe for the kernels to read."""

    def arrays(self) -> dict[str, Array]: ...

    def prepare(self, band: Band) -> float:
        """Build whatever scoring in a band needs. Returns a rough cost of one event, in nanoseconds."""

    def explain(self, centred: Array) -> dict[str, Any]:
        """What lies behind the score of one event, given its centred features. Classes are given by number."""

    def score_into(self, pointers: Array, rows: Array, start: int, band: Band, out: Array) -> None:
        """Fill `out`, a row for each event from position `start` of `rows`, with NaN where it cannot be scored.

        For a classifier it has a column for each class, or with two classes only that of the second, the positive one.
        Otherwise it has a contiguous column for each field.
        """
