"""Where the table in a text file starts, and what its columns are called. No event is skipped as if it were a title."""

import itertools
import re
import statistics
from typing import NamedTuple

from ...errors import Invalid, Unreadable
from ...limits import MAX_COLUMNS, check_columns
from ..hints import Hints, folded
from .cells import ABSENT
from .numerals import NUMBER
from .sample import COMMENT, Row, count_numbers, find_delimiter, first_lines, split_rows

_TWO_LINES = re.compile(rb"(?:\xef\xbb\xbf)?([^\r\n]+)(?:\r\n?|\n)?([^\r\n]*)")
_WORDS = re.compile(r'(?!(?i:true|false)$)[^\W\d][^,;|\t"]*')
_VALUE = re.compile(
    rf"(?i)(?P<number>{NUMBER.pattern}|[-+]?(nan|inf|infinity))|(?P<truth>true|false|yes|no)"
    r"|(?P<time>(\d+[-/.]\d+[-/.]|\d\d?:\d)\d.*)"
)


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
        fits = len(names) > 1 and (not lines[2] or lines[2].count(delimiter.encode()) == len(names) - 1)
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
    if len(cells) == 1 and not dialect.delimiter and re.search(r"[;\t|]", cells[0]):
        raise Invalid(f"cannot tell what separates the cells of {cells[0]!r:.60}; give it as `delimiter`")
    spaced = len(cells) > 1 and delimiter != " " and lines[firsts[top]].count(delimiter + " ") >= len(cells) - 1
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
    header = _is_header(rows[top], [row for row in rows[top + 1 :] if len(row) == width]) if stated is None else stated
    if not all(row[0].startswith("#") for row in rows[:top]) and not (header and _are_titles(rows[:top], rows[top])):
        return 0, not count_numbers(rows[0]) if stated is None else stated
    if stated is None and _is_doubtful(rows[top], header):
        raise Invalid(f"the row {rows[top]!r:.60} may be a header or an event; say which with `header`")
    return top, header


def _is_header(row: Row, below: list[Row]) -> bool:
    """Whether a cell is unlike the numbers, truth values or times below it, or the table has no column of those."""
    if count_numbers(row) == len(row):
        return False
    if not row[0] and set(map(_sort, row[1:])) == {"text"} and all(other[0] for other in below):
        return True  # A data frame's index has no name.
    unlike = []
    for cell, *others in zip(row, *(below or [row]), strict=True):
        sorts = set(map(_sort, others))
        if "text" not in sorts and sorts != {None}:
            unlike.append(_sort(cell) not in {None, *sorts})
    return any(unlike) or not unlike


def _sort(cell: str) -> str | None:
    """What sort of value a cell holds; None for a gap."""
    if value := _VALUE.fullmatch(cell.strip()):
        return value.lastgroup
    return None if cell.strip() in ABSENT else "text"


def _is_doubtful(row: Row, header: bool) -> bool:
    """Whether a header looks like an event, or an event like the numbered columns of a data frame."""
    numbers = [cell.strip() for cell in row if NUMBER.fullmatch(cell)]
    if len(numbers) > 2 and numbers == list(map(str, range(len(numbers)))):
        return True
    return header and (2 * len(numbers) >= len(row) or not all(map(str.isdigit, numbers)))


def _are_titles(rows: list[Row], header: Row) -> bool:
    return all(row[0].startswith("#") or (_filled(row) < _filled(header) and count_numbers(row) < 2) for row in rows)


def _filled(row: Row) -> int:
    return sum(1 for cell in row if cell.strip())
