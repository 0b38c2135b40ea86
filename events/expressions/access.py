"""Reading columns into expressions: plain ones, and what lies inside structs, lists and maps."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrow.arrays import flags, is_text, picked, plain, plain_type, strings, wrap
from ..arrow.column_pointers import CODE_BY_TYPE_ID, EVERY_ROW, OPAQUE, UINT64, load_floats, load_words, pointers_of
from ..arrow.columns import Numbers, as_numbers, numeric_type
from ..arrow.layout import Layout
from ..errors import Invalid, no_such
from ..kernels.jit import Array
from .comparisons import GREATER, AgainstNumber
from .nodes import Node
from .values import Frame, Kind, Rows, Values

_t = pa.types
_LISTS = (_t.is_list, _t.is_large_list, _t.is_fixed_size_list, _t.is_list_view, _t.is_large_list_view)

#: Some part of a column for a whole batch: its values, its offsets if it is inside a list, and where it is absent.
Part = tuple[pa.Array, Array | None, Array | None]


@dataclass
class Record:
    """A struct or a map, or a list of structs. It has no values of its own, but its fields have."""

    name: str
    field: Callable[[str | int], "Node | Record"]
    #: A node that is known wherever the record is there.
    presence: Callable[[], Node]

    def through(self, change: Callable[[Node], Node]) -> "Record":
        """The record whose fields are this one's, each changed: masked, say."""

        def field(name: str | int) -> Node | Record:
            inner = self.field(name)
            return inner.through(change) if isinstance(inner, Record) else change(inner)

        return Record(self.name, field, lambda: change(self.presence()))


def column(layout: Layout, name: str) -> Node | Record:
    position = layout.position(name)
    if layout.codes[position] != OPAQUE:
        return _as_condition(NumberColumn(layout, name), layout.types[position])
    return _open(name, layout.types[position], lambda frame: (frame.batch.arrow.column(position), None, None), False)


def _as_condition(node: Node, kind: pa.DataType) -> Node:
    return AgainstNumber(node, GREATER, 0) if _t.is_boolean(kind) else node


def _open(name: str, held: pa.DataType, read: Callable[[Frame], Part], in_list: bool) -> Node | Record:
    kind = plain_type(held)

    def part(frame: Frame) -> Part:
        if part not in frame.memory:
            array, offsets, absent = read(frame)
            frame.memory[part] = plain(array), offsets, absent
        return frame.memory[part]  # type: ignore[no-any-return]

    def presence() -> Node:
        def marks(frame: Frame) -> Part:
            array, offsets, absent = part(frame)
            return wrap(np.zeros(len(array)), flags(array.is_valid())), offsets, absent

        return _Nested(name, pa.float64(), marks, in_list)

    def member(key: str | int) -> Node | Record:
        if (index := kind.get_field_index(str(key))) < 0:
            raise Invalid(f'"{name}" has {no_such("field", str(key), [field.name for field in kind])}')
        return _open(f"{name}.{key}", kind.field(index).type, lambda frame: _member(part(frame), index), in_list)

    def entry(key: str | int) -> Node | Record:
        try:
            wanted = (strings([key]) if isinstance(key, str) else wrap(np.array([key]))).cast(
                plain_type(kind.key_type)
            )[0]
        except (pa.ArrowException, KeyError):
            raise Invalid(f'the keys of "{name}" are {kind.key_type}, which {key!r} is not') from None
        return _open(f"{name}[{key!r}]", kind.item_type, lambda frame: _entry(part(frame), wanted), in_list)

    if _t.is_struct(kind) or _t.is_map(kind):
        return Record(name, member if _t.is_struct(kind) else entry, presence)
    if any(is_list(kind) for is_list in _LISTS):
        if in_list:
            raise Invalid(f'"{name}" holds lists within lists, which expressions cannot use')
        return _open(name, kind.value_type, lambda frame: _elements(part(frame)[0]), True)
    if not is_text(kind) and numeric_type(kind) is None:
        raise Invalid(f'"{name}" holds {held}; an expression can use numbers, booleans, text and times')
    return _as_condition(_Nested(name, kind, part, in_list), kind)


def _member(part: Part, index: int) -> Part:
    array, offsets, absent = part
    return pc.struct_field(array, [index]) if array.null_count else array.field(index), offsets, absent


def _entry(part: Part, key: pa.Scalar) -> Part:
    array, offsets, _ = part
    bounds = array.offsets.to_numpy() if len(array) else np.zeros(1, np.int32)
    keys, items = array.values[bounds[0] : bounds[-1]].flatten()
    matches = np.flatnonzero(np.asarray(pc.equal(plain(keys), key).fill_null(False)))
    last = np.full(len(array), -1)
    np.maximum.at(last, np.searchsorted(bounds - bounds[0], matches, "right") - 1, matches)
    found = picked(plain(items), wrap(last, (last >= 0) & flags(array.is_valid())))
    return found, offsets, flags(found.is_null())


def _elements(array: pa.Array) -> Part:
    if array.null_count or not len(array) or not (_t.is_list(array.type) or _t.is_large_list(array.type)):
        sizes = np.nan_to_num(np.asarray(pc.list_value_length(array)), nan=0).astype(np.int64)
        return array.flatten(), np.append(0, sizes.cumsum()), None
    width = np.dtype(np.int32 if _t.is_list(array.type) else np.int64)
    bounds = np.frombuffer(array.buffers()[1], width, len(array) + 1, array.offset * width.itemsize)
    first, last = bounds.item(0), bounds.item(-1)
    return array.values.slice(first, last - first), np.subtract(bounds, first, dtype=np.int64), None


class _Numeric(Node):
    def _hold(self, name: str, kind: pa.DataType) -> None:
        self.kind = Kind.INTEGER if _t.is_integer(kind) and kind.bit_width == 64 else Kind.FLOAT
        self.single, self._code = _t.is_float32(kind), CODE_BY_TYPE_ID[kind.id]
        self.fault = f'column "{name}" is null or NaN'

    def _load(self, pointer: Array, rows: Array, count: int) -> Values:
        if self.kind is Kind.FLOAT:
            floats = np.empty(count)
            load_floats(pointer, rows, 0, 0.0, 0.0, floats)
            return Values(floats)
        words, missing = np.empty(count, np.int64), np.empty(count, bool)
        nullable = load_words(pointer, rows, words, missing)
        return Values(words.view(np.uint64) if self._code == UINT64 else words, missing if nullable else None)


class NumberColumn(_Numeric):
    """A column of numbers, read only in the rows asked for."""

    def __init__(self, layout: Layout, name: str, as_floats: bool = False) -> None:
        self._numbers = Numbers(layout, [name])
        self._hold(name, self._numbers.types[0])
        self.kind = Kind.FLOAT if as_floats else self.kind

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        if self not in frame.memory:
            frame.memory[self] = [*self._numbers.pointers(frame.batch), None]
        pointers, _, whole = state = frame.memory[self]
        if rows is not None:
            return self._load(pointers[0], rows, len(rows))
        if whole is None:
            whole = state[2] = self._load(pointers[0], EVERY_ROW, frame.batch.rows)
        return whole  # type: ignore[no-any-return]


class _Nested(_Numeric):
    """Anything else. It is decoded once for the whole batch."""

    def __init__(self, name: str, kind: pa.DataType, read: Callable[[Frame], Part], in_list: bool) -> None:
        self._name, self._read, self._type, self.is_list = name, read, numeric_type(kind), in_list
        if self._type is None:
            self.kind, self.fault = Kind.TEXT, f'column "{name}" is null'
        else:
            self._hold(name, self._type)
        self.is_time = _t.is_timestamp(kind) or _t.is_date(kind)
        self.vague = _t.is_null(kind)
        self.maybe_list = self.vague and not in_list

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        if self not in frame.memory:
            array, offsets, absent = self._read(frame)
            if offsets is not None:  # Lists that line up share one array of offsets, which spares comparing them.
                known = frame.memory.setdefault((_Nested, len(array)), offsets)
                offsets = known if known is offsets or np.array_equal(known, offsets) else offsets
            frame.memory[self] = self._decode(array, offsets, absent)
        values: Values = frame.memory[self]
        return values if rows is None else values.of_rows(rows)

    def _decode(self, array: pa.Array, offsets: Array | None, absent: Array | None) -> Values:
        if offsets is not None and array.null_count:  # A null element is one that is not there.
            absent = flags(array.is_null())
        if self._type is None:
            return Values(array, None, absent, offsets)
        if array.type != self._type:
            array = as_numbers(self._name, array, self._type)
        (pointer,) = pointers_of(pa.RecordBatch.from_arrays([array], ["values"]), np.array([self._code]))
        data, missing, _, _ = self._load(pointer, EVERY_ROW, len(array))
        return Values(data, missing, absent, offsets)
