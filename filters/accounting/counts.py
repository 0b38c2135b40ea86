"""Counting events.

One batch's counts are a vector: the totals, a few numbers for each path, one for each pair of paths, and the cut flow.
"""

import json
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pydantic_core

from ...events.kernels.jit import Array

SEEN, KEPT, ERRORS, SEEN_BYTES, KEPT_BYTES, RECEIVE_NS, EVALUATE_NS, ADMIT_NS, COMMIT_NS = range(9)
PASSED, PATH_KEPT, PURE, UNDECIDED, SUPPRESSED, EVICTED, WOULD_KEEP, WOULD_ADD, PARTS = range(9)
TOTAL_NAMES = "seen", "kept", "errors", "seen_bytes", "kept_bytes", "receive", "evaluate", "admit", "commit"
#: Only cooldowns and shadow paths have the last four, so those are reported once they are not zero.
PATH_NAMES = "passed", "kept", "pure", "unknown", "suppressed", "evicted", "would_keep", "would_add"
TOTALS, PER_PATH = len(TOTAL_NAMES), len(PATH_NAMES) + 1
#: An event that several paths keep is split among them in so many PARTS, which any number up to 16 divides.
WHOLE = 720_720
#: Overlaps are counted among this many paths, the first of the menu, as pairs grow with the square.
PAIRED = 128

#: What is counted, then the paths that it is about.
Key = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Scheme:
    """What the numbers of a menu's count vectors mean."""

    menu: str
    paths: tuple[str, ...]
    #: The length of the cut flow: for each path, the events that each of its conditions but the last leaves open.
    flow: int = 0

    @cached_property
    def keys(self) -> list[Key]:
        """Of all but the cut flow."""
        own = [(name, path) for path in self.paths for name in (*PATH_NAMES, "parts")]
        paired = self.paths[:PAIRED]
        pairs = [("both", *sorted((path, other))) for i, path in enumerate(paired) for other in paired[:i]]
        return [*((name,) for name in TOTAL_NAMES), *own, *pairs]

    @cached_property
    def size(self) -> int:
        paired = min(len(self.paths), PAIRED)
        return TOTALS + PER_PATH * len(self.paths) + paired * (paired - 1) // 2 + self.flow

    def named(self, vector: Array) -> dict[Key, int]:
        (places,) = vector[: len(self.keys)].nonzero()
        return {self.keys[place]: count for place, count in zip(places.tolist(), vector[places].tolist(), strict=True)}


_NO_MENU = Scheme("", ())
_stored_scheme = lru_cache(maxsize=64)(Scheme)


class Counts:
    """A sum of count vectors: those of the present menu as they are, and all earlier ones by name.

    Its parts are replaced and never changed, so a copy is cheap, and any thread may read one.
    """

    def __init__(self) -> None:
        self.scheme, self.vector = _NO_MENU, np.zeros(TOTALS, np.int64)
        #: How often the menu has changed.
        self.changes = 0
        self._remember({})

    def add(self, scheme: Scheme, vector: Array | None = None) -> None:
        """Add a vector; without one, make this menu the present one."""
        if vector is None:
            past = self._past
            if scheme.menu != self.scheme.menu:
                past, self.vector, self.changes = self.named(), np.zeros(scheme.size, np.int64), self.changes + 1
            self.scheme = scheme
            self._remember(past)
        elif scheme.menu == self.scheme.menu:
            self.vector = self.vector + vector
        else:  # A request that began before the menu changed.
            self._remember(_sum(self._past, scheme.named(vector)))

    def spend(self, stage: int, nanoseconds: int) -> None:
        self.vector = self.vector.copy()
        self.vector[stage] += nanoseconds

    def copy(self) -> "Counts":
        counts = Counts.__new__(Counts)
        counts.__dict__.update(self.__dict__)
        return counts

    def since(self, earlier: "Counts") -> "Counts":
        """The difference, to be read and not added to."""
        counts, same = self.copy(), earlier.changes == self.changes
        counts._past = _sum(self._past, earlier._past if same else earlier.named(), -1)
        counts.vector = self.vector - earlier.vector if same else self.vector
        return counts

    def named(self) -> Counter[Key]:
        """Every count, whichever menu made it. Each path that there has been has one of `kept`."""
        present = dict.fromkeys((("kept", path) for path in self.scheme.paths), 0) | self.scheme.named(self.vector)
        return _sum(self._past, present)

    def report(self) -> dict[str, Any]:
        named = self.named()
        paths = dict.fromkeys([*self.scheme.paths, *(key[1] for key in named if len(key) == 2)])
        seen, kept, errors = (named[name,] for name in TOTAL_NAMES[:SEEN_BYTES])
        return {
            "seen": seen,
            "kept": kept,
            "errors": errors,
            "reduction": seen / kept if kept else None,
            "paths": {
                path: {
                    name: named[name, path] for i, name in enumerate(PATH_NAMES) if i < SUPPRESSED or named[name, path]
                }
                for path in paths
            },
        }

    def _remember(self, past: dict[Key, int]) -> None:
        """Set the past, and the part of `dump` that changes only with it: every commit dumps the counts."""
        self._past, scheme = past, self.scheme
        rows = [[*key, count] for key, count in past.items()]
        self._head = json.dumps([self.changes, scheme.menu, scheme.paths, scheme.flow, rows])[:-1]

    def dump(self) -> str:
        (places,) = self.vector.nonzero()
        return f"{self._head},{pydantic_core.to_json([places.tolist(), self.vector[places].tolist()]).decode()}]"

    @classmethod
    def load(cls, text: str) -> "Counts":
        counts = cls()
        counts.changes, menu, paths, flow, past, (places, numbers) = json.loads(text)
        counts.scheme = _stored_scheme(menu, tuple(paths), flow)
        counts._past = {tuple(key): count for *key, count in past}
        counts.vector = np.zeros(counts.scheme.size, np.int64)
        counts.vector[places] = numbers
        counts._head = text[: text.rindex(",[[")]
        return counts


def _sum(first: dict[Key, int], second: dict[Key, int], sign: int = 1) -> Counter[Key]:
    total = Counter(first)
    for key, count in second.items():
        total[key] += sign * count
    return total
