"""The fast readers of flat JSON give what pyarrow's does, or leave the text to it."""

import json
import random
import struct
from decimal import Decimal

import naive
import numpy as np
import pyarrow as pa
import pytest

import eventsieve as es
from eventsieve.events.arrow.ipc import reading
from eventsieve.events.formats.hints import Hints
from eventsieve.events.formats.json import flat as json_flat
from eventsieve.events.formats.json import reader as json_text
from eventsieve.events.formats.json.single import single_object

ORDINARY = {
    "id": lambda draw: str(draw.randrange(-(2**63) + 1, 2**63)),
    "count": lambda draw: str(draw.randrange(-5, 1000)),
    "short": lambda draw: f"{draw.gauss(0, 100):.{draw.randrange(9)}f}".replace("-0", "-1"),
    "full": lambda draw: repr(draw.gauss(0, 1) * 10.0 ** draw.randrange(-30, 15)),
    "power": lambda draw: (
        f"{draw.randrange(2**53) / 10 ** draw.randrange(12)}{draw.choice(['e-', 'E-'])}{draw.randrange(1, 25)}"
    ),
    "flag": lambda draw: draw.choice(["true", "false"]),
    "näme": lambda draw: json.dumps(draw.choice(["", "µ", "a, b: {}", "2027-01-02", "007"]), ensure_ascii=False),
    "nothing": lambda draw: "null",
}
ODD = [
    "01",
    "1.",
    ".5",
    "-",
    "-0",
    "1e",
    "1e999",
    "+1",
    "NaN",
    "nul",
    "truee",
    "9" * 19,
    "9" * 25,
    str(2**53 + 1),
    "1.5",
    "true",
]
ODD += [
    '"\\n"',
    '"a\tb"',
    '"',
    "[1]",
    "{}",
    '1, "more": 2',
    "1}",
    '"x"',
    "",
    "0.0e0",
    "-0.0",
    "1E+22",
    "0." + "3" * 120,
]


def text_of(draw, odd):
    names, (colon, comma) = (
        draw.sample(sorted(ORDINARY), draw.randint(1, 8)),
        draw.choice([(":", ","), (": ", ", "), (" :\t", "\n,")]),
    )
    rows = [["null" if draw.random() < 0.03 else ORDINARY[name](draw) for name in names] for _ in range(80)]
    if odd:
        draw.choice([rows[0], rows[-1], draw.choice(rows)])[draw.randrange(len(names))] = draw.choice(ODD)
    objects = [
        "{" + comma.join(f'"{name}"{colon}{cell}' for name, cell in zip(names, row, strict=True)) + "}" for row in rows
    ]
    forms = ["\n".join(objects), f" [{', '.join(objects)}]\n", "".join(objects)]
    return draw.choice(forms + odd * [",".join(objects), f"[{','.join(objects)},]", "\n".join(objects)[:-1]]).encode()


def read(text):
    try:
        with reading("it"):
            return pa.table(json_text.read_json(text, Hints()))
    except es.SieveError as error:
        return str(error)


@pytest.mark.parametrize("number", [2**63 - 1, 2**63, 10**19 - 1, 2**64 - 1, -(2**63)])
def test_an_integer_at_the_edge_of_64_bits_is_exact(number):
    assert read(b'{"id": %d}' % number * 500)["id"].to_pylist() == [number] * 500


@pytest.mark.parametrize("odd", [False, True])
def test_it_equals_the_general_reader(monkeypatch, odd):
    monkeypatch.setattr(json_flat, "_LEAST_BYTES", 0)
    texts = [text_of(random.Random(seed), odd) for seed in range(400 if odd else 200)]
    assert odd or all(json_flat.flat_objects(text, Hints()) is not None for text in texts)
    fast = list(map(read, texts))
    monkeypatch.setattr(json_text, "flat_objects", lambda *_: None)
    for found, expected in zip(fast, map(read, texts), strict=True):
        assert found == expected if str in (type(found), type(expected)) else naive.same(found, expected)


@pytest.mark.parametrize("declared", [{}, {"count": pa.int64(), "short": pa.float64()}])
def test_a_single_object_is_read_as_the_general_reader_would(declared):
    hints, taken = Hints(needed=frozenset(["count", "NÄME"]), declared=declared), 0
    for draw in map(random.Random, range(600)):
        members = [[name, ORDINARY[name](draw)] for name in draw.sample(sorted(ORDINARY), draw.randint(1, 8))]
        if draw.random() < 0.5:
            draw.choice(members)[1] = draw.choice([*ODD, '"\\ud800"', '"\\u00e9"', '1, "id": 2', "-Infinity", "null"])
        text = ("{" + ", ".join(f'"{name}": {cell}' for name, cell in members) + "}\n").encode()
        if event := single_object(text, hints):
            event.arrow.validate(full=True)
            assert event.arrow.equals(json_text.read_json(text, hints), check_metadata=True), text
            taken += 1
    assert taken > (50 if declared else 300)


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
    _, (column,), _ = json_flat.flat_objects("".join(f'{{"x":{cell}}}' for cell in cells).encode(), Hints())
    assert column.buffers()[1] == pa.py_buffer(struct.pack(f"{len(cells)}d", *map(float, cells)))
