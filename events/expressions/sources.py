"""The Arrow arrays that compiled code reads, and finding them in each batch."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa

from ..arrow.batch import Batch
from ..arrow.column_pointers import DATA, OFFSET, VALID
from ..kernels.jit import Array, address_of, brief, call, peek
from .compiler import graph
from .compiler.graph import Node
from .compiler.steps import SYSTEM_WORDS

#: Each source has these words: its bitmap of valid values or 0, its offset, its next two buffers, and its ArrowArray.
BITMAP, START, VALUES, TEXT, STRUCTURE = range(5)
WORDS = 5
# The columns of a table of sources.
_PARENT, _PLACE, _IN_STRUCT, _TRUSTED, _ALIGNED_WITH, _OFFSET_BYTES = range(6)
_IN_BATCH, _ON_ITS_OWN = -1, -2
# The words of the C data interface's ArrowArray.
_NULL_COUNT, _OFFSET, _BUFFER_COUNT, _BUFFERS, _CHILDREN, _RELEASE, _ARRAY_WORDS = 1, 2, 3, 5, 6, 8, 10
_FIRST_WORD = len(SYSTEM_WORDS)
_NO_POINTERS = np.empty((0, 4), np.int64)

#: An array, and the index by which compiled code knows its first element.
Piece = tuple[pa.Array, int]


@dataclass(eq=False)
class Source:
    """A column, a child of another source, or an array that is made for each batch."""

    key: Hashable
    type: pa.DataType
    #: Gives it as pyarrow has it. It is given what gives the pieces of other sources.
    read: Callable[[Batch, Callable[["Source"], Piece]], Piece]
    #: Its position in the batch, or among its parent's children; None if it is made.
    place: int | None = None
    parent: "Source | None" = None
    #: Whether the code takes it to have no nulls, and the same offsets as the list that it is `aligned_with`.
    trusted: bool = True
    aligned_with: "Source | None" = None
    #: For literals: gives the array, which is the same for every batch and has no nulls.
    literals: Callable[[], pa.Array] | None = None

    def word(self, which: int) -> Node:
        return graph.word((self, which))


class _Pieces(dict[Source, Piece]):
    """Those of one batch, each read once. A closure that called itself would hold the batch until a collection."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch

    def __missing__(self, source: Source) -> Piece:
        self[source] = source.read(self._batch, self.__getitem__)
        return self[source]


class Locator:
    def __init__(self, sources: Sequence[Source]) -> None:
        """Each source comes after its parent."""
        self._sources = [source for source in sources if not source.literals]
        self._literals = {source: source.literals() for source in sources if source.literals}
        self._made = [source for source in self._sources if source.place is None]
        self._columns = [str(source.key) for source in sources if source.parent is None and source.place is not None]
        self.words = [(source, which) for source in (*self._sources, *self._literals) for which in range(WORDS)]
        # Columns are found by their place among those that are exported, or by their position in a flat batch.
        self._exported_table = self._table(self._columns.index)
        self._flat_table = lru_cache(maxsize=32)(lambda layout: self._table(layout.position))
        self._positions = lru_cache(maxsize=32)(lambda layout: list(map(layout.position, self._columns)))

    def locate_literals(self, words: Array) -> None:
        for number, array in enumerate(self._literals.values(), len(self._sources)):
            for which, buffer in zip((VALUES, TEXT), array.buffers()[1:], strict=False):
                words[_FIRST_WORD + WORDS * number + which] = buffer.address if buffer else 0

    def _table(self, column: Callable[[str], int]) -> Array:
        numbers: dict[Source | None, int] = {source: number for number, source in enumerate(self._sources)}
        table = np.zeros((len(self._sources), _OFFSET_BYTES + 1), np.int64)
        for row, source in zip(table, self._sources, strict=True):
            if source.place is None:
                row[_PARENT], row[_PLACE] = _ON_ITS_OWN, 1 + self._made.index(source)
            elif source.parent is None:
                row[_PARENT], row[_PLACE] = _IN_BATCH, column(str(source.key))
            else:
                row[_PARENT], row[_PLACE] = numbers[source.parent], source.place
                row[_IN_STRUCT] = pa.types.is_struct(source.parent.type)
            row[_TRUSTED] = source.trusted
            row[_ALIGNED_WITH] = numbers.get(source.aligned_with, -1)
            row[_OFFSET_BYTES] = 8 if pa.types.is_large_list(source.type) else 4
        return table

    def locate(self, batch: Batch, words: Array) -> tuple[list[Hashable], object]:
        """Fill in its words. Returns the keys of the sources that are wrongly trusted, and what to hold."""
        flat = batch.layout.flat
        exports = np.zeros((1 + len(self._made), _ARRAY_WORDS), np.int64)
        pieces = _Pieces(batch)
        if self._made or not flat:
            self._export(batch, pieces, exports)
        pointers = batch.pointers if flat else _NO_POINTERS
        faulty = np.empty(len(self._sources), np.int64)
        table = self._flat_table(batch.layout) if flat else self._exported_table
        count = _locate(table, pointers, exports, batch.rows, words, faulty)
        return [self._sources[number].key for number in faulty[:count]] if count else [], pieces

    def _export(self, batch: Batch, pieces: _Pieces, exports: Array) -> None:
        made = [pieces[source] for source in self._made]  # Before any export, which a failure would leave unreleased.
        address = exports.__array_interface__["data"][0]
        if not batch.layout.flat:
            batch.arrow.select(self._positions(batch.layout))._export_to_c(address)
        for number, (array, first) in enumerate(made, 1):
            array._export_to_c(address + 8 * _ARRAY_WORDS * number)
            if first:
                exports[number, _OFFSET] -= first


@brief
def _locate(table: Array, pointers: Array, exports: Array, rows: int, words: Array, faulty: Array) -> int:
    """It releases the exports, whose memory the arrays themselves still hold."""
    count = 0
    for number in range(len(table)):
        parent, place = table[number, _PARENT], table[number, _PLACE]
        own = words[_FIRST_WORD + WORDS * number :]
        if parent == _IN_BATCH and len(pointers):
            own[BITMAP], own[START], own[VALUES] = (
                pointers[place, VALID],
                pointers[place, OFFSET],
                pointers[place, DATA],
            )
        else:
            above = words[_FIRST_WORD + WORDS * max(parent, 0) :]
            if parent == _ON_ITS_OWN:
                array = address_of(exports[place])
            else:
                holder = address_of(exports) if parent == _IN_BATCH else above[STRUCTURE]
                array = peek(np.int64, peek(np.int64, holder, _CHILDREN), place)
            buffers, buffer_count = peek(np.int64, array, _BUFFERS), peek(np.int64, array, _BUFFER_COUNT)
            own[BITMAP] = peek(np.int64, buffers, 0) if peek(np.int64, array, _NULL_COUNT) else 0
            own[START] = peek(np.int64, array, _OFFSET) + (above[START] if table[number, _IN_STRUCT] else 0)
            own[VALUES] = peek(np.int64, buffers, 1) if buffer_count > 1 else 0
            own[TEXT] = peek(np.int64, buffers, 2) if buffer_count > 2 else 0
            own[STRUCTURE] = array
        wrong = table[number, _TRUSTED] and own[BITMAP] != 0
        if table[number, _ALIGNED_WITH] >= 0:
            other, width = words[_FIRST_WORD + WORDS * table[number, _ALIGNED_WITH] :], table[number, _OFFSET_BYTES]
            first, second = own[VALUES] + width * own[START], other[VALUES] + width * other[START]
            differences = np.int32(0)
            for i in range(0 if first == second or not rows else (rows + 1) * width >> 2):
                differences = np.int32(differences | (peek(np.int32, first, i) ^ peek(np.int32, second, i)))
            wrong |= differences != 0
        faulty[count] = number
        count += wrong
    for export in range(len(exports)):
        if exports[export, _RELEASE]:
            call(exports[export, _RELEASE], address_of(exports[export]))
    return count
