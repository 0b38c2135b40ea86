"""Reading CSV: pyarrow splits it into cells, and each column takes the first type that changes none of them."""

from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .arrays import strings
from .errors import Invalid
from .hints import INEXACT, Hints, rounds
from .layout import layout_of

_ABSENT = strings(["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None"])
_INTEGERS = [pa.int64(), pa.uint64()]


def read_cells(source: pa.NativeFile, delimiter: str, block_size: int) -> Iterator[pa.RecordBatch]:
    """Blocks of strings; at least one."""
    reader = pa.csv.open_csv(
        source,
        pa.csv.ReadOptions(block_size=block_size, use_threads=False),
        pa.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
        pa.csv.ConvertOptions(default_column_type=pa.string()),
    )
    header, *others = layout_of(reader.schema).names
    if not others and (";" in header or "\t" in header):
        raise Invalid(
            f"the header {header!r:.60} is separated by semicolons or tabs; save the file with commas, "
            "or with tabs as .tsv or text/tab-separated-values"
        )
    yield next(reader, None) or pa.RecordBatch.from_arrays([strings([]) for _ in reader.schema], schema=reader.schema)
    yield from reader


def type_cells(blocks: Callable[[], Iterable[pa.RecordBatch]], hints: Hints) -> Iterator[pa.RecordBatch]:
    """Give types to blocks of strings, going over them as often as it takes to find types that hold for all."""
    columns: dict[str, _Column] = {}
    unsettled = True
    while unsettled:
        unsettled, count = False, 0
        for block in blocks():
            columns = columns or {name: _Column(name, hints) for name in block.schema.names}
            before = [column.kind for column in columns.values()]
            values = [column.convert(block[name]) for name, column in columns.items()]
            unsettled |= count > 0 and before != [column.kind for column in columns.values()]
            count += 1
    for name, column in columns.items():
        if column.settle() and count == 1:
            values[block.schema.get_field_index(name)] = block[name]
    schema = pa.schema([hints.describe(name, column.kind) for name, column in columns.items()])
    if count == 1:
        yield pa.RecordBatch.from_arrays(values, schema=schema)
        return
    for block in blocks():
        yield pa.RecordBatch.from_arrays(
            [column.convert(block[name]) for name, column in columns.items()], schema=schema
        )


class _Column:
    """The types that a column may still take, best first."""

    def __init__(self, name: str, hints: Hints) -> None:
        self._name = name
        self._expected = name in hints.numbers or name in hints.declared
        self._has_values = False
        numeric = [*_INTEGERS, pa.float64()] if hints.is_id(name) else [pa.float64(), *_INTEGERS]
        if name in hints.declared:
            self._types = [hints.declared[name]]
        elif name in hints.texts:
            self._types = [pa.string()]
        elif name in hints.numbers:
            self._types = [*numeric, pa.bool_()]
        else:
            self._types = [pa.null(), *(_INTEGERS if name in hints.ids else [*numeric, pa.bool_()]), pa.string()]

    @property
    def kind(self) -> pa.DataType:
        return self._types[0]

    def convert(self, cells: pa.Array) -> pa.Array:
        while (values := self._as(self.kind, cells)) is None:
            if len(self._types) == 1:
                raise self._refusal(cells)
            self._types.pop(0)
        self._has_values |= values.null_count < len(values)
        return values

    def settle(self) -> bool:
        """Turn to strings, and say so, if no number stands beside the column's "NA": it may be Namibia."""
        if self._has_values or self._expected or pa.types.is_null(self.kind):
            return False
        self._types = [pa.string()]
        return True

    def _as(self, kind: pa.DataType, cells: pa.Array) -> pa.Array | None:
        if pa.types.is_string(kind):
            return cells
        if pa.types.is_null(kind):
            return None if pc.max(pc.binary_length(cells)).as_py() else pa.nulls(len(cells))
        cells = pc.ascii_trim_whitespace(cells)
        if (absent := pc.is_in(cells, _ABSENT)).true_count:
            cells = pc.if_else(absent, pa.nulls(len(cells), pa.string()), cells)
        try:
            values = cells.cast(kind)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return None
        if not self._expected:
            if pc.match_substring_regex(cells, r"^(\+|-?0[0-9xX])").true_count:  # 007 and +4412 are codes.
                return None
            if pa.types.is_boolean(kind) and pc.ascii_is_decimal(cells).true_count:
                return None
        if pa.types.is_float64(kind) and (pc.max(pc.abs(values)).as_py() or 0) >= INEXACT:
            large = cells.filter(pc.greater_equal(pc.abs(values), float(INEXACT)))
            return None if any(map(rounds, large.to_pylist())) else values
        return values

    def _refusal(self, cells: pa.Array) -> Invalid:
        wanted = pa.float64() if pa.types.is_boolean(self.kind) else self.kind
        while len(cells) > 1:  # Halve the block down to a cell that does not convert.
            half = cells[: len(cells) // 2]
            cells = half if self._as(wanted, half) is None else cells[len(half) :]
        what = "a number that float64 holds" if pa.types.is_float64(wanted) else f"of type {wanted}"
        return Invalid(f'column "{self._name}" holds {cells[0].as_py()!r:.60}, which is not {what}')
