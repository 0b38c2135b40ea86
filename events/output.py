"""Writing tables in each format."""

import base64
import math
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pydantic_core

from .arrays import is_text, plain
from .errors import Invalid
from .formats import DELIMITERS, Format
from .hints import FROM_TEXT, INEXACT

_t = pa.types
_TEXT_ROWS = 8192
# A spreadsheet runs a cell that starts like this, unless it is a plain number. It may trim the cell first.
_SIGN = r"[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]"
_FORMULA = rf"^([\t\r]|[\s\pZ\pC]*{_SIGN})"
_NUMBER = r"^[+-]?[0-9]+(\.[0-9]+)?$"
# One that expects semicolons ignores our quotes, and so also starts a cell inside a text.
_INNER_FORMULA = r'([;\r\n][ \t"]*)([=@]|[+\-][0-9.]*[^0-9.;\r\n])'


def encode(table: pa.Table, form: Format) -> bytes:
    sink = pa.BufferOutputStream()
    write(table.schema, table.to_batches(), form, sink)
    return bytes(sink.getvalue().to_pybytes())


def write(schema: pa.Schema, batches: Iterable[pa.RecordBatch], form: Format, sink: Any) -> None:
    """Write batches to a binary file, a few in memory at a time."""
    try:
        if form is Format.ARROW_STREAM:
            with pa.ipc.new_stream(sink, schema) as stream:
                for batch in batches:
                    stream.write_batch(batch)
        elif form is Format.ARROW_FILE:  # A file has one dictionary for a column, so it must see all batches at once.
            with pa.ipc.new_file(sink, schema, options=pa.ipc.IpcWriteOptions(unify_dictionaries=True)) as file:
                file.write_table(pa.Table.from_batches(batches, schema))
        elif form is Format.PARQUET:
            _write_parquet(schema, batches, sink)
        else:
            pieces = (batch.slice(i, _TEXT_ROWS) for batch in batches for i in range(0, batch.num_rows, _TEXT_ROWS))
            if form in DELIMITERS:
                _write_csv(schema, pieces, DELIMITERS[form], sink)
            else:
                _write_json(pieces, form is Format.JSON, sink)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid, pa.ArrowTypeError, OverflowError, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # The disk's fault. Parquet's own complaints have no number.
            raise
        raise Invalid(f"{form.value} cannot hold these events ({error}); use an Arrow stream") from None


def _write_parquet(schema: pa.Schema, batches: Iterable[pa.RecordBatch], sink: Any) -> None:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetWriter(sink, schema) as writer:
        group, size = [], 0
        for batch in batches:
            group.append(batch)
            size += batch.get_total_buffer_size()
            if size >= 1 << 26:
                writer.write_table(pa.Table.from_batches(group, schema))
                group, size = [], 0
        if group:
            writer.write_table(pa.Table.from_batches(group, schema))


def _write_json(batches: Iterable[pa.RecordBatch], as_array: bool, sink: Any) -> None:
    separator = b""
    sink.write(b"[" if as_array else b"")
    for batch in batches:
        names = batch.schema.names
        columns = [json_values(column, field) for column, field in zip(batch.columns, batch.schema, strict=True)]
        events = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
        if as_array:
            sink.write(separator + dump_json(events)[1:-1])
            separator = b","
        else:
            sink.write(b"\n".join(map(dump_json, events)) + b"\n")
    sink.write(b"]" if as_array else b"")


def dump_json(value: Any) -> bytes:
    return pydantic_core.to_json(value, inf_nan_mode="null", fallback=str)


def json_values(column: pa.Array, field: pa.Field | None = None) -> list[Any]:
    column = plain(column)
    kind = column.type
    if _t.is_timestamp(kind):  # Python's own times stop at microseconds.
        return list(pc.replace_substring(column.cast(pa.string()), " ", "T").to_pylist())
    if _t.is_time(kind) or _t.is_date(kind):
        return list(column.cast(pa.string()).to_pylist())
    values: list[Any] = (column.cast(pa.int64()) if _t.is_duration(kind) else column).to_pylist()
    if field and field.metadata == FROM_TEXT and _t.is_float64(kind):
        return [int(x) if x is not None and _whole(x) else x for x in values]
    return values if _t.is_primitive(kind) or is_text(kind) else list(map(_json_value, values))


def _whole(x: float) -> bool:
    return x.is_integer() and abs(x) < INEXACT and (x != 0 or math.copysign(1, x) > 0)


def _json_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_json_value, value))
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return str(value) if isinstance(value, Decimal) else value


def _write_csv(schema: pa.Schema, batches: Iterable[pa.RecordBatch], delimiter: str, sink: Any) -> None:
    import pyarrow.csv

    names = _defused(pa.array(schema.names, pa.string())).to_pylist()
    header = pa.table([pa.nulls(0)] * len(names), names)
    pyarrow.csv.write_csv(header, sink, pyarrow.csv.WriteOptions(delimiter=delimiter))
    for batch in batches:
        cells = pa.table(list(map(_csv_cells, batch.columns, schema)), names)
        pyarrow.csv.write_csv(cells, sink, pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter))


def _csv_cells(column: pa.Array, field: pa.Field) -> pa.Array:
    column = plain(column)
    kind = column.type
    if (_t.is_primitive(kind) and not _t.is_interval(kind)) or _t.is_decimal(kind):
        return column
    if not is_text(kind):
        values = json_values(column, field)
        column = pa.array(
            [x if x is None or isinstance(x, str) else dump_json(x).decode() for x in values], pa.string()
        )
    return _defused(column)


def _defused(texts: pa.Array) -> pa.Array:
    if pc.match_substring_regex(texts, _INNER_FORMULA).true_count:
        texts = pc.replace_substring_regex(texts, _INNER_FORMULA, r"\1'\2")
    risky = pc.and_not(pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(texts, 0, 0, "'"), texts) if risky.true_count else texts
