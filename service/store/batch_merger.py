"""Batches that share a page, or a file of the archive."""

import pyarrow as pa

from ...events.arrow.batch import joined
from ...events.arrow.tables import conform
from ...events.errors import Invalid

#: About what a column of a batch takes in memory, however few its rows.
_COLUMN_BYTES = 512
#: To fit a batch in, at most so many nulls are made up, in at most so many columns.
_MAX_FILLED, _MAX_STRANGE = 1 << 22, 256


def _size(batch: pa.RecordBatch) -> int:
    return int(batch.get_total_buffer_size() + _COLUMN_BYTES * batch.num_columns)


class BatchMerger:
    """A new column, or one that was all null, may join it; a changed type may not."""

    def __init__(self, first: pa.RecordBatch) -> None:
        self.schema, self._batches = first.schema, [first]
        self._rows, self.bytes = first.num_rows, _size(first)

    def add(self, batch: pa.RecordBatch) -> bool:
        """Returns whether the batch fitted."""
        if batch.schema != self.schema:
            try:
                merged = pa.unify_schemas([self.schema, batch.schema])
                filled = (len(merged) - len(self.schema)) * self._rows + (len(merged) - batch.num_columns) * len(batch)
                if filled > _MAX_FILLED or len(merged) > min(len(self.schema), batch.num_columns) + _MAX_STRANGE:
                    return False
                batch = conform(batch, schema := pa.schema([field.with_nullable(True) for field in merged]))
                if schema != self.schema:
                    self._batches = [conform(each, schema) for each in joined(self._batches)]
                    self.schema, self.bytes = schema, sum(map(_size, self._batches))
            except (pa.ArrowException, Invalid):
                return False
        self._batches.append(batch)
        self._rows, self.bytes = self._rows + batch.num_rows, self.bytes + _size(batch)
        return True

    def table(self) -> pa.Table:
        return pa.Table.from_batches(joined(self._batches), self.schema)
