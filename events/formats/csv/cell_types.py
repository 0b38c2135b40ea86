"""Giving types to cells of text: each column takes the first type that changes none of its values."""

import re
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrow.arrays import wrap
from ...errors import Invalid
from ..hints import INEXACT, Hints, rounds
from .cells import CODE, PADDING, Block, Cells
from .numerals import EMPTY, advice, refuse_stray_text, without_absent, without_thousands

_INTEGERS = [pa.int64(), pa.uint64()]
_LIKE_A_NUMBER = re.compile(r"(?i)[-+]?([\s\d.,']*(e[-+]?\d+)?|(nan|inf|0x).*)")
#: What a cell of each type must look like. A cast is slow to fail, so the longest cell is looked at first.
_LOOKS = {kind.id: _LIKE_A_NUMBER for kind in (pa.float64(), *_INTEGERS)}
_LOOKS[pa.bool_().id] = re.compile(r"(?i)true|false|[01]?")
#: Values up to this size are held until their types are sure. Beyond it, the text is read once more.
_HELD_BYTES = 1 << 28
_INEXACT = wrap(np.array([float(INEXACT)]))[0]  # `pa.scalar` would load pandas.
_CODE = r"^(\+\d{4,}$|[-+]?0[0-9xX])"  # 007 and +4412 are codes.


def type_cells(
    names: list[str], blocks: Callable[[], Iterable[Block]], hints: Hints, mark: str
) -> Iterator[pa.RecordBatch]:
    """Give types to blocks of cells, going over them as often as it takes to find types that hold for all."""
    columns = [_Column(name, hints, mark) for name in names]
    held: list[list[pa.Array]] = []
    unsettled = True
    while unsettled:
        unsettled = False
        size = 0
        held.clear()
        for count, block in enumerate(blocks()):
            before = [column.kind for column in columns]
            held.append(list(map(_Column.convert, columns, block)))
            for position, (kind, column) in enumerate(zip(before, columns, strict=True)):
                if kind == column.kind:
                    continue
                if pa.types.is_null(kind):  # Its earlier cells were all empty, so they need not be read again.
                    for values in held[:-1]:
                        values[position] = column.convert(Cells(pa.repeat(EMPTY[0], len(values[position]))))
                elif count:
                    unsettled = True
            size += sum([values.get_total_buffer_size() for values in held[-1]])
            if size > _HELD_BYTES:
                held.clear()
    if sum([column.settle() for column in columns]):
        held.clear()
    # A delimiter at the end of each line makes a column with neither a name nor values.
    kept = [position for position, column in enumerate(columns) if column.name or not pa.types.is_null(column.kind)]
    if sum(not columns[position].name for position in kept) > 1:
        raise Invalid("several columns have values but no name; name them, or remove what stands above the header")
    schema = pa.schema([hints.describe(columns[position].name, columns[position].kind) for position in kept])
    if held:
        converted = (held.pop(0) for _ in range(len(held)))
    else:
        converted = (list(map(_Column.convert, columns, block)) for block in blocks())
    for values in converted:
        yield pa.RecordBatch.from_arrays([values[position] for position in kept], schema=schema)


class _Column:
    """The types that a column may still take, best first."""

    def __init__(self, name: str, hints: Hints, mark: str) -> None:
        self.name = name
        self._mark = mark
        self._has_thousands = hints.dialect.decimal is not None
        self._expected = name in hints.numbers or name in hints.declared
        self._has_values = False
        self._is_id = hints.is_id(name)
        # An empty id is a missing one, whether its neighbours are numbers or text.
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
        while (values := self._as(self.kind, cells)) is None:
            if len(self._types) == 1:
                raise self._refusal(cells.texts)
            self._types.pop(0)
        if self._used_either_way and not self._expected and pa.types.is_string(self.kind):
            refuse_stray_text(self.name, values)
        self._has_values |= values.null_count < len(values)
        return values

    def settle(self) -> bool:
        """Change the type of a column that holds only gaps such as "NA", and say whether it changed.

        "NA" may be Namibia, so it passes through as text. To a menu it is a gap, as it would be among numbers.
        """
        if self._has_values or self._expected or pa.types.is_null(self.kind) or pa.types.is_string(self.kind):
            return False
        self._types = [pa.null() if self._used_either_way else pa.string()]
        return True

    def _as(self, kind: pa.DataType, cells: Cells) -> pa.Array | None:
        """The values of the cells, or None if the type would change one."""
        if pa.types.is_string(kind):
            return without_absent(cells.texts, EMPTY) if self._has_gaps else cells.texts
        if pa.types.is_null(kind):
            has_text = len(self._types) > 1 and (cells.longest or pc.max(pc.binary_length(cells.texts)).as_py())
            return None if has_text else pa.nulls(len(cells.texts))
        if cells.traits & PADDING:
            cells = Cells(pc.ascii_trim_whitespace(cells.texts))
        if kind.id in _LOOKS and not _LOOKS[kind.id].fullmatch(cells.longest):
            return None
        texts = cells.present
        if self._has_thousands:
            texts = without_thousands(texts, self._mark)
        if self._mark == "," and not pa.types.is_temporal(kind):
            if pc.match_substring(texts, ".").true_count:
                return None
            texts = pc.replace_substring(texts, ",", ".")
        if self._is_id and pa.types.is_integer(kind) and pc.ends_with(texts, ".0").true_count:
            texts = pc.replace_substring_regex(texts, r"^(-?\d{1,15})\.0$", r"\1")  # As pandas writes ids with gaps.
        try:
            values = texts.cast(kind)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return None
        if not self._expected:
            if cells.traits & CODE and pc.match_substring_regex(texts, _CODE).true_count:
                return None
            if pa.types.is_boolean(kind) and pc.ascii_is_decimal(texts).true_count:
                return None
        if pa.types.is_float64(kind) and len(cells.longest) >= len(str(INEXACT)):
            large = texts.filter(pc.greater_equal(pc.abs(values), _INEXACT))
            return None if any(map(rounds, large.to_pylist())) else values
        return values

    def _refusal(self, texts: pa.Array) -> Invalid:
        wanted = pa.float64() if pa.types.is_boolean(self.kind) else self.kind
        while len(texts) > 1:  # Halve the block down to a cell that does not convert.
            half = texts[: len(texts) // 2]
            texts = half if self._as(wanted, Cells(half)) is None else texts[len(half) :]
        what = "a number that float64 holds" if pa.types.is_float64(wanted) else f"of type {wanted}"
        cell = texts[0].as_py()
        return Invalid(f'column "{self.name}" holds {cell!r:.60}, which is not {what}; {advice(cell)}')
