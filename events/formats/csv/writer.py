"""Writing delimited text, in which no cell can be taken for a spreadsheet's formula."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...arrow.arrays import is_text, plain, strings
from ..json.writer import in_slices, json_cells

# A spreadsheet runs a cell that starts like this, unless it is a plain number. It may trim the cell first.
_SIGN = r"[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]"
_FORMULA = rf"^([\t\r]|[\s\pZ\pC]*{_SIGN})"
_NUMBER = r"^[+-]?[0-9]+(\.[0-9]+)?$"
# One that expects semicolons ignores our quotes, and so also starts a cell inside a text.
_INNER_FORMULA = r'([;\r\n][ \t"]*)([=@]|[+\-][0-9.]*[^0-9.;\r\n])'


def write_csv(delimiter: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch], sink: Any) -> None:
    names = _without_formulas(strings(schema.names)).to_pylist()
    header = pa.table([pa.nulls(0)] * len(names), names)
    pa.csv.write_csv(header, sink, pa.csv.WriteOptions(delimiter=delimiter))
    for batch in in_slices(batches):
        cells = pa.table(list(map(_cells, batch.columns)), names)
        pa.csv.write_csv(cells, sink, pa.csv.WriteOptions(include_header=False, delimiter=delimiter))


def _cells(column: pa.Array) -> pa.Array:
    column = plain(column)
    kind = column.type
    if (pa.types.is_primitive(kind) and not pa.types.is_interval(kind)) or pa.types.is_decimal(kind):
        return column
    return _without_formulas(column if is_text(kind) else json_cells(column))


def _without_formulas(texts: pa.Array) -> pa.Array:
    if pc.match_substring_regex(texts, _INNER_FORMULA).true_count:
        texts = pc.replace_substring_regex(texts, _INNER_FORMULA, r"\1'\2")
    risky = pc.and_not(pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(texts, 0, 0, "'"), texts) if risky.true_count else texts
