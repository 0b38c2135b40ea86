"""How text gets its types.

Text does not say whether `3` is an integer or a float that happens to be whole, so a number is a float64 whatever
its neighbours are. Ids, and integers that a float64 would round, stay integers. Strings stay strings.
"""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import pyarrow as pa

from ..arrow.columns import named_like_an_id
from ..errors import Invalid, listing
from .dialect import Dialect

#: Field metadata of a float64 column that came from text, so that its whole numbers are written as they came.
FROM_TEXT = {b"eventsieve": b"number"}
#: Integers of this size and more may be rounded by a float64.
INEXACT = 2**53
_UNSTATED = Dialect()


@dataclass(frozen=True, eq=False)
class Hints:
    """What the user of some text knows about its columns."""

    #: Columns that will be used. A JSON event without one of them has a null there.
    needed: frozenset[str] = frozenset()
    numbers: frozenset[str] = frozenset()
    texts: frozenset[str] = frozenset()
    ids: frozenset[str] = frozenset()
    declared: Mapping[str, pa.DataType] = field(default_factory=dict)
    dialect: Dialect = _UNSTATED
    #: Other names that are asked for, of columns that may have any type or be absent.
    named: frozenset[str] = frozenset()
    #: Needed columns whose gaps are asked about, so that an empty cell is null among text too.
    gaps: frozenset[str] = frozenset()

    def __or__(self, other: "Hints") -> "Hints":
        return Hints(
            self.needed | other.needed,
            self.numbers | other.numbers,
            self.texts | other.texts,
            self.ids | other.ids,
            {**self.declared, **other.declared},
            self.dialect if other.dialect == _UNSTATED else other.dialect,
            self.named | other.named,
            self.gaps | other.gaps,
        )

    @cached_property
    def wanted(self) -> frozenset[str]:
        return frozenset().union(self.needed, self.numbers, self.texts, self.ids, self.declared, self.named)

    def bound(self, names: list[str]) -> list[str]:
        """Names without their padding, and spelt as they are asked for where only case differs."""
        names = [name if name in self.wanted else name.strip() for name in names]
        lacking = self.wanted.difference(names)
        if not lacking:
            return names
        spare: dict[str, list[int]] = {}
        for position, name in enumerate(names):
            if name not in self.wanted:
                spare.setdefault(folded(name), []).append(position)
        for name in sorted(lacking):
            positions = spare.get(folded(name), [])
            if len(positions) > 1 or any(names[position] in lacking for position in positions):
                rivals = listing(names[position] for position in positions)
                raise Invalid(f'cannot tell which column is "{name}": case alone sets it apart from {rivals}')
            for position in positions:
                names[position] = name
        return names

    def using(self, dialect: Dialect | None) -> "Hints":
        return self if dialect is None else replace(self, dialect=dialect)

    @classmethod
    def for_numbers(cls, names: Iterable[str]) -> "Hints":
        needed = frozenset(names)
        return cls(needed, numbers=needed)

    def is_id(self, name: str) -> bool:
        return name in self.ids or named_like_an_id(name)

    def describe(self, name: str, kind: pa.DataType) -> pa.Field:
        from_text = pa.types.is_float64(kind) and name not in self.declared
        return pa.field(name, kind, metadata=FROM_TEXT if from_text else None)


def folded(name: str) -> str:
    """A name without its case, its padding, or the "# " that NumPy puts before a header."""
    return unicodedata.normalize("NFC", name.strip().lstrip("# ")).casefold()


def rounds(literal: str | bytes) -> bool:
    """Whether a literal is an integer that float64 would change."""
    try:
        return float(literal) != int(literal)
    except ValueError:
        return False
