"""A column of CSV has the type and the values that a slow, obvious reading of its cells gives."""

import random
import re
from unittest import mock

import pyarrow as pa
import pytest

from eventsieve.events.formats.csv import reader
from eventsieve.events.formats.csv.cells import ABSENT
from eventsieve.events.formats.hints import Hints

ORDINARY = [
    lambda draw: str(draw.randrange(-(2**63), 2**63)),
    lambda draw: str(draw.randrange(-5, 1000)),
    lambda draw: f"{draw.gauss(0, 100):.{draw.randrange(9)}f}",
    lambda draw: repr(draw.gauss(0, 1) * 10.0 ** draw.randrange(-80, 15)),
    lambda draw: draw.choice(["1.5", "-7", *ABSENT]),
    lambda draw: draw.choice(["true", "false", "True", "FALSE", "null"]),
    lambda draw: draw.choice(["", "µ", "2027-01-02", " x" * draw.randrange(9)]),
]
ODD = ["01", "-01", " 007", "0x1F", "+4412", "+1", "0", "1", "1.", ".5", "1e", "1E5", "inf", " 1", "2 ", " NA ", "NAN0"]
ODD += ["9" * 19, "9" * 25, str(2**53 + 1), "0." + "3" * 40, "true", "truer", "1-2", "--", "nul", "nulls"]


def as_float(cell):
    if re.fullmatch(r"[-+]?\d+", cell) and float(cell) != int(cell):
        raise ValueError(cell)
    return float(cell)


def as_integer(cell, low, high):
    if not (re.fullmatch(r"-?\d+", cell) and low <= int(cell) < high):
        raise ValueError(cell)
    return int(cell)


READERS = {
    "double": as_float,
    "int64": lambda cell: as_integer(cell, -(2**63), 2**63),
    "uint64": lambda cell: as_integer(cell, 0, 2**64),
    "bool": lambda cell: bool(["false", "true"].index(cell.lower())),
}


def expected(cells):
    trimmed = [cell.strip() for cell in cells]
    has_code = any(re.match(r"\+\d{4,}$|[-+]?0[\dx]", cell) for cell in trimmed)
    if not any(cells):
        return "null", [None] * len(cells)
    for kind, read in READERS.items() if set(trimmed) - set(ABSENT) and not has_code else []:
        try:
            return kind, [None if cell in ABSENT else read(cell) for cell in trimmed]
        except ValueError:
            continue
    return "string", cells


@pytest.mark.parametrize("last", ["test", "1.5", "NA", "true"])
@pytest.mark.parametrize("hints", [Hints(), Hints(gaps=frozenset("x"))])
def test_a_column_that_starts_empty_does_not_have_the_file_read_twice(monkeypatch, last, hints):
    text = b"n,x\n" + b"1,\n" * 2000 + b"2," + last.encode()
    expected = pa.Table.from_batches(reader.read_csv(pa.BufferReader(text), ",", hints))
    rows = mock.Mock(wraps=reader._rows)
    monkeypatch.setattr(reader, "_rows", rows)
    monkeypatch.setattr(reader, "WHOLE", 1 << 10)
    assert pa.Table.from_batches(reader.read_csv(pa.BufferReader(text), ",", hints)) == expected
    assert rows.call_count == (2 if last == "NA" else 1)  # Only the end shows that "NA" is text.


@pytest.mark.parametrize("whole", [1 << 24, 1 << 10])
def test_it_equals_the_obvious_reading(monkeypatch, whole):
    monkeypatch.setattr(reader, "WHOLE", whole)
    for draw in map(random.Random, range(1500)):
        make = draw.choice(ORDINARY)
        cells = [make(draw) for _ in range(draw.choice([1, 3, 120]))]
        if draw.random() < 0.7:
            cells[draw.randrange(len(cells))] = draw.choice(ODD)
        text = "n,x\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells))
        column = pa.Table.from_batches(reader.read_csv(pa.BufferReader(text.encode()), ",", Hints()))["x"]
        assert (str(column.type), column.to_pylist()) == expected(cells), cells
