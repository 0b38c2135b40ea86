"""Cutting batches into pieces of a size that suits sending."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ..events.arrow.batch import Batch


def pieces(batches: Iterable[Batch], skipped: int, bytes_for: Callable[[Batch], int]) -> Iterator[Batch]:
    """The events after the first `skipped`, in pieces of about the size that `bytes_for` gives for each batch."""
    for batch in batches:
        for piece in _cut(batch, bytes_for(batch)):
            if not skipped:
                yield piece
            elif skipped < piece.rows:
                yield piece.take(np.arange(skipped, piece.rows))
            skipped = max(skipped - piece.rows, 0)


def _cut(batch: Batch, wanted: int) -> Iterator[Batch]:
    layout = batch.layout
    size = batch.rows * layout.row_bits // 8 if layout.flat else batch.arrow.nbytes
    step = max(batch.rows * wanted // max(size, 1), 1)
    if 3 * step >= 2 * batch.rows:
        yield batch
        return
    for start in range(0, batch.rows, step):
        if layout.shares_values:  # A slice would drag every value of the whole along.
            yield batch.take(np.arange(start, min(start + step, batch.rows)))
        else:
            yield Batch.of(batch.arrow.slice(start, step), layout)
