"""Values as JSON. Many rows are written a column at a time, which is quicker and gives the same text."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic_core

from ...arrow.arrays import flags, is_text, plain, strings, unwrap
from ...errors import Invalid
from ..hints import FROM_TEXT, INEXACT

_TEXT = pa.large_string()
#: Fewer rows are quicker to write one by one.
_MANY = 64
_SLICE_ROWS = 8192
_ESCAPED = r'["\\\x00-\x1f]'
_NUMBERS = {pa.float64().id: np.float64, pa.float32().id: np.float32, pa.int64().id: np.int64}


def write_lines(_: pa.Schema, batches: Iterable[pa.RecordBatch], sink: Any) -> None:
    for batch in in_slices(batches):
        sink.write(json_rows(batch, "\n"))


def write_array(_: pa.Schema, batches: Iterable[pa.RecordBatch], sink: Any) -> None:
    sink.write(b"[")
    for number, batch in enumerate(in_slices(batches)):
        sink.write(b"," if number else b"")
        sink.write(json_rows(batch, ",")[:-1])
    sink.write(b"]")


def in_slices(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Slices that are small enough to turn into text at once. None is empty."""
    return (batch.slice(start, _SLICE_ROWS) for batch in batches for start in range(0, batch.num_rows, _SLICE_ROWS))


def dump_json(value: Any) -> bytes:
    return pydantic_core.to_json(value, inf_nan_mode="null", fallback=str)


def json_values(column: pa.Array, field: pa.Field | None = None) -> list[Any]:
    column = _times_as_text(plain(column))
    kind = column.type
    from_text = field is not None and pa.types.is_float64(kind) and field.metadata == FROM_TEXT
    if len(column) and (from_text or (len(column) >= _MANY and kind.id in _NUMBERS)):
        return _numbers(column, from_text)
    try:
        values: list[Any] = (column.cast(pa.int64()) if pa.types.is_duration(kind) else column).to_pylist()
    except ValueError as error:  # A struct names a field twice, say.
        raise Invalid(f"JSON cannot hold these events ({error}); use an Arrow stream") from None
    return values if pa.types.is_primitive(kind) or is_text(kind) else list(map(_json_value, values))


def _times_as_text(column: pa.Array) -> pa.Array:
    """Python's own times stop at microseconds."""
    kind = column.type
    if pa.types.is_timestamp(kind):
        if kind.tz == "UTC":  # pyarrow would look the zone up for each.
            return _joined(_times_as_text(column.cast(pa.timestamp(kind.unit))).cast(_TEXT), "Z")
        return pc.replace_substring(column.cast(pa.string()), " ", "T")
    return column.cast(pa.string()) if pa.types.is_time(kind) or pa.types.is_date(kind) else column


@np.errstate(invalid="ignore")
def _numbers(column: pa.Array, from_text: bool) -> list[Any]:
    numbers = unwrap(column, _NUMBERS[column.type.id])
    if not (from_text or column.null_count):
        return numbers.tolist()  # type: ignore[no-any-return]
    values = numbers.astype(object)
    if from_text:
        integers = numbers.astype(np.int64)
        whole = (integers.astype(float).view(np.int64) == numbers.view(np.int64)) & (np.abs(numbers) < INEXACT)
        values[whole] = integers[whole]
    if column.null_count:
        values[flags(column.is_null())] = None
    return values.tolist()  # type: ignore[no-any-return]


def _json_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_json_value, value))
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return str(value) if isinstance(value, Decimal) else value


def json_rows(batch: pa.RecordBatch, ending: str) -> bytes | memoryview:
    """An object for each row, with an ending after each."""
    names = batch.schema.names
    if batch.num_rows < _MANY:
        rows = zip(*map(json_values, batch.columns, batch.schema), strict=True)
        return b"".join([dump_json(dict(zip(names, row, strict=True))) + ending.encode() for row in rows])
    texts = _objects(names, list(map(_texts, batch.columns, batch.schema)), ending)
    return memoryview(texts.buffers()[2])[: np.frombuffer(texts.buffers()[1], np.int64)[len(texts)]]


def json_cells(column: pa.Array) -> pa.Array:
    """Values of a type that CSV lacks: each as JSON, unless that is null or a string."""
    if column.type.num_fields and _is_simple(column.type):
        return pc.if_else(column.is_valid(), _texts(column), pa.nulls(len(column), _TEXT))
    values = json_values(column)
    return pa.array([x if x is None or isinstance(x, str) else dump_json(x).decode() for x in values], _TEXT)


def _texts(column: pa.Array, field: pa.Field | None = None) -> pa.Array:
    column = _times_as_text(plain(column))
    kind = column.type
    if _is_number(kind):
        return _split(dump_json(json_values(column, field)), len(column))
    if is_text(kind) and not pc.match_substring_regex(column, _ESCAPED).true_count:
        texts = _joined('"', column.cast(_TEXT), '"')
    elif pa.types.is_struct(kind) and _is_simple(kind):
        texts = _objects([each.name for each in kind], list(map(_texts, column.flatten())), "")
    elif kind.num_fields and _is_simple(kind):
        bounds = np.frombuffer(column.buffers()[1], np.int32 if pa.types.is_list(kind) else np.int64)
        bounds = bounds[column.offset :][: len(column) + 1].astype(np.int64)
        items = _texts(column.values[bounds[0] : bounds[-1]])
        buffers = [None, pa.py_buffer(bounds - bounds[0])]
        lists = pa.Array.from_buffers(pa.large_list(_TEXT), len(column), buffers, children=[items])
        texts = _joined("[", pc.binary_join(lists, _scalar(",")), "]")
    else:
        return strings([dump_json(value).decode() for value in json_values(column)]).cast(_TEXT)
    return pc.if_else(column.is_valid(), texts, _scalar("null")) if column.null_count else texts


def _is_number(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind) or pa.types.is_null(kind)
    )


def _is_simple(kind: pa.DataType) -> bool:
    """Whether it has only numbers and text, in any lists and structs."""
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_struct(kind):
        parts = {kind.field(i).name: kind.field(i).type for i in range(kind.num_fields)}
        return 0 < len(parts) == kind.num_fields and all(map(_is_simple, parts.values()))
    return _is_number(kind) or is_text(kind)


def _split(array: bytes, count: int) -> pa.Array:
    """The items of a JSON array that has no comma within them."""
    commas = np.flatnonzero(np.frombuffer(array, np.uint8) == ord(","))
    offsets = np.concatenate([[1], commas - np.arange(len(commas)), [len(array) - 1 - len(commas)]])
    return pa.Array.from_buffers(_TEXT, count, [None, pa.py_buffer(offsets), pa.py_buffer(array.replace(b",", b""))])


def _objects(names: Sequence[str], values: Sequence[pa.Array], ending: str) -> pa.Array:
    keys = [f"{',' if place else '{'}{dump_json(name).decode()}:" for place, name in enumerate(names)]
    return _joined(*[part for pair in zip(keys, values, strict=True) for part in pair], "}" + ending)


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*[_scalar(part) if isinstance(part, str) else part for part in (*parts, "")])


@lru_cache(maxsize=1024)
def _scalar(text: str) -> pa.Scalar:
    return strings([text]).cast(_TEXT)[0]
