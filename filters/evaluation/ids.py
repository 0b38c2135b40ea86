"""The numbers that prescales draw on: a hash of an event's id values, whatever type they travel in."""

import numpy as np
import pyarrow as pa

from ...events.arrow.arrays import plain, plain_type
from ...events.arrow.batch import Batch
from ...events.arrow.layout import Layout
from ...events.errors import Invalid
from ...events.expressions.access import Record, column
from ...events.expressions.nodes import AsFloat, Node
from ...events.expressions.values import Frame, Kind, Rows, Values, either
from ...events.formats.hints import Hints
from ...events.kernels.jit import Array, char, kernel
from ..stages.draws import GOLDEN, mix


@kernel
def absorb(keys: Array, words: Array) -> None:
    """Fold one more value of each event into its key."""
    for i in range(len(keys)):
        keys[i] = mix(keys[i] + words[i] + GOLDEN)


@kernel
def _text_words(offsets: Array, text: Array, words: Array) -> None:
    # A plainly written integer counts as that integer, since text formats cannot tell the two apart.
    for i in range(len(words)):
        start, stop = offsets[i], offsets[i + 1]
        first = start + (stop > start and text[start] == char("-"))
        number, digest = np.uint64(0), GOLDEN
        is_integer = 0 < stop - first <= 20 and (text[first] != char("0") or stop - start == 1)
        for at in range(start, stop):
            byte = np.uint64(text[at])
            digest = (digest ^ byte) * np.uint64(0x100000001B3)
            if at >= first:
                is_integer &= char("0") <= byte <= char("9")
                number = number * np.uint64(10) + byte - np.uint64(char("0"))
        words[i] = mix(digest) if not is_integer else number if first == start else np.uint64(0) - number


class Words(Node):
    """Each event's value as 64 bits."""

    kind = Kind.INTEGER

    def __init__(self, operand: Node) -> None:
        self.over(AsFloat(operand) if operand.kind is Kind.TRUTH else operand)

    @classmethod
    def of_column(cls, layout: Layout, name: str) -> "Words":
        kind = plain_type(layout.types[layout.position(name)])
        if pa.types.is_decimal(kind) or "binary" in str(kind).partition("<")[0]:
            return cls(_Bytes(layout, name))
        if isinstance(node := column(layout, name), Record) or node.is_list:
            raise Invalid(f'column "{name}" holds {kind}; an id is a number, a time, text or bytes')
        return cls(node)

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        values = self.operands[0].evaluate(frame, rows)
        data = values.data
        if not isinstance(data, np.ndarray):
            data = _text_as_words(data.cast(pa.large_binary()))
        elif data.dtype.kind == "f":
            with np.errstate(invalid="ignore"):
                whole = data.astype(np.int64)
            data = np.where(whole == data, whole, data.view(np.int64))
        return Values(data.view(np.uint64), values.missing if data is values.data else values.unknown(), values.absent)


def label_hints(ids: list[str], column: str | None) -> Hints:
    """How to read text that gives a label to each of some ids."""
    return Hints(ids=frozenset(ids), named=frozenset({column or "label"}))


def id_keys(batch: Batch, names: list[str]) -> Array:
    """A hash of each event's id; 0 where a part of it is null."""
    keys, frame, unknown = np.zeros(batch.rows, np.uint64), Frame(batch), None
    for name in names:
        words, missing, _, _ = Words.of_column(batch.layout, name).evaluate(frame, None)
        absorb(keys, words)
        unknown = either(unknown, missing)
    return keys if unknown is None else np.where(unknown, np.uint64(0), keys)


class _Bytes(Node):
    """A column that only an id can be: bytes, or decimals as their digits."""

    kind = Kind.TEXT

    def __init__(self, layout: Layout, name: str) -> None:
        self._position, self.fault = layout.position(name), f'column "{name}" is null'

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        array = plain(frame.batch.arrow.column(self._position))
        values = Values((array.cast(pa.string()) if pa.types.is_decimal(array.type) else array).cast(pa.large_binary()))
        return values if rows is None else values.of_rows(rows)


def _text_as_words(values: pa.Array) -> Array:
    _, offsets, text = values.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(values) + 1, 8 * values.offset)
    words = np.empty(len(values), np.uint64)
    _text_words(bounds - bounds[0], np.frombuffer(text or b"", np.uint8)[bounds[0] : bounds[-1]].copy(), words)
    return words
