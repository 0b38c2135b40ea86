"""The fast reader of plain CSV gives what pyarrow's does, or leaves the text to it; and it rounds as Python does."""

import random
import struct
from decimal import Decimal

import naive
import numpy as np
import pyarrow as pa
import pytest

import eventsieve as es
from eventsieve.events.arrow.ipc import reading
from eventsieve.events.formats.csv import reader as csv_text
from eventsieve.events.formats.csv.plain import plain_block
from eventsieve.events.formats.dialect import Dialect
from eventsieve.events.formats.hints import Hints

ORDINARY = {
    "id": lambda draw: str(draw.randrange(-(2**63) + 1, 2**63)),
    "count": lambda draw: str(draw.randrange(-5, 1000)),
    "short": lambda draw: f"{draw.gauss(0, 100):.{draw.randrange(9)}f}",
    "full": lambda draw: repr(draw.gauss(0, 1) * 10.0 ** draw.randrange(-80, 15)),
    "gaps": lambda draw: draw.choice(["1.5", "-7", "", "NA"]),
    "flag": lambda draw: draw.choice(["true", "false", "True", "FALSE", "null"]),
    "näme": lambda draw: draw.choice(["", "µ", "2027-01-02", "007", " x" * draw.randrange(70)]),
    "quoted": lambda draw: '"' + draw.choice(["", "a,b;c", "12", ",;\t" * draw.randrange(50)]) + '"',
    "nothing": lambda draw: "",
}
ODD = ["01", "1.", ".5", "-", "-0", "1e", "1e999", "+1", "NaN", "9" * 19, "9" * 25, str(2**53 + 1), "0." + "3" * 40]
ODD += ["true", "NULL", "truer", "fals", "inf", "0x1F", "Infinity", "-nan"]
ODD += ['"', '""', '"a""b"', 'a"b', '"a"b', '"a\nb"', "\r", "a\rb", "\n", ",", ";", "\0", " 1", '"1"', "1,5", "1.000"]


def text_of(draw, odd):
    names, delimiter = draw.sample(sorted(ORDINARY), draw.randint(2, 8)), draw.choice(",,;\t")
    rows = [[ORDINARY[name](draw) for name in names] for _ in range(draw.choice([1, 3, 120]))]
    if delimiter == ";" and draw.random() < 0.5:
        rows = [[cell.replace(".", ",") for cell in row] for row in rows]
    if odd:
        draw.choice([rows[0], rows[-1], draw.choice(rows)])[draw.randrange(len(names))] = draw.choice(ODD)
    end = draw.choice(["\n", "\r\n"])
    text = end.join(map(delimiter.join, [names, *rows])) + end * draw.randrange(3)
    return text.encode(), delimiter, len(names)


def read(text, delimiter, _):
    hints = Hints(numbers=frozenset(["short"]), dialect=Dialect.of(delimiter=delimiter, header=True))
    try:
        with reading("it"):
            return pa.Table.from_batches(csv_text.read_csv(pa.BufferReader(text), delimiter, hints))
    except es.SieveError as error:
        return str(error)


@pytest.mark.parametrize("odd", [False, True])
@pytest.mark.parametrize("whole", [1 << 24, 1 << 12])
def test_it_equals_the_general_reader(monkeypatch, odd, whole):
    monkeypatch.setattr(csv_text, "WHOLE", whole)
    cases = [text_of(random.Random(seed), odd) for seed in range(200 if odd else 40)]
    for text, delimiter, width in [] if odd else cases:
        assert plain_block(pa.BufferReader(text), 0, len(text), delimiter, width)
    fast = [read(*case) for case in cases]
    monkeypatch.setattr(csv_text, "plain_block", lambda *_: None)
    for found, case in zip(fast, cases, strict=True):
        expected = read(*case)
        assert found == expected if str in (type(found), type(expected)) else naive.same(found, expected), case


def test_floats_are_rounded_as_python_rounds_them():
    draw, cells = random.Random(0), ["0.0", "-0.0", "0e0", "9007199254740993.0", "1e23", "9999999999999999999e-64"]
    for _ in range(20_000):
        x = draw.uniform(-1, 1) * 10.0 ** draw.randrange(-50, 70)
        halfway = (Decimal(x) + Decimal(np.nextafter(x, np.inf))) / 2
        cells += [
            repr(x),
            f"{x:.{draw.randrange(19)}e}",
            f"{halfway:.18e}",
            f"{draw.randrange(10**15)}e-{draw.randrange(25)}",
            f"{draw.uniform(0, 999):.{len(cells) % 9 + 1}f}",
        ]
    text = "".join(f"{cell},1\n" for cell in cells).encode()
    (column, _), _ = plain_block(pa.BufferReader(text), 0, len(text), ",", 2)
    assert column.values(pa.float64(), ".").buffers()[1] == pa.py_buffer(
        struct.pack(f"{len(cells)}d", *map(float, cells))
    )
