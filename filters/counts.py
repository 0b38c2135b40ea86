"""Counting events. One batch's counts are a vector: the totals, then a few numbers for each path."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..events.jit import Array

SEEN, KEPT, ERRORS = range(3)
PASSED, PATH_KEPT, PURE, UNDECIDED, SUPPRESSED, EVICTED, WOULD_KEEP, WOULD_ADD = range(8)
TOTAL_NAMES = "seen", "kept", "errors"
#: Only cooldowns and shadow paths have the last four, so those are reported once they are not zero.
PATH_NAMES = "passed", "kept", "pure", "unknown", "suppressed", "evicted", "would_keep", "would_add"
TOTALS, PER_PATH = len(TOTAL_NAMES), len(PATH_NAMES)
#: What the numbers of a menu's count vectors mean.
Scheme = tuple[str, ...]


class Counts:
    """A sum of count vectors, which may come from menus with different paths."""

    def __init__(self) -> None:
        self._sums: dict[tuple[str, ...], Array] = {}

    @classmethod
    def of(cls, report: Mapping[str, Any]) -> "Counts":
        """The inverse of `report`."""
        counts = cls()
        numbers = [path.get(name, 0) for path in report["paths"].values() for name in PATH_NAMES]
        counts.add(tuple(report["paths"]), np.array([*(report[name] for name in TOTAL_NAMES), *numbers], np.int64))
        return counts

    def add(self, paths: tuple[str, ...], vector: Array | None = None) -> None:
        """Add a vector; without one, only make sure that the paths are reported."""
        if vector is None:
            vector = np.zeros(TOTALS + PER_PATH * len(paths), np.int64)
        before = self._sums.get(paths)
        self._sums[paths] = vector if before is None else before + vector

    def copy(self) -> "Counts":
        counts = Counts()
        counts._sums = self._sums.copy()
        return counts

    def since(self, earlier: "Counts") -> "Counts":
        counts = self.copy()
        for paths, vector in earlier._sums.items():
            counts.add(paths, -vector)
        return counts

    def report(self) -> dict[str, Any]:
        totals, by_path = [0] * TOTALS, dict[str, dict[str, int]]()
        for paths, vector in self._sums.items():
            numbers = iter(vector.tolist())
            totals = [total + next(numbers) for total in totals]
            for path in paths:
                before = by_path.get(path, {})
                by_path[path] = {
                    name: count
                    for place, name in enumerate(PATH_NAMES)
                    if (count := before.get(name, 0) + next(numbers)) or place < SUPPRESSED
                }
        seen, kept, errors = totals
        return {
            "seen": seen,
            "kept": kept,
            "errors": errors,
            "reduction": seen / kept if kept else None,
            "paths": by_path,
        }
