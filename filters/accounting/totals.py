"""Counts that run on through changes of menu."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from .counts import Counts, Key, Scheme

_ALWAYS_REPORTED = "passed", "kept", "pure", "unknown"
#: Only cooldowns and shadow paths have these.
_REPORTED_UNLESS_ZERO = "suppressed", "evicted", "would_keep", "would_add"
_ZSTD = pa.Codec("zstd")


@dataclass(frozen=True, eq=False)
class Era:
    """The time from one change of menu to the next. It is stored once, however many commits it has."""

    #: How often the menu had changed.
    number: int
    scheme: Scheme
    #: The counts of earlier menus.
    past: Mapping[Key, int]

    @cached_property
    def text(self) -> str:
        scheme = self.scheme
        past = [[*key, count] for key, count in self.past.items()]
        return json.dumps([self.number, scheme.menu_hash, scheme.paths, scheme.flow, past])

    @staticmethod
    @lru_cache(maxsize=64)
    def load(text: str) -> "Era":
        number, menu_hash, paths, flow, past = json.loads(text)
        return Era(number, Scheme(menu_hash, tuple(paths), flow), {tuple(key): count for *key, count in past})


class Totals(NamedTuple):
    """It is never changed, so any thread may read it."""

    era: Era
    #: The counts under the present menu.
    present: Counts

    def under(self, scheme: Scheme) -> "Totals":
        """The same totals, with a menu as the present one."""
        if scheme.menu_hash == self.era.scheme.menu_hash:
            return self
        return Totals(Era(self.era.number + 1, scheme, self.named()), Counts(scheme))

    def plus(self, counts: Counts) -> "Totals":
        era = self.era
        if counts.scheme.menu_hash == era.scheme.menu_hash:
            return Totals(era, self.present + counts)
        # They are of a request that began before the menu changed.
        return Totals(Era(era.number, era.scheme, _sum(era.past, counts.named())), self.present)

    def since(self, earlier: "Totals") -> "Totals":
        same = earlier.era.number == self.era.number
        past = _sum(self.era.past, earlier.era.past if same else earlier.named(), -1)
        return Totals(
            Era(self.era.number, self.era.scheme, past), self.present - earlier.present if same else self.present
        )

    def named(self) -> Counter[Key]:
        """Every count, whichever menu made it. Each path that there has been has one of `kept`."""
        present = dict.fromkeys((("kept", path) for path in self.era.scheme.paths), 0) | self.present.named()
        return _sum(self.era.past, present)

    def report(self) -> dict[str, Any]:
        named = self.named()
        paths = dict.fromkeys([*self.era.scheme.paths, *(key[1] for key in named if len(key) == 2)])
        seen, kept = named["seen",], named["kept",]
        return {
            "seen": seen,
            "kept": kept,
            "errors": named["errors",],
            "reduction": seen / kept if kept else None,
            "paths": {path: _of_path(named, path) for path in paths},
        }

    def dump(self) -> bytes:
        """The present counts. Most of their high bytes are zero, so they compress well with those side by side."""
        planes = self.present.vector.view(np.uint8).reshape(-1, 8).T
        return _ZSTD.compress(planes.tobytes(), asbytes=True)  # type: ignore[no-any-return]

    @classmethod
    def load(cls, era: Era, data: bytes) -> "Totals":
        planes = np.frombuffer(_ZSTD.decompress(data, 8 * era.scheme.size), np.uint8).reshape(8, -1)
        return cls(era, Counts(era.scheme, planes.T.copy().view(np.int64).ravel()))


_NO_MENU = Scheme("", ())
NOTHING = Totals(Era(0, _NO_MENU, {}), Counts(_NO_MENU))


def _of_path(named: Counter[Key], path: str) -> dict[str, int]:
    names = [*_ALWAYS_REPORTED, *(name for name in _REPORTED_UNLESS_ZERO if named[name, path])]
    return {name: named[name, path] for name in names}


def _sum(first: Mapping[Key, int], second: Mapping[Key, int], sign: int = 1) -> Counter[Key]:
    total = Counter(first)
    for key, count in second.items():
        total[key] += sign * count
    return total
