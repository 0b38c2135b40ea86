"""The first lines of a text file, split by the delimiter that makes the best table of them."""

import contextlib
import csv
import itertools
import re

from ...errors import TooLarge, Unreadable
from ...limits import MAX_COLUMNS, check_columns
from .numerals import NUMBER, single_spaced

#: How much of a file is looked at. The header must end within it.
HEAD_BYTES = 1 << 21
COMMENT = re.compile(r"#([\s#]|$)")
_SAMPLE_LINES = 100
_SAMPLE_BYTES = 1 << 16
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_BLANK = re.compile(r'[\s,;|"]*')
_QUOTED = re.compile(r'"[^"]*"')
#: Cells seldom hold tabs, and often hold spaces.
_RANKS = {"\t": 1, " ": -1}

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

    A tie goes by rank, and then to the most numbers in a row. A comma may be a decimal mark, so a semicolon comes
    before it. Spaces count only if they give numbers and nothing else does.
    """
    lines = list(itertools.dropwhile(COMMENT.match, lines)) or lines
    merits: dict[str, tuple[int, int, int, int]] = {}
    for delimiter in ";\t,| ":
        if delimiter == " " and any(numbers for _, _, numbers, _ in merits.values()):
            break
        rows, firsts = split_rows(lines, delimiter)
        wide = [row for row in rows if len(row) > 1]
        width = len(rows[-1]) if rows else 0
        alike = len(list(itertools.takewhile(width.__eq__, map(len, reversed(rows))))) if width > 1 else 0
        if alike < 2 and 2 * len(wide) <= len(rows):
            continue
        numbers = max(map(count_numbers, wide[1:][-10:] or wide))
        if numbers or delimiter != " ":
            merits[delimiter] = -firsts[len(rows) - alike], _RANKS.get(delimiter, 0), numbers, 0 if numbers else width
    return max(merits, key=merits.__getitem__, default=None)


def count_numbers(row: Row) -> int:
    return sum(1 for cell in row if NUMBER.fullmatch(cell))
