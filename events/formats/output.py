"""Writing tables in each format."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..arrow.arrays import is_text, plain
from ..errors import Invalid
from .json.writer import json_cells, json_rows
from .registry import DELIMITERS, Format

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
    if not as_array:
        for batch in batches:
            sink.write(json_rows(batch, "\n"))
        return
    sink.write(b"[")
    for number, batch in enumerate(batches):
        sink.write(b"," if number else b"")
        sink.write(json_rows(batch, ",")[:-1])
    sink.write(b"]")


def _write_csv(schema: pa.Schema, batches: Iterable[pa.RecordBatch], delimiter: str, sink: Any) -> None:
    import pyarrow.csv

    names = _defused(pa.array(schema.names, pa.string())).to_pylist()
    header = pa.table([pa.nulls(0)] * len(names), names)
    pyarrow.csv.write_csv(header, sink, pyarrow.csv.WriteOptions(delimiter=delimiter))
    for batch in batches:
        cells = pa.table(list(map(_csv_cells, batch.columns)), names)
        pyarrow.csv.write_csv(cells, sink, pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter))


def _csv_cells(column: pa.Array) -> pa.Array:
    column = plain(column)
    kind = column.type
    if (_t.is_primitive(kind) and not _t.is_interval(kind)) or _t.is_decimal(kind):
        return column
    return _defused(column if is_text(kind) else json_cells(column))


def _defused(texts: pa.Array) -> pa.Array:
    if pc.match_substring_regex(texts, _INNER_FORMULA).true_count:
        texts = pc.replace_substring_regex(texts, _INNER_FORMULA, r"\1'\2")
    risky = pc.and_not(pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(texts, 0, 0, "'"), texts) if risky.true_count else texts
