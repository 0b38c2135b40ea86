"""Reading delimited text: below the heading, it is split into cells, by pyarrow unless it is plain."""

import codecs
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial

import pyarrow as pa
import pyarrow.compute as pc

from ...arrow.arrays import strings
from ...arrow.layout import layout_of
from ...errors import Unreadable
from ...limits import Allowance
from ..hints import Hints
from ..lines import whole_lines
from .cell_types import type_cells
from .cells import Block, Cells
from .headings import HEAD_BYTES, Heading, find_heading
from .numerals import EMPTY, decimal_mark, single_spaced
from .plain import plain_block
from .quotes import check_quotes
from .splitting import any_blocks

#: Text up to this size is read in one piece, and longer text in blocks of a quarter of it.
WHOLE = 1 << 24


def read_csv(
    file: pa.NativeFile, delimiter: str, hints: Hints, allowance: Allowance | None = None
) -> Iterator[pa.RecordBatch]:
    """The events in a file; at least one batch. `delimiter` is the one to expect."""
    _check_utf8(file)
    heading = find_heading(head := file.read_at(min(HEAD_BYTES, file.size()), 0), delimiter, hints)
    check = cache(partial(_check_quotes, file, heading))
    if any(line.count(b'"') % 2 for line in head[: heading.start].splitlines()):
        check()
    split = partial(_split, file, heading, check)
    whole = list(_blocks(split(), heading, hints, allowance)) if file.size() <= WHOLE else None
    if not whole and allowance:
        for _ in _blocks(split(), heading, hints, allowance):  # Only to charge them before any is kept.
            pass

    def blocks() -> Iterable[Block]:
        return whole or _blocks(split(), heading, hints, None)

    mark: str | None = hints.dialect.decimal
    if not mark and heading.delimiter != ",":
        figures = [i for i, name in enumerate(heading.names) if name not in hints.texts and name not in hints.ids]
        mark = decimal_mark(([block[i] for i in figures] for block in blocks()), heading.delimiter)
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


def _blocks(
    split: Iterable[tuple[Block, int]], heading: Heading, hints: Hints, allowance: Allowance | None
) -> Iterator[Block]:
    """At least one."""
    empty = True
    for block, size in split:
        if allowance:  # A cell takes eight more bytes as a number.
            allowance.charge(block[0].rows, size + 8 * block[0].rows * len(block))
        if (block := _without_blank_rows(block))[0].rows:
            empty = False
            yield _trimmed(block, heading, hints)
    if empty:
        yield [Cells(strings([]))] * len(heading.names)


def _split(file: pa.NativeFile, heading: Heading, check: Callable[[], None]) -> Iterator[tuple[Block, int]]:
    """Blocks, and the bytes that each takes as strings. `check` is called before text that is not plain."""
    if len(named := list(filter(None, heading.names))) > len(set(named)):
        layout_of(pa.schema([(name, pa.null()) for name in named]))  # It says which.
    start, width = heading.start, len(heading.names)
    step = file.size() - start + 1 if file.size() - start <= WHOLE else WHOLE // 4
    while heading.delimiter != " " and (plain := plain_block(file, start, step, heading.delimiter, width)):
        block, size = plain
        yield block, size + 3 * block[0].rows * width
        if (start := start + size) == file.size():
            return
    check()
    for texts in any_blocks(file, heading._replace(start=start), step):
        yield list(map(Cells, texts.columns)), texts.get_total_buffer_size()


def _without_blank_rows(block: Block) -> Block:
    """A row of only spaces or dashes is no event. In a lone column, one is written as "" or "-"."""
    blank = None
    for cells in block:
        if cells.are_numbers():
            return block
        texts = cells.texts
        here = pc.ascii_is_space(texts) if len(block) == 1 else pc.is_in(pc.ascii_trim(texts, " \t-"), EMPTY)
        if not (blank := here if blank is None else pc.and_(blank, here)).true_count:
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
