"""Reading delimited text. pyarrow splits what is below the heading into strings, and casts them."""

import codecs
from collections.abc import Iterable, Iterator
from functools import cache, partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...arrow.arrays import strings
from ...arrow.layout import layout_of
from ...errors import Unreadable
from ...limits import Allowance
from ..hints import Hints
from ..lines import whole_lines
from .cell_types import type_cells
from .cells import GAP, LAST_DASH, LINE_BREAK, PADDING, Block, Cells
from .headings import Heading, find_heading
from .numerals import EMPTY, decimal_mark, single_spaced
from .quotes import check_quotes
from .sample import HEAD_BYTES

#: Text up to this size is read in one piece, and longer text in blocks of a quarter of it.
WHOLE = 1 << 24
_AS_STRINGS = pa.csv.ConvertOptions(default_column_type=pa.string(), check_utf8=False)


def read_csv(
    file: pa.NativeFile, delimiter: str, hints: Hints, allowance: Allowance | None = None
) -> Iterator[pa.RecordBatch]:
    """The events in a file; at least one batch. `delimiter` is the one to expect."""
    _check_utf8(file)
    head = file.read_at(min(HEAD_BYTES, file.size()), 0)
    heading = find_heading(head, delimiter, hints)
    named = [name for name in heading.names if name]
    if len(named) > len(set(named)):
        layout_of(pa.schema([(name, pa.null()) for name in named]))  # It refuses them, and says which.
    # Following the quotes is slow. A stray one shows as an odd count here, as an error, or as a line break in a cell.
    refuse_stray_quotes = cache(partial(_check_quotes, file, heading))
    tail = file.read_at(min(1 << 16, file.size()), max(file.size() - (1 << 16), 0))
    if any(line.count(b'"') % 2 for line in [*head[: heading.start].splitlines(), tail.rstrip().rpartition(b"\n")[2]]):
        refuse_stray_quotes()

    def split(allowance: Allowance | None) -> Iterator[Block]:
        empty = True
        try:
            for rows in _rows(file, heading):
                if allowance:  # A cell takes eight more bytes as a number.
                    allowance.charge(len(rows), rows.get_total_buffer_size() + 8 * len(rows) * rows.num_columns)
                block = list(map(Cells, rows.columns))
                if any(cells.traits & LINE_BREAK for cells in block):
                    refuse_stray_quotes()
                block = _without_blank_rows(block)
                if len(block[0].texts):
                    empty = False
                    yield _trimmed(block, heading, hints)
        except (pa.ArrowInvalid, Unreadable):
            refuse_stray_quotes()
            raise
        if empty:
            yield [Cells(strings([]))] * len(heading.names)

    whole = list(split(allowance)) if file.size() <= WHOLE else None
    if not whole and allowance:
        for _ in split(allowance):  # This charges every block before any is kept.
            pass

    def blocks() -> Iterable[Block]:
        return whole or split(None)

    mark: str | None = hints.dialect.decimal
    if not mark and heading.delimiter != ",":
        figures = [i for i, name in enumerate(heading.names) if name not in hints.texts and name not in hints.ids]
        mark = decimal_mark(([block[i].texts for i in figures] for block in blocks()), heading.delimiter)
    yield from type_cells(heading.names, blocks, hints, mark or ".")


def _check_utf8(file: pa.NativeFile) -> None:
    try:
        for _ in codecs.iterdecode(iter(lambda: file.read(min(file.size(), 1 << 20)), b""), "utf-8"):
            pass
    except UnicodeError:
        raise Unreadable("this is not Arrow, Parquet or UTF-8 text; from a spreadsheet, save as CSV UTF-8") from None


def _check_quotes(file: pa.NativeFile, heading: Heading) -> None:
    start = len(codecs.BOM_UTF8) if file.read_at(min(3, file.size()), 0) == codecs.BOM_UTF8 else 0
    texts = whole_lines(file, start, WHOLE // 4)
    check_quotes(map(single_spaced, texts) if heading.delimiter == " " else texts, heading)


def _rows(file: pa.NativeFile, heading: Heading) -> Iterator[pa.RecordBatch]:
    """The rows below the heading, as strings."""
    size = file.size() - heading.start
    step = size + 1 if size <= WHOLE else WHOLE // 4
    if heading.delimiter == " ":
        for text in map(single_spaced, whole_lines(file, heading.start, step)):
            yield from _parsed(pa.BufferReader(text), heading, len(text) + 1)
        return
    # pyarrow reads ahead on a thread, so it gets a stream with a position of its own.
    for count, rows in enumerate(_parsed(file.get_stream(heading.start, size), heading, step), 1):
        file.seek(heading.start + min(count * step, size))  # For whoever shows progress.
        yield rows


def _parsed(source: pa.NativeFile, heading: Heading, step: int) -> Iterator[pa.RecordBatch]:
    misfits = []

    def skip_if_blank(row: pa.csv.InvalidRow) -> str:
        if not row.text.strip(heading.delimiter + ' \t"'):
            return "skip"
        misfits.append(row)
        return "error"

    try:
        yield from pa.csv.open_csv(
            source,
            pa.csv.ReadOptions(column_names=heading.names, block_size=step, use_threads=False),
            pa.csv.ParseOptions(
                delimiter=heading.delimiter, newlines_in_values=True, invalid_row_handler=skip_if_blank
            ),
            _AS_STRINGS,
        )
    except pa.ArrowInvalid as error:
        if misfits:
            raise Unreadable(
                f"the table has {len(heading.names):,} columns, but the row {misfits[0].text!r:.60} has "
                f"{misfits[0].actual_columns:,}; mend it, or give the right `delimiter`"
            ) from None
        if "Empty CSV" not in str(error):
            raise


def _without_blank_rows(block: Block) -> Block:
    """A row of only spaces or dashes is no event. In a lone column, "" and "-" are events with a missing value."""
    if not all(cells.traits & (GAP | PADDING | LAST_DASH) for cells in block):
        return block
    blank = None
    for cells in block:
        texts = cells.texts
        here = pc.ascii_is_space(texts) if len(block) == 1 else pc.is_in(pc.ascii_trim(texts, " \t-"), EMPTY)
        blank = here if blank is None else pc.and_(blank, here)
        if not blank.true_count:
            return block
    return [Cells(cells.texts.filter(pc.invert(blank))) for cells in block]


def _trimmed(block: Block, heading: Heading, hints: Hints) -> Block:
    """Without the padding that follows each delimiter, or that would make a cut miss a text."""
    for position, name in enumerate(heading.names):
        if heading.spaced or name in hints.texts:
            texts = pc.utf8_trim_whitespace(block[position].texts)
            if heading.spaced:  # pyarrow sees no quote that a space precedes.
                texts = pc.replace_substring_regex(texts, '^"([^"]*)"$', r"\1")
            block[position] = Cells(texts)
    return block
