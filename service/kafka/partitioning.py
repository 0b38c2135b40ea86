"""The partition in which an event belongs, so that each entity's cooldown is in one place."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...events.arrow.arrays import plain, wrap
from ...events.arrow.batch import Batch
from ...events.kernels.jit import Array, kernel
from ...filters.evaluation.ids import id_keys
from ...filters.evaluation.program import Program

#: The partition of an event whose key is null.
ANY = -1


def cooldown_key(program: Program) -> str | None:
    """The column that all cooldowns go by; "" if they have other keys, and None if there are no cooldowns."""
    keys = {path.once_per.key.strip() for path in program.paths.values() if path.once_per}
    columns = program.text_hints.ids - program.definitions.keys()
    if not keys:
        return None
    return keys.pop() if len(keys) == 1 and keys <= columns else ""


def partitions_of(batch: Batch, key: str, partitions: int) -> Array:
    """Where Java's producer puts each event, given its key as text."""
    if not key:  # No way of dividing the events keeps every cooldown's entities together.
        return np.zeros(batch.rows, np.int64)
    values = plain(batch.arrow.column(batch.layout.position(key)))
    texts = _texts(batch, key, values).cast(pa.large_binary())
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int64, batch.rows + 1, 8 * texts.offset)
    numbers = np.empty(batch.rows, np.int64)
    _murmur2(bounds - bounds[0], np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]].copy(), numbers)
    numbers = (numbers & 0x7FFFFFFF) % partitions
    if values.null_count:
        numbers[values.is_null().to_numpy(zero_copy_only=False)] = ANY
    return numbers


def _texts(batch: Batch, key: str, values: pa.Array) -> pa.Array:
    """Values that a cooldown takes for the same have the same text, whatever their types."""
    kind = values.type
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        return values.cast(pa.string())
    if str(kind).partition("[")[0].endswith(("string", "binary")):
        return values
    # Fractions and times have no text that all producers agree on.
    hashes = wrap(id_keys(batch, [key]), kind=pa.uint64()).cast(pa.string())
    if not (pa.types.is_floating(kind) or pa.types.is_boolean(kind)):
        return hashes
    numbers = values.cast(pa.float64())
    whole = numbers.cast(pa.int64(), safe=False)
    return pc.if_else(pc.equal(whole.cast(pa.float64(), safe=False), numbers), whole.cast(pa.string()), hashes)


@kernel
def _murmur2(bounds: Array, data: Array, hashes: Array) -> None:
    """MurmurHash2 with Kafka's seed. The arithmetic is in 64 bits, cut to 32."""
    factor = 0x5BD1E995
    low = 0xFFFFFFFF
    for row in range(len(hashes)):
        at = bounds[row]
        stop = bounds[row + 1]
        state = 0x9747B28C ^ (stop - at)
        while at < stop:
            word = np.int64(0)
            for byte in range(min(stop - at, 4)):
                word |= np.int64(data[at + byte]) << 8 * byte
            if stop - at >= 4:
                word = word * factor & low
                state = (state * factor ^ (word ^ word >> 24) * factor) & low
            else:
                state = (state ^ word) * factor & low
            at += 4
        state = (state ^ state >> 13) * factor & low
        hashes[row] = state ^ state >> 15
