"""Reading JSON with pyarrow, and undoing the guesses by which it would change a value."""

import json
import re
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from ...arrow.arrays import unwrap
from ...arrow.names import without_columns
from ...errors import Invalid, TooLarge, Unreadable
from ...limits import Allowance
from ..hints import INEXACT, Hints, rounds
from .flat import Columns, flat_objects
from .shape import as_objects

_BLANK = re.compile(rb"\s*")
_NO_NUMBER = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|(NaN|Infinity)')  # As Python's own writer leaves them.


def read_json(text: bytes, hints: Hints, allowance: Allowance | None = None) -> pa.RecordBatch:
    """The events in an array of objects, or in any number of objects one after another."""
    text = text.removeprefix(b"\xef\xbb\xbf")
    flat = None if hints.declared else flat_objects(text, hints)
    names, columns, rows = flat or _Reader(text, hints, allowance).columns()
    lacking = (hints.needed | hints.declared.keys()).difference(names)
    types = {name: column.type for name, column in zip(names, columns, strict=True)} if lacking else {}
    for name in without_columns(lacking, types):
        names.append(name)
        columns.append(pa.nulls(rows, hints.declared.get(name, pa.null())))
    if rows and not names:
        raise Invalid("the events have no columns")
    schema = pa.schema([hints.describe(name, column.type) for name, column in zip(names, columns, strict=True)])
    batch = pa.RecordBatch.from_arrays(columns, schema=schema)
    batch.validate(full=True)
    if allowance:
        allowance.charge(batch.num_rows, batch.get_total_buffer_size())
    return batch


class _Reader:
    def __init__(self, text: bytes, hints: Hints, allowance: Allowance | None) -> None:
        self._given = text
        self._hints = hints
        self._allowance = allowance
        self._must_reread = False

    @cached_property
    def _text(self) -> memoryview:
        return as_objects(self._given, self._allowance).data

    def columns(self) -> Columns:
        events = self._read(None)
        names = self._hints.bound([field.name for field in events.type])
        fields = [self._retyped(names[i], field, events.field(i)) for i, field in enumerate(events.type)]
        if self._must_reread:
            events = self._read(fields)
        pairs = [(events.field(field.name), field.type) for field in fields]
        return names, [column if column.type == kind else column.cast(kind) for column, kind in pairs], len(events)

    def _read(self, fields: list[pa.Field] | None) -> pa.StructArray:
        if _BLANK.fullmatch(self._text):
            return pa.nulls(0, pa.struct([]))
        try:
            table = pa.json.read_json(
                pa.BufferReader(self._text),
                pa.json.ReadOptions(block_size=len(self._text) + 1, use_threads=False),
                pa.json.ParseOptions(explicit_schema=fields and pa.schema(fields), newlines_in_values=True),
            )
        except pa.ArrowInvalid as error:
            if "CAPACITY" in str(error):
                raise TooLarge("an event takes more than a megabyte of JSON; send it as Arrow or Parquet") from None
            if odd := next(filter(None, (match[1] for match in _NO_NUMBER.finditer(self._text))), None):
                raise Unreadable(f"cannot read the JSON: it has no {odd.decode()}; write null in its place") from None
            raise
        if not table.num_columns:
            return pa.Array.from_buffers(pa.struct([]), table.num_rows, [None], children=[])
        return table.to_struct_array().combine_chunks()

    def _retyped(self, name: str, field: pa.Field, values: pa.Array) -> pa.Field:
        if name in self._hints.declared:
            self._must_reread = True
            return field.with_type(self._hints.declared[name])
        return field.with_type(self._type(field.name, values, self._hints.is_id(name)))

    def _type(self, name: str, values: pa.Array, is_id: bool) -> pa.DataType:
        kind = values.type
        if pa.types.is_struct(kind):
            parts = [self._type(f.name, values.field(i), self._hints.is_id(f.name)) for i, f in enumerate(kind)]
            return pa.struct([field.with_type(part) for field, part in zip(kind, parts, strict=True)])
        if pa.types.is_list(kind):
            return pa.list_(self._type(name, values.values, is_id))
        if pa.types.is_timestamp(kind):
            self._must_reread = True
            return pa.string()
        if not (pa.types.is_int64(kind) or pa.types.is_float64(kind)):
            return kind
        cells = unwrap(values, np.float64 if pa.types.is_float64(kind) else np.int64)
        small = cells.min(initial=0) > -INEXACT and cells.max(initial=0) < INEXACT  # Far quicker than pyarrow's.
        extremes = {} if small else pc.min_max(values).as_py()  # Which passes over what lies under nulls.
        small = small or extremes["min"] is None or not (extremes["min"] <= -INEXACT or extremes["max"] >= INEXACT)
        if pa.types.is_int64(kind):
            return pa.float64() if small and not is_id else kind
        return kind if small else self._type_of_large(name, extremes["min"], extremes["max"])

    def _type_of_large(self, name: str, low: float, high: float) -> pa.DataType:
        """pyarrow reads integers past int64 as floats, and integers of any size if a fraction stands beside them."""
        key = re.escape(json.dumps(name, ensure_ascii=False).encode())
        found = re.findall(key + rb"\s*:\s*(\[[-+\d.eE,\s\[\]nul]*|[-+\d.eE]+)", self._text)
        literals = re.findall(rb"[-+\d.eE]+", b",".join(found))
        if literals and low >= 0 and high <= 2**64 and all(text.isdigit() and int(text) < 2**64 for text in literals):
            self._must_reread = True
            return pa.uint64()
        if rounded := next(filter(rounds, literals), None):
            raise Invalid(
                f'no number type holds {rounded.decode():.60} and the other values of "{name}"; '
                "send them as strings, or give the column a type in the menu's schema"
            )
        return pa.float64()
