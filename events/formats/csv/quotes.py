"""Finding a stray quote in delimited text. It opens a cell that takes in every row up to the next quote."""

import re
from collections.abc import Iterable

from ...errors import Unreadable
from .cells import ABSENT
from .headings import Heading
from .numerals import NUMBER

_LONGEST_CELL = 1 << 24
_INSIDE = re.compile(rb'(?:[^"]++|"")*+')
_REST_OF_LINE = re.compile(rb"[^\r\n]*")
_QUOTED = re.compile(r'"[^"\r\n]*"')


def check_quotes(texts: Iterable[bytes], heading: Heading) -> None:
    """Refuse a quote that is never closed, or that runs over rows. Each text is whole lines."""
    mark = re.escape(heading.delimiter.encode())
    # All up to a quote that starts a cell and is still open at the end of its line.
    harmless = re.compile(rb'(?:[^"]++|(?<=[^\r\n%s])"|"(?:[^"\r\n]++|"")*+")*+' % mark)
    closing = re.compile(rb'"[ \t]*?(?:%s|[\r\n]|\Z)' % mark)
    text = b""
    lines = 1  # The number of the line that `text` starts with.

    def refusal(at: int, fault: str) -> Unreadable:
        place = f"line {lines + _breaks(text[:at]):,}, before {text[at + 1 : at + 99].decode(errors='ignore')!r:.40}"
        return Unreadable(f"the quote on {place}, {fault}")

    for more in texts:
        text += more
        at = start = 0
        quoted = b'"' in text
        while quoted and (opening := _end(harmless, text, at)) < len(text):
            start = max(text.rfind(b"\n", at, opening), text.rfind(b"\r", at, opening), start - 1) + 1
            close = _end(_INSIDE, text, opening + 1)
            if close == len(text):
                break
            if not closing.match(text, close):
                raise refusal(opening, "is closed only inside a cell of a later line; remove it, or close it")
            after = text[close + 1 : _end(_REST_OF_LINE, text, close)]
            if _are_rows(text[start:opening].decode(), text[opening + 1 : close].decode(), after.decode(), heading):
                raise refusal(
                    opening,
                    f"would make one cell of the rows up to line {lines + _breaks(text[:close]):,}; remove it, or if "
                    "they are one cell, send the events as JSON, Arrow or Parquet",
                )
            start = at = close + 1
        else:
            start = len(text)
        lines += _breaks(text[:start])
        text = text[start:]
        if len(text) > _LONGEST_CELL:
            break
    if text:
        raise refusal(_end(harmless, text, 0), "is never closed; remove it, or close it")


def _end(pattern: re.Pattern[bytes], text: bytes, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at


def _breaks(text: bytes) -> int:
    return text.count(b"\n") + (text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else 0)


def _are_rows(before: str, cell: str, after: str, heading: Heading) -> bool:
    """Whether a quoted cell, with the rest of its first and last lines, reads as whole rows without its quotes."""
    mark = heading.delimiter
    before = _QUOTED.sub("x", before)
    after = _QUOTED.sub("x", after)
    lines = [line for line in re.split(r"[\r\n]+", before + cell + after) if line.strip(mark + " \t")]
    if len(lines) < 2 or any(line.count(mark) != len(heading.names) - 1 for line in lines):
        return False
    first = lines[0].split(mark)
    last = lines[-1].split(mark)
    column = before.count(mark)
    if len(first) == 1:
        return all(map(NUMBER.fullmatch, lines))
    # Where the cell's own row has a number, so would the row that it seems to hold.
    pairs = [*zip(first[:column], last, strict=False), *list(zip(last, first, strict=True))[column + 1 :]]
    if twins := [twin for own, twin in pairs if NUMBER.fullmatch(own)]:
        return any(NUMBER.fullmatch(twin) or twin.strip() in ABSENT[1:] for twin in twins)
    return (mark != " " and mark + " " not in cell) or heading.spaced  # Prose has a space after its commas.
