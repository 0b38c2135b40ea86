"""How text gets its types.

Text does not say whether `3` is an integer or a float that happens to be whole, so a number is a float64 whatever
its neighbours are. Ids, and integers that a float64 would round, stay integers. Strings stay strings.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import pyarrow as pa

from .columns import named_like_an_id
from .dialect import Dialect

#: Field metadata of a float64 column that came from text, so that its whole numbers are written as they came.
FROM_TEXT = {b"eventsieve": b"number"}
#: Integers of this size and more may be rounded by a float64.
INEXACT = 2**53


@dataclass(frozen=True)
class Hints:
    """What the user of some text knows about its columns."""

    #: Columns that will be used. A JSON event without one of them has a null there.
    needed: frozenset[str] = frozenset()
    numbers: frozenset[str] = frozenset()
    texts: frozenset[str] = frozenset()
    ids: frozenset[str] = frozenset()
    declared: Mapping[str, pa.DataType] = field(default_factory=dict)
    dialect: Dialect | None = None

    def __or__(self, other: "Hints") -> "Hints":
        sets = (getattr(self, name) | getattr(other, name) for name in ("needed", "numbers", "texts", "ids"))
        return Hints(*sets, {**self.declared, **other.declared}, other.dialect or self.dialect)  # type: ignore[call-arg]

    def using(self, dialect: Dialect | None) -> "Hints":
        return self if dialect is None else replace(self, dialect=dialect)

    @classmethod
    def for_numbers(cls, names: Iterable[str]) -> "Hints":
        return cls(needed := frozenset(names), needed)

    def is_id(self, name: str) -> bool:
        return name in self.ids or named_like_an_id(name)

    def describe(self, name: str, kind: pa.DataType) -> pa.Field:
        from_text = pa.types.is_float64(kind) and name not in self.declared
        return pa.field(name, kind, metadata=FROM_TEXT if from_text else None)


def rounds(literal: str | bytes) -> bool:
    """Whether a literal is an integer that float64 would change."""
    try:
        return float(literal) != int(literal)
    except ValueError:
        return False
