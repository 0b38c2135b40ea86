"""Batches that share a page, or a file of the archive."""

import pyarrow as pa

from ...events.errors import Invalid
from ...events.tables import conform

#: About what a column of a batch takes in memory, however few its rows.
_COLUMN_BYTES = 512


def size_of(batch: pa.RecordBatch) -> int:
    return int(batch.get_total_buffer_size() + _COLUMN_BYTES * batch.num_columns)


class Pile:
    """A new column, or one that was all null, may join it; a changed type may not."""

    def __init__(self, first: pa.RecordBatch) -> None:
        self.schema, self.batches = first.schema, [first]

    def add(self, batch: pa.RecordBatch) -> bool:
        """Returns whether the batch fitted."""
        if batch.schema != self.schema:
            try:
                merged = pa.unify_schemas([self.schema, batch.schema])
                schema = pa.schema([field.with_nullable(True) for field in merged])
                batch = conform(batch, schema)
                if schema != self.schema:
                    self.batches, self.schema = [conform(each, schema) for each in self.batches], schema
            except (pa.ArrowException, Invalid):
                return False
        self.batches.append(batch)
        return True

    def table(self) -> pa.Table:
        return pa.Table.from_batches(self.batches, self.schema)
