"""Splitting any delimited text into cells, with pyarrow."""

from collections.abc import Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.csv

from ...errors import Unreadable
from ..lines import whole_lines
from .headings import Heading
from .numerals import single_spaced


def any_blocks(file: pa.NativeFile, heading: Heading, step: int) -> Iterator[pa.RecordBatch]:
    size = file.size() - heading.start
    if heading.delimiter == " ":
        texts = map(single_spaced, whole_lines(file, heading.start, step))
        blocks = chain.from_iterable(_cells(pa.BufferReader(text), heading, len(text) + 1) for text in texts)
    else:  # With a position of its own, since pyarrow reads ahead on a thread.
        blocks = chain(_cells(file.get_stream(heading.start, size), heading, step))
    for count, block in enumerate(blocks, 1):
        file.seek(heading.start + min(count * step, size))  # For whoever shows progress.
        yield block


def _cells(source: pa.NativeFile, heading: Heading, step: int) -> Iterator[pa.RecordBatch]:
    odd = []

    def judge(row: pa.csv.InvalidRow) -> str:
        if not row.text.strip(heading.delimiter + ' \t"'):
            return "skip"
        odd.append(row)
        return "error"

    try:
        yield from pa.csv.open_csv(
            source,
            pa.csv.ReadOptions(column_names=heading.names, block_size=step, use_threads=False),
            pa.csv.ParseOptions(delimiter=heading.delimiter, newlines_in_values=True, invalid_row_handler=judge),
            pa.csv.ConvertOptions(default_column_type=pa.string(), check_utf8=False),
        )
    except pa.ArrowInvalid as error:
        if odd:
            raise Unreadable(
                f"the table has {len(heading.names):,} columns, but the row {odd[0].text!r:.60} has "
                f"{odd[0].actual_columns:,}; mend it, or give the right `delimiter`"
            ) from None
        if "Empty CSV" not in str(error):
            raise
