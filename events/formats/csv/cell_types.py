"""Giving types to cells of text: each column takes the first type that changes none of its values."""

import re
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from ...errors import Invalid
from ..hints import INEXACT, Hints, rounds
from .cells import Block, Cells
from .numerals import ABSENT, EMPTY, mend, refuse_stray_text, without_absent, without_thousands

_INTEGERS = [pa.int64(), pa.uint64()]
#: What a cell of each type must look like, unless it is a gap. A cast is slow to fail, so it is tried on few first.
_LOOKS = {kind.id: re.compile(r"(?i)^[\s\d.,'e+-]*$|nan|inf|0x") for kind in (pa.float64(), *_INTEGERS)}
_LOOKS[pa.bool_().id] = re.compile(r"(?i)true|false|^[\s\d.,']*$")
_TRIAL = 256
#: Values up to this size are held until their types are sure. Beyond it, the text is read once more.
_HELD_BYTES = 1 << 28
_CODE = r"^(\+\d{4,}$|[-+]?0[0-9xX])"  # 007 and +4412 are codes.


def type_cells(
    names: list[str], blocks: Callable[[], Iterable[Block]], hints: Hints, mark: str
) -> Iterator[pa.RecordBatch]:
    """Give types to blocks of cells, going over them as often as it takes to find types that hold for all."""
    columns, unsettled = [_Column(name, hints, mark) for name in names], True
    while unsettled:
        unsettled, size, held = False, 0, list[list[pa.Array]]()
        for count, block in enumerate(blocks()):
            before = [column.kind for column in columns]
            held.append(values := list(map(_Column.convert, columns, block)))
            unsettled |= count > 0 and before != [column.kind for column in columns]
            if (size := size + sum([each.get_total_buffer_size() for each in values])) > _HELD_BYTES:
                held.clear()
    if sum([column.settle() for column in columns]):
        held.clear()
    # A delimiter at the end of each line makes a column with neither a name nor values.
    kept = [position for position, column in enumerate(columns) if column.name or not pa.types.is_null(column.kind)]
    if sum(not columns[position].name for position in kept) > 1:
        raise Invalid("several columns have values but no name; name them, or remove what stands above the header")
    schema = pa.schema([hints.describe(columns[position].name, columns[position].kind) for position in kept])
    for values in _spent(held) if held else (list(map(_Column.convert, columns, block)) for block in blocks()):
        yield pa.RecordBatch.from_arrays([values[position] for position in kept], schema=schema)


def _spent(held: list[list[pa.Array]]) -> Iterator[list[pa.Array]]:
    return (held.pop(0) for _ in range(len(held)))


class _Column:
    """The types that a column may still take, best first."""

    def __init__(self, name: str, hints: Hints, mark: str) -> None:
        self.name, self._mark = name, mark
        self._grouped = hints.dialect.decimal is not None
        self._expected = name in hints.numbers or name in hints.declared
        self._has_values, self._is_id = False, hints.is_id(name)
        # An empty id is none, whether its neighbours are numbers or text.
        self._has_gaps = name in hints.gaps or name in hints.ids
        # As in `a > b`, which would go on to compare numbers as text.
        self._used_either_way = name in hints.needed and name not in hints.texts and name not in hints.ids
        numeric = [*_INTEGERS, pa.float64()] if self._is_id else [pa.float64(), *_INTEGERS]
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

    def convert(self, cells: Cells) -> pa.Array:
        while (values := self._tried(cells)) is None:
            if len(self._types) == 1:
                raise self._refusal(cells.texts)
            self._types.pop(0)
        if self._used_either_way and not self._expected and pa.types.is_string(self.kind):
            refuse_stray_text(self.name, values)
        self._has_values |= values.null_count < len(values)
        return values

    def settle(self) -> bool:
        """Change the type, and say so, if nothing stands beside the column's "NA".

        It may be Namibia, so it passes through as text. To a menu it is a gap, as it would be among numbers.
        """
        if self._has_values or self._expected or pa.types.is_null(self.kind) or pa.types.is_string(self.kind):
            return False
        self._types = [pa.null() if self._used_either_way else pa.string()]
        return True

    def _tried(self, cells: Cells) -> pa.Array | None:
        if pa.types.is_null(self.kind) and len(self._types) > 1 and cells.first:
            return None
        looks = _LOOKS.get(self.kind.id)
        if looks and not looks.search(first := cells.first.strip()) and first not in ABSENT:
            return None
        if (values := cells.values(self.kind, self._mark)) is not None:
            return values
        if cells.rows > _TRIAL and self._as(self.kind, cells.texts[:_TRIAL]) is None:
            return None
        return self._as(self.kind, cells.texts)

    def _as(self, kind: pa.DataType, cells: pa.Array) -> pa.Array | None:
        if pa.types.is_string(kind):
            return without_absent(cells, EMPTY) if self._has_gaps else cells
        if pa.types.is_null(kind):
            return None if len(self._types) > 1 and pc.max(pc.binary_length(cells)).as_py() else pa.nulls(len(cells))
        cells = without_absent(pc.ascii_trim_whitespace(cells))
        if self._grouped:
            cells = without_thousands(cells, self._mark)
        if self._mark == "," and not pa.types.is_temporal(kind):
            if pc.match_substring(cells, ".").true_count:
                return None
            cells = pc.replace_substring(cells, ",", ".")
        if self._is_id and pa.types.is_integer(kind) and pc.ends_with(cells, ".0").true_count:
            cells = pc.replace_substring_regex(cells, r"^(-?\d{1,15})\.0$", r"\1")  # As pandas writes ids with gaps.
        try:
            values = cells.cast(kind)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return None
        if not self._expected:
            if pc.match_substring_regex(cells, _CODE).true_count:
                return None
            if pa.types.is_boolean(kind) and pc.ascii_is_decimal(cells).true_count:
                return None
        if pa.types.is_float64(kind) and max(abs(end.as_py() or 0) for end in pc.min_max(values).values()) >= INEXACT:
            large = cells.filter(pc.greater_equal(pc.abs(values), float(INEXACT)))
            return None if any(map(rounds, large.to_pylist())) else values
        return values

    def _refusal(self, cells: pa.Array) -> Invalid:
        wanted = pa.float64() if pa.types.is_boolean(self.kind) else self.kind
        while len(cells) > 1:  # Halve the block down to a cell that does not convert.
            half = cells[: len(cells) // 2]
            cells = half if self._as(wanted, half) is None else cells[len(half) :]
        what = "a number that float64 holds" if pa.types.is_float64(wanted) else f"of type {wanted}"
        cell = cells[0].as_py()
        return Invalid(f'column "{self.name}" holds {cell!r:.60}, which is not {what}; {mend(cell)}')
