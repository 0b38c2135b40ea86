"""Columns by name, as numbers that kernels can read."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ..errors import Invalid
from ..kernels.jit import Array
from .arrays import plain, plain_type
from .batch import Batch
from .column_pointers import CODE_BY_TYPE_ID, OPAQUE, pointers_of
from .layout import Layout

_ID_NAME = re.compile(
    r"(?i:(^|[ _.-])(id|uuid)|^(run|event)(_?(number|num|no))?|^candid|^luminosityblock)$|[a-z]I[dD]$"
)
#: What pandas calls an index that has no name, in Arrow and in CSV.
FRAME_INDEX = "__index_level_0__", "", "Unnamed: 0"


def named_like_an_id(name: str) -> bool:
    return _ID_NAME.search(name) is not None


def numeric_type(kind: pa.DataType) -> pa.DataType | None:
    """The type in which kernels read a column; None if it holds no numbers. Times count nanoseconds."""
    kind = plain_type(kind)
    if kind.id in CODE_BY_TYPE_ID:
        return kind
    if pa.types.is_float16(kind):
        return pa.float32()
    if pa.types.is_decimal(kind) and kind.scale == 0 and kind.precision <= 18:
        return pa.int64()
    if pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return pa.float64()
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_duration(kind):
        return pa.int64()
    return None


def as_numbers(name: str, array: pa.Array, kind: pa.DataType) -> pa.Array:
    array = plain(array)
    try:
        if pa.types.is_temporal(array.type):
            array = array.cast(pa.duration("ns") if pa.types.is_duration(array.type) else pa.timestamp("ns"))
        elif pa.types.is_decimal(array.type):
            array = array.cast(pa.string())  # Only the parser rounds to the nearest float, as a literal is rounded.
        return array.cast(kind)
    except pa.ArrowInvalid as error:
        raise Invalid(f'column "{name}" cannot be read as numbers: {error}') from None


class Numbers:
    """Some numeric columns of a layout."""

    def __init__(self, layout: Layout, names: Sequence[str]) -> None:
        self._names = list(names)
        self._positions = [layout.position(name) for name in names]
        self.types = [numeric_type(layout.types[position]) for position in self._positions]
        for name, position, kind in zip(names, self._positions, self.types, strict=True):
            if kind is None:
                raise Invalid(f'column "{name}" holds {layout.types[position]}, where numbers are needed')
        self.codes = np.array([CODE_BY_TYPE_ID[kind.id] for kind in self.types if kind is not None], np.int64)
        self._index = np.array(self._positions, np.int64)
        self._as_they_are = OPAQUE not in layout.codes[self._index]
        self._in_place = self._as_they_are and layout.flat
        first = self._positions[0]
        adjacent = self._positions == list(range(first, first + len(names)))
        self._span = slice(first, first + len(names)) if adjacent else None

    def pointers(self, batch: Batch) -> tuple[Array, object]:
        """Their pointers in a batch, and what the caller must hold while it uses them."""
        if self._in_place:
            return batch.pointers[self._span] if self._span else batch.pointers.take(self._index, 0), batch
        columns = batch.arrow.select(self._positions)
        if not self._as_they_are:
            decoded = list(map(as_numbers, self._names, columns.columns, self.types))
            columns = pa.RecordBatch.from_arrays(decoded, self._names)
        return pointers_of(columns, self.codes), columns
