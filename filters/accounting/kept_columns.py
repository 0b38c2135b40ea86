"""The columns that a trigger adds to the events that it keeps."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from ...events.arrow.arrays import pooled, wrap
from ...events.arrow.batch import Batch
from ...events.arrow.layout import Layout, layout_of
from ...events.arrow.packing import add_buffer, add_column, begin_message, end_message, pack, set_bit
from ...events.kernels.jit import Array, inline, kernel, poke
from .weights import Verdicts

PATHS = "sieve_paths"
WEIGHT = "sieve_weight"
PATH_WEIGHTS = "sieve_path_weights"
MENU = "sieve_menu"
DEPTH = "sieve_depth"
SEQ = "sieve_seq"
TIME = "sieve_time"
ERROR = "sieve_error"
REPLAY = "sieve_replay"
#: True for an event that a replay stores a second time, for the paths that had not decided it.
REPEAT = "sieve_repeat"
DEEPEST = 2.0**30
RESERVED = {PATHS, WEIGHT, PATH_WEIGHTS, MENU, DEPTH, SEQ, TIME, ERROR, REPLAY, REPEAT}


def is_chained(layout: Layout) -> bool:
    """Whether its events have been kept by an earlier trigger."""
    return MENU in layout.positions or DEPTH in layout.positions


class KeptColumns:
    """For one menu, and one layout of its input. The added columns replace those of an earlier trigger."""

    def __init__(
        self,
        menu_hash: str,
        paths: Sequence[str],
        aliases: Sequence[str],
        layout: Layout,
        stored: Mapping[str, pa.DataType],
    ) -> None:
        """`stored` has the names and types of the definitions that are stored."""
        texts = [name.encode() for name in (*paths, menu_hash)]
        self._text = np.array(bytearray(b"".join(texts)))
        self._text_starts = np.cumsum([0, *map(len, texts)])
        added = {PATHS: pa.list_(pa.string()), WEIGHT: pa.float64(), PATH_WEIGHTS: pa.list_(pa.float64())}
        added |= {f"sieve_{alias}_score": pa.float64() for alias in aliases}
        added[MENU] = pa.string()
        self._added = layout_of(pa.schema(added))
        self._chained = is_chained(layout)
        replaced = {*added, *stored, *RESERVED}
        self._passing = [position for position, name in enumerate(layout.names) if name not in replaced]
        fields = [*map(layout.schema.field, self._passing), *pa.schema(stored), *self._added.schema]
        self.layout = layout_of(pa.schema([*fields, *([pa.field(DEPTH, pa.int32())] if self._chained else [])]))
        #: Whether kernels write the kept events whole, as one Arrow message.
        self.direct = layout.flat and not stored and len(self._passing) == len(layout.names)

    def copy(self, batch: Batch, verdicts: Verdicts, scores: Array, letters: int) -> Batch:
        """The kept events of a batch, if `direct`. `letters` is the number of bytes in all their paths' names."""
        layout, rows = batch.layout, verdicts.rows
        out = self._room(self.layout, verdicts, letters + (len(rows) * layout.row_bits >> 3))
        ends = np.array([batch.rows])
        pack(batch.pointers[None], ends, rows, layout.shape, *self.layout.template, ends.copy(), out)
        return self._write(self.layout, len(layout.names), verdicts, scores, out)

    def append(self, events: Batch, stored: list[pa.Array], verdicts: Verdicts, scores: Array, letters: int) -> Batch:
        """Kept events, which have been copied out of their batch already, with the columns added."""
        added = self._write(self._added, 0, verdicts, scores, self._room(self._added, verdicts, letters))
        own = events.arrow.columns
        columns = [*(own[position] for position in self._passing), *stored, *added.arrow.columns]
        if self._chained:
            columns.append(wrap(depths(events).astype(np.int32) + 1))
        return Batch.of(pa.RecordBatch.from_arrays(columns, schema=self.layout.schema), self.layout)

    def _room(self, layout: Layout, verdicts: Verdicts, more: int) -> Array:
        # An event takes at most 20 bytes in each added column, and each buffer at most 16 bytes of padding.
        values = 20 * len(verdicts.rows) * len(self._added.names) + 12 * len(verdicts.paths)
        return pooled(np.uint8, len(layout.template[0]) + 48 * len(layout.names) + values + more)

    def _write(self, layout: Layout, before: int, verdicts: Verdicts, scores: Array, out: Array) -> Batch:
        size = _write(*verdicts[1:5], scores, self._text, self._text_starts, before, *layout.template, out)
        return Batch(layout, len(verdicts.rows), message=out[:size])


def depths(events: Batch) -> Array:
    """How many triggers some events have passed, given that they have passed one."""
    if DEPTH not in events.layout.positions:
        return np.ones(events.rows)
    stated: Array = np.array(events.arrow[DEPTH].cast("float64", safe=False))
    return np.where(stated == stated, stated.clip(0, DEEPEST), 1)


@inline
def _add_floats(out: Array, header: Array, node: int, buffer: int, values: Array) -> None:
    """With null for NaN."""
    nulls = np.int64(0)
    for value in values:
        nulls += value != value
    add_column(out, header, node, len(values), nulls)
    valid = add_buffer(out, header, buffer, (len(values) + 7) >> 3 if nulls else 0, nulls > 0)
    for i in range(len(values) if nulls else 0):
        set_bit(valid, i, int(values[i] == values[i]))
    data = add_buffer(out, header, buffer + 1, 8 * len(values), np.False_)
    for i in range(len(values)):
        poke(np.float64, data, i, values[i])


@inline
def _add_offsets(out: Array, header: Array, node: int, buffer: int, count: int) -> int:
    """Begin a column of lists or text with no nulls. Returns the address of its offsets."""
    add_column(out, header, node, count, np.int64(0))
    add_buffer(out, header, buffer, count & 0, np.False_)
    return add_buffer(out, header, buffer + 1, 4 * (count + 1), np.False_)


@inline
def _add_lists(out: Array, header: Array, node: int, buffer: int, starts: Array) -> None:
    offsets = _add_offsets(out, header, node, buffer, len(starts) - 1)
    for i in range(len(starts)):
        poke(np.int32, offsets, i, np.int32(starts[i]))


@inline
def _add_texts(
    out: Array, header: Array, node: int, buffer: int, count: int, numbers: Array, text: Array, starts: Array
) -> None:
    """The texts of some numbers; or, if there are none, the last text `count` times."""
    offsets = _add_offsets(out, header, node, buffer, count)
    size = 0
    for i in range(count):
        number = numbers[i] if len(numbers) else len(starts) - 2
        poke(np.int32, offsets, i, np.int32(size))
        size += starts[number + 1] - starts[number]
    poke(np.int32, offsets, count, np.int32(size))
    data = add_buffer(out, header, buffer + 2, size, np.False_)
    for i in range(count):
        number = numbers[i] if len(numbers) else len(starts) - 2
        for at in range(starts[number], starts[number + 1]):
            poke(np.uint8, data, 0, text[at])
            data += 1


@kernel
def _write(
    starts: Array,
    paths: Array,
    path_weights: Array,
    weights: Array,
    scores: Array,
    text: Array,
    text_starts: Array,
    before: int,
    template: Array,
    header: Array,
    out: Array,
) -> int:
    """Add the columns to a message that has `before` flat ones already. Returns its size."""
    if not before:
        begin_message(template, out)
    node = before
    buffer = 2 * before
    _add_lists(out, header, node, buffer, starts)
    _add_texts(out, header, node + 1, buffer + 2, len(paths), paths, text, text_starts)
    _add_floats(out, header, node + 2, buffer + 5, weights)
    _add_lists(out, header, node + 3, buffer + 7, starts)
    _add_floats(out, header, node + 4, buffer + 9, path_weights)
    node += 5
    buffer += 11
    for model in range(len(scores)):
        _add_floats(out, header, node, buffer, scores[model])
        node += 1
        buffer += 2
    _add_texts(out, header, node, buffer, len(weights), paths[:0], text, text_starts)
    return end_message(out, header, len(weights))
