"""Where the table in a text file starts, and what its columns are called. No event is skipped as if it were a title."""

import itertools
import re
import statistics
from typing import NamedTuple

from ...errors import Invalid, Unreadable
from ...limits import MAX_COLUMNS, check_columns
from ..hints import Hints, folded
from .numerals import NUMBER
from .sample import (
    COMMENT,
    QUOTED_THEN_SPACE,
    Row,
    are_names,
    count_numbers,
    find_delimiter,
    first_lines,
    sort_of,
    split_rows,
)

_TWO_LINES = re.compile(rb"(?:\xef\xbb\xbf)?([^\r\n]+)(?:\r\n?|\n)?([^\r\n]*)")
_WORDS = re.compile(r'(?!(?i:true|false)$)[^\W\d][^,;|\t"]*')


class Heading(NamedTuple):
    delimiter: str
    names: list[str]
    #: The offset of the first event.
    start: int
    #: Whether a space follows each delimiter.
    spaced: bool = False


def plain_heading(head: bytes, delimiter: str, hints: Hints) -> Heading | None:
    """The heading of a file that starts with a line of names, with the expected delimiter between them."""
    dialect = hints.dialect
    delimiter = dialect.delimiter or (";" if dialect.decimal == "," else delimiter)
    lines = _TWO_LINES.match(head)
    if dialect.header is False or delimiter == " " or not lines:
        return None
    cells = lines[1].decode().split(delimiter, MAX_COLUMNS)
    names = [cell[1:-1] if cell[:1] == '"' == cell[-1] else cell for cell in cells]
    if len(names) > MAX_COLUMNS or not all(map(_WORDS.fullmatch, names)):
        return None
    if hints.wanted:
        fits = hints.wanted.issubset(names)
    else:
        event = lines[2].decode(errors="replace").split(delimiter, len(names))
        is_event = len(event) == len(names) and bool(dialect.header or count_numbers(event))
        fits = len(names) > 1 and (is_event or not lines[2])
    return Heading(delimiter, hints.bound(names), lines.start(2)) if fits else None


def find_heading(head: bytes, delimiter: str, hints: Hints) -> Heading:
    """`head` is the first `HEAD_BYTES` of a file, and `delimiter` the one to expect."""
    if heading := plain_heading(head, delimiter, hints):
        return heading
    dialect = hints.dialect
    lines, starts = first_lines(head)
    delimiter = dialect.delimiter or find_delimiter(lines) or (";" if dialect.decimal == "," else delimiter)
    rows, firsts = split_rows(lines, delimiter)
    if not rows:
        raise Unreadable("cannot read the first line of the CSV: one of its cells is too long")
    check_columns(max(map(len, rows)))
    comments = sum(1 for _ in itertools.takewhile(COMMENT.match, (lines[first] for first in firsts[:-2])))
    top = _named_row(rows, comments, hints) if dialect.header is not False else None
    header = True
    if top is None:
        # The last comment is the header if the user says that there is one, and numbers follow it.
        skip = comments - bool(comments and dialect.header and count_numbers(rows[comments]))
        top, header = _first_row(rows[skip:], dialect.header)
        top += skip
    cells = rows[top]
    line = lines[firsts[top]]
    if len(cells) == 1 and not dialect.delimiter and (re.search(r"[;\t|]", line) or QUOTED_THEN_SPACE.match(line)):
        raise Invalid(f"cannot tell what separates the cells of {line!r:.60}; give it as `delimiter`")
    spaced = len(cells) > 1 and delimiter != " " and line.count(delimiter + " ") >= len(cells) - 1
    names = cells if header else [f"c{position}" for position in range(len(cells))]
    return Heading(delimiter, hints.bound(names), starts[firsts[top + header]], spaced)


def _named_row(rows: list[Row], comments: int, hints: Hints) -> int | None:
    """The first row with the most names that are asked for, unless events stand above it."""
    wanted = set(map(folded, hints.wanted))
    counts = [len(wanted.intersection(map(folded, row))) for row in rows]
    # Only the last comment can be the header, as NumPy writes it, and only if no row below is.
    may_head = comments > 0 and not any(counts[comments:]) and len(rows[comments - 1]) == len(rows[comments])
    counts[: comments - may_head] = [0] * (comments - may_head)
    top = counts.index(max(counts))
    return top if counts[top] and _are_titles(rows[comments:top], rows[top]) else None


def _first_row(rows: list[Row], stated: bool | None) -> tuple[int, bool]:
    """The table's first row, and whether that is a header."""
    # A spreadsheet pads a title with delimiters to the width of the table.
    padded = itertools.takewhile(lambda row: row[0] and not NUMBER.fullmatch(row[0]) and _filled(row) == 1, rows)
    top = sum(1 for _ in padded)
    if top == len(rows) or stated is False:
        top = 0
    widths = [len(row) for row in rows]
    width = statistics.mode(reversed(widths[top:][-3:]))
    top = widths.index(width, top)
    below = [row for row in rows[top + 1 :] if len(row) == width]
    header = _is_header(rows[top], below) if stated is None else stated
    if not all(row[0].startswith("#") for row in rows[:top]) and not (header and _are_titles(rows[:top], rows[top])):
        top = 0
        below = [row for row in rows[1:] if len(row) == len(rows[0])]
        header = set(map(sort_of, rows[0])) <= {"text", None} if stated is None else stated
    if stated is None and header and below and are_names(below[0]) and any(_unlike(below[0], below[1:])):
        raise Invalid(
            f"both {rows[top]!r:.60} and {below[0]!r:.60} look like a header; remove one, or if the second is an "
            "event, set `header` to true"
        )
    if stated is None and _is_doubtful(rows[top], below, header):
        raise Invalid(f"the row {rows[top]!r:.60} may be a header or an event; say which with `header`")
    return top, header


def _is_header(row: Row, below: list[Row]) -> bool:
    """Whether a cell is unlike the values below it, or the table has no column of values."""
    if count_numbers(row) == len(row):
        return False
    for cell, *others in zip(row, *below, strict=True):
        if sort_of(cell) in {"time", "truth"} and sort_of(cell) in map(sort_of, others):
            return False
    if not row[0] and set(map(sort_of, row[1:])) == {"text"} and all(other[0] for other in below):
        return True  # A data frame's index has no name.
    unlike = _unlike(row, below or [row])
    return any(unlike) or not unlike


def _unlike(row: Row, below: list[Row]) -> list[bool]:
    """For each column of values below a row, whether the row's cell is of another sort."""
    unlike = []
    for cell, *others in zip(row, *below, strict=True):
        sorts = set(map(sort_of, others)) - {None}
        if sorts and "text" not in sorts:
            unlike.append(sort_of(cell) not in {None, *sorts})
    return unlike


def _is_doubtful(row: Row, below: list[Row], header: bool) -> bool:
    """Whether a header looks like an event or a title, or an event like a header."""
    numbers = [cell.strip() for cell in row if NUMBER.fullmatch(cell)]
    if len(numbers) > 2 and numbers == list(map(str, range(len(numbers)))):
        return True  # The numbered columns of a data frame.
    if not header:
        return are_names(row) and "" in row
    has_numbers = 2 * len(numbers) >= len(row) or not all(map(str.isdigit, numbers))
    has_gaps = any(cell.strip() and sort_of(cell) is None for cell in row)
    is_wide = [_filled(other[1:]) > 0 for other in (row, *below)]
    is_title = any(is_wide) and not any(is_wide[:2])
    recurs = any(cell and cell in others for cell, *others in zip(row, *below, strict=True))
    return has_numbers or has_gaps or is_title or (recurs and not any(_unlike(row, below)))


def _are_titles(rows: list[Row], header: Row) -> bool:
    width = _filled(header[1:]) + 1  # The first column may be an index without a name.
    return all(row[0].startswith("#") or (_filled(row) < width and count_numbers(row) < 2) for row in rows)


def _filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())
