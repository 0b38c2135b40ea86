"""How numbers are written in text: missing values, decimal marks, thousands, and aligning spaces."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from ...arrow.arrays import strings
from ...errors import Invalid
from .cells import ABSENT

_ABSENT = strings(ABSENT)
EMPTY = strings([""])
NUMBER = re.compile(r"\s*[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?\s*")

_FRACTION = r"^\s*[-+]?\d*[{}]\d+([eE][-+]?\d+)?\s*$"
_THOUSANDS = r"^\s*[-+]?[1-9]\d{0,2}[.,]\d{3}\s*$"
# A number as people write one: with a currency, a per cent sign, any minus, brackets, or marks between the digits.
_FIGURES = (
    r"^[-+(<>~\x{2212}\x{2013}\p{Sc}\s]*\.?\pN+([.,'\pZ]\pN{3})*([.,\x{ff0e}]\pN+)?([eE][-+\x{2212}]?\d+)?"
    r"[-)%\p{Sc}\pZ]*$"
)
#: These rows nearly always show the decimal mark, which spares the search of the others.
_FIRST_ROWS = 256
_EDGES = re.compile(rb"(?<![^\r\n]) | (?![^\r\n])")
_GAPS = re.compile(rb'("[^"\r\n]*")|[ \t]{2,}|\t')


def single_spaced(lines: bytes) -> bytes:
    """Lines that spaces align, with one space between cells."""
    return _EDGES.sub(b"", _GAPS.sub(lambda gap: gap[1] or b" ", lines))


def decimal_mark(blocks: Iterable[list[pa.Array]], delimiter: str) -> str:
    """The mark of the cells that can only be fractions. 1,234 may be a thousand, and so may 1.234 among semicolons."""
    doubt = None
    parts = (slice(_FIRST_ROWS), slice(_FIRST_ROWS, None))
    for cells in (
        pa.chunked_array([texts[part] for texts in block], pa.string()) for block in blocks for part in parts
    ):
        sure = {}
        for mark in ".,":
            marked = cells.filter(pc.match_substring(cells, mark))
            fractions = marked.filter(pc.match_substring_regex(marked, _FRACTION.format(mark)))
            sure[mark] = len(fractions) - (pc.sum(pc.match_substring_regex(fractions, _THOUSANDS)).as_py() or 0)
            if len(fractions) and (mark == "," or delimiter == ";"):
                doubt = doubt or fractions[0].as_py().strip()
        if any(sure.values()):
            return "," if sure[","] > sure["."] else "."
    if doubt:
        raise Invalid(f'{doubt} may be a fraction or thousands; give the decimal mark, "." or ",", as `decimal`')
    return "."


def without_absent(cells: pa.Array, spellings: pa.Array = _ABSENT) -> pa.Array:
    """With null for each cell that stands for a gap."""
    absent = pc.is_in(cells, spellings)
    return pc.if_else(absent, pa.nulls(len(cells), cells.type), cells) if absent.true_count else cells


def without_thousands(cells: pa.Array, mark: str) -> pa.Array:
    group = "[" + ("," if mark == "." else ".") + " '\u00a0\u202f]"
    grouped = pc.match_substring_regex(cells, rf"^[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+([{mark}]\d*)?$")
    return pc.if_else(grouped, pc.replace_substring_regex(cells, group, ""), cells) if grouped.true_count else cells


def refuse_stray_text(name: str, cells: pa.Array) -> None:
    """One bad cell makes text of a column of numbers, which must not then be taken for categories in silence."""
    cells = without_absent(pc.utf8_trim_whitespace(cells)).drop_null()
    if 2 * pc.match_substring_regex(cells, _FIGURES).true_count < max(len(cells), 1):
        return
    odd = cells.filter(pc.invert(pc.match_substring_regex(cells, r"^[-+]?\d*\.?\d+([eE][-+]?\d+)?$")))
    if len(odd):  # Otherwise they are codes, such as 007, or were sent as text on purpose.
        raise Invalid(
            f'column "{name}" looks numeric but holds text, such as {odd[0].as_py()!r:.40}; {advice(odd[0].as_py())}'
        )


def advice(cell: str) -> str:
    """What to do about a cell that is no number."""
    marked = re.fullmatch(r"\s*[-+]?\d+([.,'\s]\d+)+\s*", cell)
    return "to read thousands or another decimal mark, give `decimal`" if marked else "mend it, or leave it empty"
