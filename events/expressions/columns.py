"""Columns as values, records and collections. No read goes past the bounds that the Arrow arrays state."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from collections.abc import Collection as Keys
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrow.arrays import is_text, plain, plain_type, strings, wrap
from ..arrow.batch import Batch
from ..arrow.columns import as_numbers, numeric_type
from ..arrow.layout import Layout
from ..arrow.names import is_list
from ..errors import Invalid, no_such
from . import times
from .collections import Element, Indexed
from .compiler import graph
from .compiler.graph import FALSE, NAN, ROW, TRUE, ZERO, Node, constant, select
from .logic import EQUAL, compare
from .sources import BITMAP, START, TEXT, VALUES, Piece, Source
from .texts import are_equal
from .values import Fields, Item, Kind, TextFunction, Value, each, literal, masked

_t = pa.types
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 1000, "ns": 1}


class Columns:
    """The columns of one layout, and the sources that have been opened to read them."""

    def __init__(self, layout: Layout, untrusted: Keys[Hashable] | None = ()) -> None:
        """The `untrusted` sources have had nulls, or lists of other lengths than their neighbours. None is all."""
        self.layout = layout
        self.sources: dict[Hashable, Source] = {}
        self._untrusted = untrusted
        self._texts: list[str] = []

    @cached_property
    def _families(self) -> dict[str, dict[str, str]]:
        """By a prefix such as Jet, the list column of each field. That of `pt` comes first."""
        families: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for name, kind in sorted(
            zip(self.layout.names, self.layout.types, strict=True), key=lambda pair: not pair[0].endswith("_pt")
        ):
            prefix, _, field = name.partition("_")
            if field and is_list(kind):
                families[prefix][field] = name
        return dict(families)

    def names(self) -> list[str]:
        return [*self.layout.names, *self._families]

    def __contains__(self, name: str) -> bool:
        return name in self.layout.positions or name in self._families

    def get(self, name: str) -> Item:
        position = self.layout.positions.get(name)
        if name in self._families and (position is None or _t.is_null(self.layout.types[position])):
            return self._family(name)
        prefix = name.partition("_")[0]
        family = self._families.get(prefix, {})
        if len(family) > 1 and name in family.values():
            return self._list(name, self._aligned(name, next(iter(family.values()))), ROW, TRUE, FALSE, prefix)
        return self._item(name, self._column(name), ROW, TRUE, FALSE, False)

    def _family(self, prefix: str) -> Indexed:
        """The list columns with a prefix, as one list of records. The first says how many those are."""
        columns = self._families[prefix]
        first: Indexed = self.get(next(iter(columns.values())))

        def element(index: Node) -> Element:
            def member(field: str | int) -> Item:
                own = self.get(columns.get(str(field)) or self._member_column(prefix, str(field)))
                if isinstance(own, Value):
                    return replace(own, maybe_list=False)
                uneven = ~own.size.equals(first.size)
                return masked(
                    own.at(index).item, uneven, blame=f"the {prefix}_ columns are lists that differ in length"
                )

            return Element(Fields(member, literal(0)).record(prefix))

        return Indexed(first.size, element, prefix)

    def _member_column(self, prefix: str, field: str) -> str:
        """One that holds only nulls does not look like a list."""
        position = self.layout.positions.get(name := f"{prefix}_{field}")
        if position is None or not _t.is_null(self.layout.types[position]):
            raise Invalid(f'"{prefix}" has {no_such("field", field, self._families[prefix])}')
        return name

    def _source(
        self,
        key: Hashable,
        kind: pa.DataType,
        read: Callable[..., Piece],
        place: int | None = None,
        parent: Source | None = None,
    ) -> Source:
        if key not in self.sources:
            trusted = self._untrusted is not None and key not in self._untrusted
            self.sources[key] = Source(key, kind, read, place, parent, trusted)
        return self.sources[key]

    def _literals(self, key: Hashable, kind: pa.DataType, array: Callable[[], pa.Array]) -> Source:
        return self.sources.setdefault(key, Source(key, kind, lambda *_: (array(), 0), literals=array))

    def _column(self, name: str) -> Source:
        position = self.layout.position(name)
        return self._readable(
            name, name, self.layout.types[position], lambda batch, _: (batch.arrow.column(name), 0), position
        )

    def _child(self, name: str, parent: Source, place: int) -> Source:
        def read(batch: Batch, piece: Callable[[Source], Piece]) -> Piece:
            array, first = piece(parent)
            if _t.is_struct(parent.type):
                return array.field(place), first
            offsets = array.offsets
            start, stop = (offsets[0].as_py(), offsets[-1].as_py()) if len(array) else (0, 0)
            return array.values[start:stop], start

        return self._readable((parent.key, place), name, parent.type.field(place).type, read, place, parent)

    def _readable(
        self,
        key: Hashable,
        name: str,
        kind: pa.DataType,
        read: Callable[..., Piece],
        place: int,
        parent: Source | None = None,
    ) -> Source:
        """An array where it lies; or if compiled code cannot read its type, a copy in one that it can."""
        wanted, convert = _conversion(name, kind)
        if wanted == kind and not _t.is_null(kind):
            return self._source(key, kind, read, place, parent)
        if _t.is_null(wanted):
            return Source(key, wanted, read)

        def converted(batch: Batch, piece: Callable[[Source], Piece]) -> Piece:
            array, first = read(batch, piece)
            return convert(array), first

        return self._source(key, wanted, converted)

    def _aligned(self, name: str, reference: str) -> Source:
        """A list column, which uses the offsets of the first of its family as long as they are found to be the same."""
        first, source = self._column(reference), self._column(name)
        if source is not first and source.trusted and first.trusted and source.type.id == first.type.id:
            source.aligned_with = first
        return source

    def _is_null(self, source: Source, index: Node, allowed: Node) -> Node:
        if source.trusted:
            return FALSE
        has_bitmap = ~source.word(BITMAP).equals(0)
        return has_bitmap & ~_bit(source.word(BITMAP), source.word(START) + index, allowed & has_bitmap)

    def _item(
        self, name: str, source: Source, index: Node, allowed: Node, gone: Node, in_list: bool, fault: str = ""
    ) -> Item:
        """What a source holds at an index, which is within it if it is `allowed`. It is null if it is `gone`."""
        kind = source.type
        if _t.is_null(kind):
            absent = TRUE if in_list else FALSE
            return Value(Kind.NULL, NAN, absent=absent, maybe_list=not in_list, fault=f'column "{name}" is null')
        if _t.is_list(kind) or _t.is_large_list(kind):
            if in_list:
                raise Invalid(f'"{name}" holds lists within lists, which expressions cannot use')
            return self._list(name, source, index, allowed, gone, name if _t.is_struct(kind.value_type) else None)
        null = gone | self._is_null(source, index, allowed)

        def nullable(value: Value) -> Value:
            if in_list and not fault:  # A null element is one that is not there.
                return value.masked(absent=null)
            return value.masked(null, blame=fault or f'column "{name}" is null{"" if is_text(kind) else " or NaN"}')

        if _t.is_map(kind):
            return Fields(
                lambda key: self._entry(name, source, index, allowed, null, key), nullable(literal(0))
            ).record(name)
        if _t.is_struct(kind):

            def member(key: str | int) -> Item:
                if (place := kind.get_field_index(str(key))) < 0:
                    raise Invalid(f'"{name}" has {no_such("field", str(key), [field.name for field in kind])}')
                child = self._child(f"{name}.{key}", source, place)
                return self._item(f"{name}.{key}", child, index, allowed, null, in_list, fault)

            return Fields(member, nullable(literal(0))).record(name)
        if not is_text(kind):
            return nullable(_number(name, source, index, allowed))
        start, stop = _bounds(source, index, allowed)
        text = nullable(Value(Kind.TEXT, source.word(TEXT) + start, stop - start))

        def derive(function: TextFunction) -> Item:
            own = self._item(
                name, self._applied(source, function), index, allowed, FALSE, False, function.fault or name
            )
            return each(own, lambda value: _like(text, value))

        return replace(text, derive=derive)

    def _applied(self, source: Source, function: TextFunction) -> Source:
        def read(batch: Batch, piece: Callable[[Source], Piece]) -> Piece:
            array, first = piece(source)
            return function.apply(array, *function.arguments).cast(function.gives), first

        return self._source((source.key, function.apply, function.arguments), function.gives, read)

    def _list(self, name: str, source: Source, index: Node, allowed: Node, gone: Node, origin: str | None) -> Indexed:
        """A null list is empty."""
        start, stop = _bounds(source.aligned_with or source, index, allowed)
        size = select(gone | self._is_null(source, index, allowed), 0, stop - start)

        def element(at: Node) -> Element:
            return Element(self._item(name, self._child(name, source, 0), start + at, at.below(size), FALSE, True))

        return Indexed(size, element, origin)

    def _entry(self, name: str, source: Source, index: Node, allowed: Node, null: Node, key: str | int) -> Item:
        """The last entry of a map with a key."""
        key_type = plain_type(source.type.key_type)
        try:
            (wanted,) = (strings([key]) if isinstance(key, str) else wrap(np.array([key]))).cast(key_type).to_pylist()
        except (pa.ArrowException, KeyError):
            wanted = None
        if not isinstance(wanted, str | int):
            raise Invalid(f'the keys of "{name}" are {source.type.key_type}, which {key!r} is not')
        name = f"{name}[{key!r}]"
        entries = self._list(name, source, index, allowed, null, None)
        loops, (entry, _) = entries.open()
        key_name, value_name = (field.name for field in source.type.field(0).type)
        sought = self.text(wanted) if isinstance(wanted, str) else literal(wanted)
        is_it = (
            are_equal(entry.field(key_name), sought)
            if isinstance(wanted, str)
            else compare(name, EQUAL, entry.field(key_name), sought).data
        )
        (place,) = graph.fold(loops, [constant(-1)], lambda last: [select(is_it, loops[0].counter, last)])
        return masked(entries.at(place).item.field(value_name), absent=place < 0)

    def texts(self, choices: Sequence[str], index: Node) -> Value:
        """One of some literals. Those of a program are one array, so that functions of text apply to them too."""
        first = graph.word(len(self._texts))
        self._texts += choices
        array = cache(lambda: strings(self._texts))  # By its first use, all have been added.
        source = self._literals(Columns.texts, pa.string(), array)
        allowed = TRUE if index is ZERO else index.below(len(choices))
        return self._item("a literal", source, first + index, allowed, FALSE, False)  # type: ignore[no-any-return]

    def text(self, text: str) -> Value:
        return replace(self.texts([text], ZERO), extra=graph.word(len(text.encode())), literal=text)

    def numbers(self, array: Any) -> Indexed:
        """A NumPy array of literals as a collection."""
        values = wrap(array, kind=pa.from_numpy_dtype(array.dtype))
        source = self._literals((array.dtype.str, array.tobytes()), values.type, lambda: values)
        size = graph.word(len(array))
        return Indexed(size, lambda at: Element(_number("a literal", source, at, at.below(size))))

    def as_bytes(self, name: str) -> Value:
        """A column of bytes, or of decimals as their digits, which only an id can be."""

        def read(batch: Batch, _: object) -> Piece:
            array = plain(batch.arrow.column(name))
            array = array.cast(pa.string()) if _t.is_decimal(array.type) else array
            return array.cast(pa.large_binary()).view(pa.large_string()), 0

        return self._item(name, self._source((name, bytes), pa.large_string(), read), ROW, TRUE, FALSE, False)  # type: ignore[no-any-return]


def _like(text: Value, result: Value) -> Value:
    """A function's result for a text, which is unknown or absent where the text is."""
    result = result.masked(text.unknown, blame=text)
    if result.kind is Kind.TRUTH:
        return replace(result, extra=result.extra & ~text.absent, absent=text.absent)
    return replace(result, absent=text.absent)


def _conversion(name: str, held: pa.DataType) -> tuple[pa.DataType, Callable[[pa.Array], pa.Array]]:
    """A type that compiled code reads, and how to get an array into it."""
    kind = plain_type(held)
    if is_list(kind) and not (_t.is_list(kind) or _t.is_large_list(kind)):
        return pa.large_list(kind.value_type), _as_large_list
    if _t.is_float16(kind) or _t.is_decimal(kind):
        return numeric_type(kind), lambda array: as_numbers(name, array, numeric_type(kind))
    if not (is_text(kind) or numeric_type(kind) or is_list(kind) or _t.is_struct(kind) or _t.is_map(kind)):
        raise Invalid(f'"{name}" holds {held}; an expression can use numbers, booleans, text and times')
    return kind, plain


def _as_large_list(array: pa.Array) -> pa.Array:
    array = plain(array)
    sizes = np.nan_to_num(np.asarray(pc.list_value_length(array)), nan=0).astype(np.int64)
    return pa.LargeListArray.from_arrays(wrap(np.append(0, sizes.cumsum())), array.flatten())


def _bit(address: Node, place: Node, allowed: Node) -> Node:
    return ((graph.load("u1", address, place >> 3, allowed) >> (place & 7)) & 1).equals(1)


def _bounds(source: Source, index: Node, allowed: Node) -> tuple[Node, Node]:
    dtype = "i8" if _t.is_large_list(source.type) or _t.is_large_string(source.type) else "i4"
    place = source.word(START) + index
    return graph.load(dtype, source.word(VALUES), place, allowed), graph.load(
        dtype, source.word(VALUES), place + 1, allowed
    )


def _number(name: str, source: Source, index: Node, allowed: Node) -> Value:
    kind, place = source.type, source.word(START) + index
    if _t.is_boolean(kind):
        holds = _bit(source.word(VALUES), place, allowed)
        return Value(Kind.TRUTH, holds, holds)
    letter = "f" if _t.is_floating(kind) else "u" if _t.is_unsigned_integer(kind) else "i"
    dtype = f"{letter}{kind.bit_width // 8}"
    data = graph.load(dtype, source.word(VALUES), place, allowed)
    if letter == "f":
        return Value(Kind.FLOAT, data, single=dtype == "f4", fault=f'column "{name}" is null or NaN')
    bounds = np.iinfo(dtype)
    value = Value(Kind.WHOLE, data, low=int(bounds.min), high=int(bounds.max), unsigned=dtype == "u8")
    if _t.is_integer(kind):
        return value
    unit = 86400 * 10**9 if _t.is_date32(kind) else _NANOSECONDS[getattr(kind, "unit", "ms")]
    return replace(times.from_count(f'column "{name}"', value, unit), is_time=not _t.is_duration(kind))
