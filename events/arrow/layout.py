"""Layouts: what is worked out once for a schema, and shared by every batch that has it."""

from collections import Counter
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa

from ..errors import Invalid, listing, no_such
from ..kernels.jit import Array
from ..limits import check_columns, check_nesting
from . import framing
from .arrays import plain_type
from .column_pointers import CODE_BY_TYPE_ID, OPAQUE
from .expansion import can_expand
from .type_ids import DICTIONARY_IDS, SHARING_IDS, contains

# Fixed-width types in which every bit pattern is a value, so that a large enough buffer is a valid column.
_FLAT_TYPE_IDS = {*CODE_BY_TYPE_ID, pa.float16().id, pa.date32().id, pa.timestamp("s").id, pa.duration("s").id}
_MOST_ADDED = 2200


class Layout:
    """A schema. Get one from `layout_of`, so that equal schemas share whatever is bound to them."""

    def __init__(self, message: bytes) -> None:
        self.message = message
        self.schema = pa.ipc.read_schema(pa.py_buffer(message))
        self.names: list[str] = self.schema.names
        self.types: list[pa.DataType] = self.schema.types
        _check_shape(self.schema)
        self.positions = {name: position for position, name in enumerate(self.names)}
        if len(self.positions) < len(self.names):
            repeated = [name for name, count in Counter(self.names).items() if count > 1]
            raise Invalid(f"more than one column is named {listing(repeated)}; give each its own name")
        self.codes = np.array([CODE_BY_TYPE_ID.get(kind.id, OPAQUE) for kind in self.types], np.int64)
        #: Whether kernels can find and copy every column without pyarrow.
        self.flat = bool(self.types) and all(kind.id in _FLAT_TYPE_IDS for kind in self.types)
        if self.flat:
            self.shape = np.column_stack([[kind.bit_width for kind in self.types], self.codes])
            self.row_bits = int(self.shape[:, 0].sum()) + len(self.types)

    @cached_property
    def types_by_name(self) -> dict[str, pa.DataType]:
        return dict(zip(self.names, self.types, strict=True))

    def position(self, name: str) -> int:
        if name not in self.positions:
            raise Invalid(no_such("column", name, self.names))
        return self.positions[name]

    @cached_property
    def no_events(self) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays([pa.nulls(0, kind) for kind in self.types], schema=self.schema)

    @cached_property
    def has_dictionaries(self) -> bool:
        return any(contains(kind, DICTIONARY_IDS) for kind in self.types)

    @cached_property
    def shares_values(self) -> bool:
        """Whether some column needs more than pyarrow's `take` to copy its rows."""
        return any(contains(kind, SHARING_IDS) for kind in self.types)

    @cached_property
    def expanding(self) -> list[int]:
        """The columns whose values can take far more room than their buffers do."""
        return [position for position, kind in enumerate(self.types) if can_expand(kind)]

    @cached_property
    def template(self) -> tuple[Array, Array]:
        """The header that pyarrow writes for a batch of this layout, and where its numbers are."""
        batch = pa.RecordBatch.from_arrays([pa.nulls(1, kind) for kind in self.types], self.names)
        message = np.array(batch.serialize(), np.uint8)
        header = np.empty(framing.HEADER_WORDS, np.int64)
        framing.read_header(message, 0, len(message), header)
        return message[: header[framing.BODY_AT]], header


def _check_shape(schema: pa.Schema) -> None:
    """The columns that triggers add do not count, up to as many as a menu can add."""
    added = sum([1 + field.type.num_fields for field in schema if field.name.startswith("sieve_")])
    types, depth, count = schema.types, 0, -min(added, _MOST_ADDED)
    while types:
        check_nesting(depth)
        count += len(types)
        check_columns(count)
        types = list(map(plain_type, types))
        fields = [kind.field(i) for kind in types for i in range(kind.num_fields)]
        # Reading them raises unless they are UTF-8, which pyarrow does not check.
        _ = [field.name for field in fields], [kind.tz for kind in types if pa.types.is_timestamp(kind)]
        types = [field.type for field in fields]
        depth += 1


_interned = lru_cache(maxsize=128)(Layout)
#: A stream mostly keeps its schema, and comparing one costs less than serialising it.
_latest: tuple[pa.Schema | None, Layout | None] = None, None


def layout_of(schema: pa.Schema) -> Layout:
    """The layout of a schema. Metadata of the table as a whole, which often changes by the batch, is left out."""
    global _latest
    known, layout = _latest
    if layout and schema.equals(known, check_metadata=True):
        return layout
    try:
        layout = _interned(schema.remove_metadata().serialize().to_pybytes())
    except (pa.ArrowException, OSError) as error:
        _check_shape(schema)
        raise Invalid(f"Arrow cannot send columns of these types: {error}") from None
    _latest = schema, layout
    return layout
