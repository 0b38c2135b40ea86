"""The first lines of a text file, split by the delimiter that makes the best table of them."""

import contextlib
import csv
import itertools
import re

from ...errors import Invalid, TooLarge, Unreadable
from ...limits import MAX_COLUMNS, check_columns
from .cells import ABSENT
from .numerals import NUMBER, single_spaced

#: How much of a file is looked at. The header must end within it.
HEAD_BYTES = 1 << 21
COMMENT = re.compile(r"#([\s#]|$)")
#: A quoted cell, and another after a space.
QUOTED_THEN_SPACE = re.compile(r'"[^"]*" +\S')
_SAMPLE_LINES = 100
_SAMPLE_BYTES = 1 << 16
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_BLANK = re.compile(r'[\s,;|"]*')
_QUOTED = re.compile(r'"[^"]*"')
#: A cell whose comma is a decimal mark, or part of prose.
_INNER_COMMA = re.compile(r"(?s)\W*\d[\d. ']*,\d+([eE][-+]?\d+)?\W*|.*, .*")
_MOMENT = re.compile(r"(\d+[-/.]\d+[-/.]\d+ )?\d\d?:[-+\d:.Z]+( [AP]M| UTC| [A-Z]+T| [-+]\d\d:?\d\d)?\s*")
#: Figures are such as $5, 12% or 1;2;3.
_VALUE = re.compile(
    rf"(?i)(?P<number>{NUMBER.pattern}|[-+]?(nan|inf|infinity))|(?P<truth>true|false|yes|no)"
    r"|(?P<time>(\d+[-/.]\d+[-/.]|\d\d?:\d)\d.*)|(?P<figures>\W*+\d[\d.,;|' ]*+\W*)"
)

Row = list[str]


def first_lines(head: bytes) -> tuple[list[str], list[int]]:
    """The first lines that are not blank; where each starts, and where the last ends."""
    lines: list[str] = []
    starts = []
    end = 0
    for line in _LINE.finditer(head, 3 if head.startswith(b"\xef\xbb\xbf") else 0):
        if line.end() == HEAD_BYTES or len(lines) == _SAMPLE_LINES or (len(lines) > 4 and end > _SAMPLE_BYTES):
            break
        text = line[0].decode()
        if not _BLANK.fullmatch(text):
            if len(text) > MAX_COLUMNS:  # Refuse it before it is split in every way.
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


def split_rows(lines: list[str], delimiter: str) -> tuple[list[Row], list[int]]:
    """The cells of some lines; the line on which each row starts, and the one after the last.

    The rows end before a cell that is too long for Python's reader.
    """
    texts = [single_spaced(line.encode()).decode().removeprefix("# ") if delimiter == " " else line for line in lines]
    reader = csv.reader((text + "\n" for text in texts), delimiter=delimiter, skipinitialspace=delimiter != " ")
    rows = []
    firsts = [0]
    with contextlib.suppress(csv.Error):
        for row in reader:
            rows.append(row)
            firsts.append(reader.line_num)
    return rows, firsts


def find_delimiter(lines: list[str]) -> str | None:
    """The delimiter under which rows of one width start soonest; None if the lines are a lone column.

    A tie is refused, unless the rival is plainly part of the cells, as a decimal comma is.
    """
    lines = list(itertools.dropwhile(COMMENT.match, lines)) or lines
    starts = {}
    tables: dict[str, list[Row]] = {}
    for delimiter in "\t;|, ":
        rows, firsts = split_rows(lines, delimiter)
        wide = [row for row in rows if len(row) > 1]
        width = len(rows[-1]) if rows else 0
        alike = len(list(itertools.takewhile(width.__eq__, map(len, reversed(rows))))) if width > 1 else 0
        if not wide or (alike < 2 and 2 * len(wide) <= len(rows) and len(rows[0]) == 1):
            continue
        if delimiter != " " or _spaces_count(lines, wide, alike == len(rows), tables):
            starts[delimiter] = firsts[len(rows) - alike]
            tables[delimiter] = rows[-alike:]
    if not tables:
        return None
    best, *rivals = [delimiter for delimiter in tables if starts[delimiter] == min(starts.values())]
    events = tables[best][1:] or tables[best]
    for rival in rivals:
        if rival == " ":
            is_text = count_numbers(tables[rival][-1]) < max(count_numbers(events[-1]), 2)
            is_text = is_text and not any(map(QUOTED_THEN_SPACE.match, lines))
        else:
            cells = [cell for row in events for cell in row if rival in cell]
            is_text = rival == "," and all(map(_INNER_COMMA.fullmatch, cells))
        if not is_text and best != "\t":  # Cells seldom hold tabs.
            raise Invalid(f"{best!r} or {rival!r} may separate the cells of {lines[-1]!r:.60}; give one as `delimiter`")
    return best


def _spaces_count(lines: list[str], rows: list[Row], is_regular: bool, others: dict[str, list[Row]]) -> bool:
    """Cells often hold spaces, so those count only if they give values and no other delimiter explains them."""
    line = lines[-1]
    for delimiter, table in others.items():
        has_header = are_names(table[0]) and any(map(count_numbers, table))
        if has_header or delimiter == "\t" or delimiter + " " in _QUOTED.sub("x", line):
            return False
    events = rows[2:][-10:] or rows[-1:]  # A title and a header may stand above them.
    columns = [set(map(sort_of, column)) - {None} for column in zip(*events, strict=False)]
    if any(sorts and "text" not in sorts for sorts in columns):
        return not any(map(_MOMENT.fullmatch, lines))
    if is_regular and not others and any(map(count_numbers, rows)):
        raise Invalid(f'spaces may separate the cells of {line!r:.60}; give "space", or else ",", as `delimiter`')
    return False


def count_numbers(row: Row) -> int:
    return sum(1 for cell in row if NUMBER.fullmatch(cell))


def are_names(row: Row) -> bool:
    return set(map(sort_of, row)) - {None} == {"text"} and not re.search('[";|]', "".join(row))


def sort_of(cell: str) -> str | None:
    """What sort of value a cell holds; None for a gap."""
    if value := _VALUE.fullmatch(cell.strip()):
        return value.lastgroup
    return None if cell.strip() in ABSENT else "text"
