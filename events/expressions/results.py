"""An expression's values as an Arrow array."""

import numpy as np
import pyarrow as pa

from ..arrow.arrays import wrap
from .nodes import Node
from .values import TRUE, Frame, Kind, Rows, either


def as_arrow(node: Node, frame: Frame, rows: Rows) -> pa.Array:
    """With null for whatever is unknown or absent."""
    values = node.evaluate(frame, rows)
    if node.kind is Kind.TEXT:
        array = values.data.cast(pa.large_string())
    else:
        gone = either(values.unknown(), values.absent if node.is_list or node.kind is not Kind.TRUTH else None)
        valid = np.logical_not(gone)  # type: ignore[arg-type]
        if node.kind is Kind.TRUTH:
            array = wrap((values.data == TRUE).astype(np.int32), valid).cast(pa.bool_())
        else:
            kind = pa.timestamp("ns", "UTC") if node.is_time and node.kind is Kind.INTEGER else None
            array = wrap(values.data, valid, kind or pa.from_numpy_dtype(values.data.dtype))
    return array if values.offsets is None else pa.LargeListArray.from_arrays(wrap(values.offsets), array)
