"""Batches that share a page, or a file of the archive."""

import pyarrow as pa

from ...events.arrow.batch import joined
from ...events.arrow.tables import conform
from ...events.errors import Invalid

#: About what a column of a batch takes in memory, however few its rows.
_COLUMN_BYTES = 512
#: To fit a batch in, at most so many nulls are added, in at most so many columns.
_MAX_NULLS = 1 << 22
_MAX_NEW_COLUMNS = 256


def _size(batch: pa.RecordBatch) -> int:
    return int(batch.get_total_buffer_size() + _COLUMN_BYTES * batch.num_columns)


class BatchMerger:
    """A new column, or one that was all null, may join it; a changed type may not."""

    def __init__(self, first: pa.RecordBatch) -> None:
        self.schema = first.schema
        self.bytes = _size(first)
        self._batches = [first]
        self._rows = first.num_rows

    def add(self, batch: pa.RecordBatch) -> bool:
        """Returns whether the batch fitted."""
        if batch.schema != self.schema:
            try:
                merged = pa.unify_schemas([self.schema, batch.schema])
                filled = (len(merged) - len(self.schema)) * self._rows + (len(merged) - batch.num_columns) * len(batch)
                if filled > _MAX_NULLS or len(merged) > min(len(self.schema), batch.num_columns) + _MAX_NEW_COLUMNS:
                    return False
                schema = pa.schema([field.with_nullable(True) for field in merged])
                batch = conform(batch, schema)
                if schema != self.schema:
                    self._batches = [conform(each, schema) for each in joined(self._batches)]
                    self.schema = schema
                    self.bytes = sum(map(_size, self._batches))
            except (pa.ArrowException, Invalid):
                return False
        self._batches.append(batch)
        self._rows += batch.num_rows
        self.bytes += _size(batch)
        return True

    def table(self) -> pa.Table:
        return pa.Table.from_batches(joined(self._batches), self.schema)
