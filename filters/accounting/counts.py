"""The counts of some events under one menu.

They are one vector, which kernels fill: the totals, a few numbers for each path, one for each pair of paths, and the
cut flow. Python reads them by name.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...events.kernels.jit import Array

#: The last four are nanoseconds spent.
TOTAL_NAMES = "seen", "kept", "errors", "seen_bytes", "kept_bytes", "receive", "evaluate", "admit", "commit"
PATH_NAMES = "passed", "kept", "pure", "unknown", "suppressed", "evicted", "would_keep", "would_add", "parts"
TOTALS = len(TOTAL_NAMES)
PER_PATH = len(PATH_NAMES)
# Their places, for kernels.
SEEN, KEPT, ERRORS = range(3)
PASSED, PATH_KEPT, PURE, UNDECIDED, SUPPRESSED, EVICTED, WOULD_KEEP, WOULD_ADD, PARTS = range(PER_PATH)

#: An event that several paths keep is split among them in so many parts, which any number up to 16 divides.
WHOLE = 720_720
#: Overlaps are counted among this many paths, the first of the menu, as pairs grow with the square.
PAIRED = 128

#: What is counted, then the paths that it is about.
Key = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Scheme:
    """What the numbers of a menu's count vectors mean."""

    menu_hash: str
    paths: tuple[str, ...]
    #: The length of the cut flow: for each path, the events that each of its conditions but the last leaves open.
    flow: int = 0

    @cached_property
    def keys(self) -> list[Key]:
        """Of all but the cut flow."""
        own = [(name, path) for path in self.paths for name in PATH_NAMES]
        paired = self.paths[:PAIRED]
        pairs = [("both", *sorted((path, other))) for i, path in enumerate(paired) for other in paired[:i]]
        return [*((name,) for name in TOTAL_NAMES), *own, *pairs]

    @cached_property
    def size(self) -> int:
        paired = min(len(self.paths), PAIRED)
        return TOTALS + PER_PATH * len(self.paths) + paired * (paired - 1) // 2 + self.flow


class _Total:
    def __set_name__(self, owner: type, name: str) -> None:
        self._place = TOTAL_NAMES.index(name.removesuffix("_ns"))

    def __get__(self, counts: "Counts", owner: type) -> int:
        return counts.vector.item(self._place)

    def __set__(self, counts: "Counts", value: int) -> None:
        counts.vector[self._place] = value


class Counts:
    __slots__ = ("scheme", "vector")

    seen = _Total()
    kept = _Total()
    errors = _Total()
    seen_bytes = _Total()
    kept_bytes = _Total()
    receive_ns = _Total()
    evaluate_ns = _Total()
    admit_ns = _Total()
    commit_ns = _Total()

    def __init__(self, scheme: Scheme, vector: Array | None = None) -> None:
        self.scheme = scheme
        self.vector = np.zeros(scheme.size, np.int64) if vector is None else vector

    def by_path(self, name: str) -> Array:
        """One of `PATH_NAMES` for each path. It can be written to."""
        return self.vector[TOTALS + PATH_NAMES.index(name) : TOTALS + PER_PATH * len(self.scheme.paths) : PER_PATH]

    @property
    def cut_flow(self) -> Array:
        return self.vector[len(self.vector) - self.scheme.flow :]

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.scheme, self.vector + other.vector)

    def __sub__(self, other: "Counts") -> "Counts":
        return Counts(self.scheme, self.vector - other.vector)

    def named(self) -> dict[Key, int]:
        """Those that are not zero, but for the cut flow."""
        keys = self.scheme.keys
        (places,) = self.vector[: len(keys)].nonzero()
        return {keys[place]: count for place, count in zip(places.tolist(), self.vector[places].tolist(), strict=True)}
