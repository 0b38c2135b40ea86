"""Where the table in a text file starts, and what its columns are called.

The sniffer proposes, and is checked here, because it will skip events as if they were a title.
"""

import csv
import itertools
import re
from typing import NamedTuple

from ...errors import Invalid, TooLarge, Unreadable
from ...limits import MAX_COLUMNS, check_columns
from ..hints import Hints, folded
from .numerals import NUMBER, single_spaced
from .sniffer import sniff

#: How much of a file is looked at. The header must end within it.
HEAD_BYTES = 1 << 21
_SAMPLE_LINES, _SAMPLE_BYTES = 100, 1 << 16
_TWO_LINES = re.compile(rb"(?:\xef\xbb\xbf)?([^\r\n]+)(?:\r\n?|\n)?([^\r\n]*)")
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_BLANK = re.compile(r'[\s,;|"]*')
_QUOTED = re.compile(r'"[^"]*"')
_COMMENT = re.compile(r"#([\s#]|$)")
_WORDS = re.compile(r'(?!(?i:true|false)$)[^\W\d][^,;|\t"]*')


class Heading(NamedTuple):
    delimiter: str
    names: list[str]
    #: The offset of the first event.
    start: int
    #: Whether a space follows each delimiter.
    spaced: bool = False


def plain_heading(head: bytes, delimiter: str, hints: Hints) -> Heading | None:
    """The heading of a file that needs no sniffing, since its first line is names with the expected delimiter."""
    dialect = hints.dialect
    delimiter = dialect.delimiter or (";" if dialect.decimal == "," else delimiter)
    if dialect.header is False or delimiter == " " or not (lines := _TWO_LINES.match(head)):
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
    lines, starts = _sample(head)
    table = list(itertools.dropwhile(_COMMENT.match, lines)) or lines
    verdict = sniff(table, dialect.delimiter) or sniff(table[:1], dialect.delimiter)  # They may end inside a cell.
    delimiter = dialect.delimiter or (verdict.delimiter if verdict else ";" if dialect.decimal == "," else delimiter)
    rows, firsts = _rows(lines, delimiter)
    comments = sum(1 for _ in itertools.takewhile(_COMMENT.match, (lines[first] for first in firsts[:-2])))
    top, header = _named_row(rows, comments, hints) if dialect.header is not False else None, True
    if top is None:
        # The last comment is the header if the user says that there is one, and numbers follow it.
        skip = comments - bool(comments and dialect.header and _numbers(rows[comments]))
        top, header = _sniffed_row(lines, rows[skip:], firsts[skip:], delimiter, dialect.header)
        top += skip
    cells = rows[top]
    if len(cells) == 1 and not dialect.delimiter and re.search(r"[;\t]", cells[0]):
        raise Invalid(f"cannot tell what separates the cells of {cells[0]!r:.60}; give it as `delimiter`")
    spaced = len(cells) > 1 and delimiter != " " and lines[firsts[top]].count(delimiter + " ") >= len(cells) - 1
    names = cells if header else [f"c{position}" for position in range(len(cells))]
    return Heading(delimiter, hints.bound(names), starts[firsts[top + header]], spaced)


def _sample(head: bytes) -> tuple[list[str], list[int]]:
    """The first lines that are not blank; where each starts, and where the last ends."""
    lines: list[str] = []
    starts, end = [], 0
    for line in _LINE.finditer(head, 3 if head.startswith(b"\xef\xbb\xbf") else 0):
        if line.end() == HEAD_BYTES or len(lines) == _SAMPLE_LINES or (len(lines) > 4 and end > _SAMPLE_BYTES):
            break
        if not _BLANK.fullmatch(text := line[0].decode()):
            if len(text) > MAX_COLUMNS:  # The sniffer is slow to say so.
                bare = _QUOTED.sub("x", text)
                check_columns(1 + (max(map(bare.count, ",;\t|")) or len(bare.split()) - 1))
            lines.append(text.rstrip("\r\n"))
            starts.append(line.start())
            end = line.end()
    if not lines and len(head) == HEAD_BYTES:
        raise TooLarge(f"no header ends within the first {HEAD_BYTES:,} bytes")
    if not lines:
        raise Unreadable("the text is empty; it must hold a table of events")
    return lines, [*starts, end]


def _rows(lines: list[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """The cells of some lines; the line on which each row starts, and the one after the last."""
    texts = [single_spaced(line.encode()).decode().removeprefix("# ") if delimiter == " " else line for line in lines]
    reader = csv.reader((text + "\n" for text in texts), delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows, firsts = [], [0]
    try:
        for row in reader:
            rows.append(row)
            firsts.append(reader.line_num)
    except csv.Error as error:  # A huge cell, which only a header may not have.
        if not rows:
            raise Unreadable(f"cannot read the first line of the CSV: {error}") from None
    check_columns(max(map(len, rows)))
    return rows, firsts


def _named_row(rows: list[list[str]], comments: int, hints: Hints) -> int | None:
    """The first row with the most names that are asked for, unless events stand above it."""
    wanted = set(map(folded, hints.wanted))
    counts = [len(wanted.intersection(map(folded, row))) for row in rows]
    # Only the last comment can be the header, as NumPy writes it, and only if no row below is.
    may_head = comments > 0 and not any(counts[comments:]) and len(rows[comments - 1]) == len(rows[comments])
    counts[: comments - may_head] = [0] * (comments - may_head)
    top = counts.index(max(counts))
    return top if counts[top] and _are_titles(rows[comments:top], rows[top]) else None


def _sniffed_row(
    lines: list[str], rows: list[list[str]], firsts: list[int], delimiter: str, stated: bool | None
) -> tuple[int, bool]:
    """The table's first row, and whether that is a header."""
    # A spreadsheet pads a title with delimiters, and the sniffer would take it for the header.
    padded = itertools.takewhile(lambda row: row[0] and not NUMBER.fullmatch(row[0]) and _filled(row) == 1, rows)
    top = sum(1 for _ in padded)
    top = top if top < len(rows) and stated is not False else 0
    verdict = sniff(lines[firsts[top] :], delimiter)
    if verdict and firsts[top] + verdict.above in firsts[:-1]:
        top = firsts.index(firsts[top] + verdict.above)
    sniffed = _numbers(rows[top]) < len(rows[top]) and (not verdict or verdict.header)
    header = sniffed if stated is None else stated
    if not all(row[0].startswith("#") for row in rows[:top]) and not (header and _are_titles(rows[:top], rows[top])):
        return 0, not any(map(NUMBER.fullmatch, rows[0])) if stated is None else stated
    if stated is None and _is_doubtful(rows[top], header):
        raise Invalid(f"{lines[firsts[top]]!r:.60} may be a header or an event; say which with `header`")
    return top, header


def _is_doubtful(row: list[str], header: bool) -> bool:
    """Whether a header looks like an event, or an event like the numbered columns of a data frame."""
    numbers = [cell.strip() for cell in row if NUMBER.fullmatch(cell)]
    if len(numbers) > 2 and numbers == list(map(str, range(len(numbers)))):
        return True
    return header and (2 * len(numbers) >= len(row) or not all(map(str.isdigit, numbers)))


def _are_titles(rows: list[list[str]], header: list[str]) -> bool:
    return all(row[0].startswith("#") or (_filled(row) < _filled(header) and _numbers(row) < 2) for row in rows)


def _filled(row: list[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def _numbers(row: list[str]) -> int:
    return sum(1 for cell in row if NUMBER.fullmatch(cell))
