"""One flat JSON object, as a sender of single events writes it.

The general reader's fixed costs are large beside one event. So it is asked only once for the layout that some keys and
types of value have, and Python's parser reads the values.
"""

import json
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from ...arrow.arrays import strings, wrap
from ...arrow.batch import Batch
from ...arrow.column_pointers import CODE, DATA, OFFSET
from ...arrow.layout import layout_of
from ...errors import SieveError
from ..hints import INEXACT, Hints
from .reader import read_json

_MOST_BYTES = 1 << 14
_DECODER = json.JSONDecoder(object_pairs_hook=list, parse_constant=int)  # `int` refuses NaN and Infinity.
_EXAMPLES = {int: "1", float: "0.5", bool: "true", str: '""', type(None): "null"}


def _floats(values: list[float]) -> pa.Array:
    if max(map(abs, values)) >= INEXACT:
        raise ValueError("the general reader may choose an integer type")
    return wrap(np.array(values, np.float64))


#: What makes an array of each type. `pa.array` would load pandas.
_MAKERS: dict[pa.DataType, Callable[[list[Any]], pa.Array]] = {
    pa.float64(): _floats,
    pa.int64(): lambda values: wrap(np.array(values, np.int64)),
    pa.bool_(): lambda values: wrap(np.array(values, np.int64)).cast(pa.bool_()),
    pa.string(): strings,
}


def single_object(text: bytes, hints: Hints) -> Batch | None:
    """What `read_json` would give; None unless the text is one object of ordinary values."""
    if len(text) > _MOST_BYTES or text.rfind(b"{") != 0 or b"[" in text:
        return None
    try:
        names, values = zip(*_DECODER.decode(text.decode()), strict=True)
        reader = _reader(hints, names, tuple(map(type, values)))
        return reader.batch(values) if reader else None
    except (ValueError, OverflowError):
        return None


@lru_cache(maxsize=256)
def _reader(hints: Hints, names: tuple[str, ...], sorts: tuple[type, ...]) -> "_Reader | None":
    members = (f"{json.dumps(name)}:{_EXAMPLES[sort]}" for name, sort in zip(names, sorts, strict=True))
    try:
        return _Reader(read_json(f"{{{','.join(members)}}}".encode(), hints))
    except (SieveError, pa.ArrowException, KeyError):  # A KeyError is for a declared type that has no maker.
        return None


class _Reader:
    """Reads objects like an example. The values of each type share one array."""

    def __init__(self, example: pa.RecordBatch) -> None:
        self._layout = layout_of(example.schema)
        self._columns = example.columns
        groups: dict[pa.DataType, list[int]] = {}
        self._pointers = np.zeros((example.num_columns, 4), np.int64)
        self._pointers[:, CODE] = self._layout.codes
        for position, column in enumerate(self._columns):
            if not column.null_count:  # A null stays as it is in the example.
                self._pointers[position, OFFSET] = len(groups.setdefault(column.type, []))
                groups[column.type].append(position)
        self._groups = [(_MAKERS[kind], positions) for kind, positions in groups.items()]
        self._needs_no_columns = self._layout.flat and not any(column.null_count for column in self._columns)

    def batch(self, values: tuple[Any, ...]) -> Batch:
        arrays = [(make([values[at] for at in positions]), positions) for make, positions in self._groups]
        if self._needs_no_columns:
            pointers = self._pointers.copy()
            for array, positions in arrays:
                pointers[positions, DATA] = array.buffers()[1].address
            return Batch(self._layout, 1, pointers=pointers, owner=arrays)
        columns = self._columns.copy()
        for array, positions in arrays:
            for index, position in enumerate(positions):
                columns[position] = array.slice(index, 1)
        return Batch(self._layout, 1, pa.RecordBatch.from_arrays(columns, schema=self._layout.schema))
