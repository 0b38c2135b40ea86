"""The numbers that prescales draw on: a hash of an event's id values, whatever type they travel in."""

import numpy as np
import pyarrow as pa

from ..events.arrays import is_text, plain, plain_type
from ..events.columns import numeric_type
from ..events.errors import Invalid
from ..events.expressions.binding import column
from ..events.expressions.nodes import AsFloat, Frame, Kind
from ..events.jit import Array, inline, kernel
from ..events.layout import Layout

#: The step of SplitMix64, whose output function `mix` is.
GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inline
def mix(x: np.uint64) -> np.uint64:
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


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
        first = start + (stop > start and text[start] == ord("-"))
        number, digest = np.uint64(0), GOLDEN
        is_integer = 0 < stop - first <= 20 and (text[first] != ord("0") or stop - start == 1)
        for at in range(start, stop):
            byte = np.uint64(text[at])
            digest = (digest ^ byte) * np.uint64(0x100000001B3)
            if at >= first:
                is_integer &= ord("0") <= byte <= ord("9")
                number = number * np.uint64(10) + byte - np.uint64(ord("0"))
        words[i] = mix(digest) if not is_integer else number if first == start else np.uint64(0) - number


class IdColumn:
    def __init__(self, layout: Layout, name: str) -> None:
        self.name, self._position = name, layout.position(name)
        kind = plain_type(layout.types[self._position])
        bytes_ = pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind)
        if is_text(kind) or bytes_ or pa.types.is_binary_view(kind) or pa.types.is_decimal(kind):
            self._numbers = None
        elif numeric_type(kind) is None:
            raise Invalid(f'column "{name}" holds {kind}; an id is a number, a time, text or bytes')
        else:
            numbers = column(layout, name)
            self._numbers = AsFloat(numbers) if numbers.kind is Kind.TRUTH else numbers

    def words(self, frame: Frame) -> tuple[Array, Array | None]:
        """Each event's value as 64 bits, and which events have none."""
        if self._numbers is None:
            return self._of_text(plain(frame.batch.arrow.column(self._position)))
        data, missing = self._numbers.evaluate(frame, None)
        if self._numbers.kind is Kind.INTEGER:
            return data.view(np.uint64), missing
        with np.errstate(invalid="ignore"):
            whole = data.astype(np.int64)
        return np.where(whole == data, whole, data.view(np.int64)).view(np.uint64), np.isnan(data)

    @staticmethod
    def _of_text(values: pa.Array) -> tuple[Array, Array | None]:
        values = (values.cast(pa.string()) if pa.types.is_decimal(values.type) else values).cast(pa.large_binary())
        _, offsets, text = values.buffers()
        bounds = np.frombuffer(offsets, np.int64, len(values) + 1, 8 * values.offset)
        words = np.empty(len(values), np.uint64)
        _text_words(bounds - bounds[0], np.frombuffer(text or b"", np.uint8)[bounds[0] : bounds[-1]].copy(), words)
        return words, np.asarray(values.is_null()) if values.null_count else None
