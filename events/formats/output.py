"""Writing tables in any format."""

from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from ..errors import Invalid
from .registry import Format


def encode(table: pa.Table, form: Format) -> bytes:
    sink = pa.BufferOutputStream()
    write(table.schema, table.to_batches(), form, sink)
    return bytes(sink.getvalue().to_pybytes())


def write(schema: pa.Schema, batches: Iterable[pa.RecordBatch], form: Format, sink: Any) -> None:
    """Write batches to a binary file, a few in memory at a time."""
    try:
        form.declaration.write(schema, batches, sink)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid, pa.ArrowTypeError, OverflowError, OSError) as error:
        if isinstance(error, OSError) and error.errno:  # The disk's fault. Parquet's own complaints have no number.
            raise
        raise Invalid(f"{form.value} cannot hold these events ({error}); use an Arrow stream") from None
