"""What a sender must know of a trigger or a model to read text files as it would, as JSON."""

from dataclasses import fields
from typing import Any

import pyarrow as pa

from ..events.formats.hints import Hints

_SETS = [field.name for field in fields(Hints) if field.type == frozenset[str]]


def dump_hints(hints: Hints) -> dict[str, Any]:
    declared = {name: str(kind) for name, kind in hints.declared.items()}
    return {name: sorted(getattr(hints, name)) for name in _SETS} | {"declared": declared}


def load_hints(columns: dict[str, Any]) -> Hints:
    sets: dict[str, Any] = {name: frozenset(columns[name]) for name in _SETS}
    return Hints(**sets, declared={name: pa.type_for_alias(kind) for name, kind in columns["declared"].items()})
