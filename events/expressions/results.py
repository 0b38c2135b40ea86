"""The values of expressions as Arrow arrays, with null for whatever is unknown or absent."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..arrow.arrays import wrap
from ..arrow.batch import Batch
from ..arrow.layout import Layout
from ..errors import TooLarge
from ..kernels.bitmaps import contains
from ..kernels.jit import Array, kernel, peek
from .collections import Collection
from .columns import Columns
from .compiled import Compiled, Version
from .compiler import graph
from .compiler.emitter import has_limits
from .compiler.graph import INT, WIDE, ZERO, Node
from .compiler.program import Frame, Request
from .values import Kind, Value, only_if, widened

#: The most bytes of text, and elements of lists, that an expression may give for a batch.
_MOST_TEXT, _MOST_ELEMENTS = 1 << 28, 1 << 22
_TYPES = {Kind.TRUTH: pa.bool_(), Kind.TEXT: pa.large_string(), Kind.FLOAT: pa.float64(), Kind.NULL: pa.float64()}
_WIDE = pa.decimal128(20, 0)


class _Result(NamedTuple):
    type: pa.DataType
    #: The columns of the frame that hold its `_parts`; or for a list, its length and whether it is unknown.
    columns: list[int]
    #: For a list: the name of the word with the address that its elements go to.
    area: str | None
    has_limits: bool


def _type_of(value: Value) -> pa.DataType:
    if value.kind is not Kind.WHOLE:
        return _TYPES[value.kind]
    if value.is_time:
        return pa.timestamp("ns", "UTC")
    if value.high < 2**63 or (value.low < 0 and not value.unsigned):
        return pa.int64()
    return pa.uint64() if value.low >= 0 else _WIDE


def _parts(value: Value) -> list[Node]:
    """Three words: whether it is null, and two of data."""
    kind, null = _type_of(value), value.unknown
    if value.kind is Kind.TEXT:
        return [null.to(INT), value.data, graph.maximum(value.extra, 0)]
    if value.kind is not Kind.WHOLE:
        return [null.to(INT), value.data.to(INT) if value.kind is Kind.TRUTH else value.data]
    if kind == _WIDE:
        return [null.to(INT), value.data.to(INT), (widened(value, WIDE) >> 64).to(INT)]
    if kind != pa.uint64() and value.high >= 2**63:
        null = null | (widened(value, WIDE) >= 2**63)
    return [null.to(INT), value.data.to(INT)]


class Results:
    def __init__(self, layout: Layout, bind: Callable[[Columns], Sequence[Value | Collection]]) -> None:
        """`bind` gives the values, or the collections of values."""
        self._compiled = Compiled(
            layout, lambda columns, request: [_request(n, item, request) for n, item in enumerate(bind(columns))]
        )
        results = self._compiled.version.places
        self.types = [pa.large_list(result.type) if result.area else result.type for result in results]
        self._areas = [result.area for result in results if result.area]

    def of(self, batch: Batch) -> list[pa.Array]:
        rooms = [8 * batch.rows] * len(self._areas)
        while True:
            # After a row with their count and its room, an area has a cell of 16 bytes for each part of each element.
            areas = {name: np.zeros((1 + 3 * room, 2), np.int64) for name, room in zip(self._areas, rooms, strict=True)}

            def give(version: Version[list[_Result]], words: Array, areas: dict[str, Array] = areas) -> None:
                for name, area in areas.items():
                    area[0, 1] = len(area) // 3
                    words[version.program.places[name]] = area.ctypes.data

            version, frame, _held = self._compiled.run(batch, given=give)
            counts = [int(area[0, 0]) for area in areas.values()]
            if all(count <= room for count, room in zip(counts, rooms, strict=True)):
                return [_array(result, frame, batch.rows, areas.get(result.area or "")) for result in version.places]
            if max(rooms := counts) > _MOST_ELEMENTS:
                raise TooLarge(
                    f"an expression gives more than {_MOST_ELEMENTS:,} elements for one batch; send smaller ones"
                )


def _request(number: int, item: Value | Collection, request: Request) -> _Result:
    area = None
    if isinstance(item, Value):
        value, nodes = item, _parts(item)
    else:
        loops, (value, keep) = item.open()
        parts = _parts(only_if(keep.extra, value))
        parts[0] = parts[0] | value.absent.to(INT)
        cells = [*parts, ZERO][:3]
        address = graph.word(area := f"elements of result {number}")

        def update(count: Node, unknown: Node) -> list[Node]:
            return [count + graph.append(address, keep.data & (count >= 0), cells), unknown | keep.unknown.to(INT)]

        nodes = graph.fold(loops, [ZERO, ZERO], update)
    return _Result(_type_of(value), list(map(request.column, nodes)), area, has_limits(graph.walk(nodes)))


def _array(result: _Result, frame: Frame, rows: int, area: Array | None) -> pa.Array:
    parts = frame.columns[result.columns, :rows]
    null = parts[0 if area is None else 1] != 0
    if frame.limited is not None and result.has_limits:
        null |= contains(frame.limited, np.arange(rows))
    if area is None:
        return _values(result.type, null, parts[1:])
    cells = area[1 : 1 + 3 * area[0, 0], 0].reshape(-1, 3).T.copy()
    elements = _values(result.type, cells[0] != 0, cells[1:])
    offsets = pa.py_buffer(np.append(0, parts[0].cumsum()))
    validity = pa.py_buffer(np.packbits(~null, bitorder="little"))
    lists = pa.Array.from_buffers(pa.large_list(result.type), rows, [validity, offsets], children=[elements])
    return lists.take(wrap(np.arange(rows))) if null.any() else lists  # Parquet wants no elements under a null.


def _values(kind: pa.DataType, null: Array, parts: Array) -> pa.Array:
    valid = ~null if null.any() else None
    if pa.types.is_boolean(kind):
        return wrap(parts[0], valid).cast(kind)
    if kind == _WIDE:
        return wrap(parts[:2].T.copy(), valid, kind)
    if not pa.types.is_large_string(kind):
        return wrap(parts[0], valid, kind)
    offsets = np.append(0, (parts[1] * ~null).cumsum())
    if offsets[-1] > _MOST_TEXT:
        raise TooLarge(f"an expression repeats text to more than {_MOST_TEXT:,} bytes; send smaller batches")
    text = np.empty(offsets[-1], np.uint8)
    _copy_texts(parts[0], offsets, text)
    validity = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    return pa.Array.from_buffers(kind, len(null), [validity, pa.py_buffer(offsets), pa.py_buffer(text)])


@kernel
def _copy_texts(addresses: Array, offsets: Array, out: Array) -> None:
    for i in range(len(addresses)):
        for at in range(offsets[i + 1] - offsets[i]):
            out[offsets[i] + at] = peek(np.uint8, addresses[i], at)
