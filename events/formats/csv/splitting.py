"""Splitting any delimited text into cells, with pyarrow."""

import re
from collections.abc import Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.csv

from ...errors import TooLarge, Unreadable
from .headings import Heading
from .numerals import single_spaced

_LONGEST_LINE, _AHEAD = 1 << 24, 1 << 12
_BREAK = re.compile(rb"\n|\r(?=[^\n])")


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


def whole_lines(file: pa.NativeFile, start: int, size: int) -> Iterator[bytes]:
    """The text from `start`, in blocks that go on from `size` bytes to the end of a line."""
    while start < file.size():
        stop = start + size
        while stop < file.size():
            if stop - start - size > _LONGEST_LINE:
                raise TooLarge(f"a line is longer than {_LONGEST_LINE:,} bytes")
            found = _BREAK.search(file.read_at(min(_AHEAD, file.size() - stop), stop))
            stop += found.end() if found else _AHEAD
            if found:
                break
        file.seek(start)
        yield file.read(min(stop, file.size()) - start)
        start = stop
