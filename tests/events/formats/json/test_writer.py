"""Writing JSON a column at a time gives the text that writing it row by row does, and the values that Python's does."""

import csv
import io
import json
import random

import pyarrow as pa
import pytest

import eventsieve as es
from eventsieve.events.formats.hints import FROM_TEXT
from eventsieve.events.formats.json import writer as json_output
from eventsieve.events.formats.output import encode
from eventsieve.events.formats.registry import Format


def written(table, monkeypatch):
    texts = []
    for many in (1, 1 << 60):
        monkeypatch.setattr(json_output, "_MANY", many)
        try:
            texts.append(encode(table, Format.JSON_LINES))
        except es.SieveError as error:
            texts.append(str(error))
    assert texts[0] == texts[1]
    return texts[0]


@pytest.mark.parametrize("seed", range(20))
def test_random_events_come_back(monkeypatch, seed):
    draw = random.Random(seed)
    words = ["", "µ, x", "[]", "null", *(['"', "\\", "\n", "\x7f"] if seed % 2 else [])]

    def maybe(value):
        return None if draw.random() < 0.1 * (seed % 3) else value

    def hit():
        return maybe({'"e"': maybe(draw.gauss(0, 1e9)), "tags": maybe(draw.choices(words, k=draw.randrange(3)))})

    events = [
        {
            "n": maybe(draw.randrange(-(2**63), 2**63)),
            "ok": maybe(draw.random() < 0.5),
            "a,b": maybe(draw.choice(words)),
            "hits": maybe([hit() for _ in range(draw.randrange(3))]),
            "none": None,
        }
        for _ in range(100)
    ]
    table = pa.Table.from_pylist(events)[seed:]
    assert list(map(json.loads, written(table, monkeypatch).splitlines())) == events[seed:]
    assert json.loads(encode(table, Format.JSON)) == events[seed:]
    rows = csv.DictReader(io.StringIO(encode(table, Format.CSV).decode(), newline=""))
    assert [json.loads(row["hits"] or "null") for row in rows] == [event["hits"] for event in events[seed:]]


def test_numbers_from_text_and_times_keep_their_form(monkeypatch):
    numbers = [3.0, -0.0, 0.5, 2.0**53, float("nan"), -float("inf"), None]
    table = pa.table([numbers], pa.schema([pa.field("x", pa.float64(), metadata=FROM_TEXT)]))
    texts = [b"3", b"-0.0", b"0.5", b"9007199254740992.0", b"null", b"null", b"null"]
    assert written(table, monkeypatch).split() == [b'{"x":%s}' % text for text in texts]
    times = {zone: pa.array([1, None], pa.timestamp("ms", zone)) for zone in ("UTC", "+01:00")}
    assert list(map(json.loads, written(pa.table(times), monkeypatch).split())) == [
        {"UTC": "1970-01-01T00:00:00.001Z", "+01:00": "1970-01-01T01:00:00.001+0100"},
        {"UTC": None, "+01:00": None},
    ]


def test_every_arrow_type_is_written_alike(data, monkeypatch):
    files = sorted((data / "arrow-integration").glob("cpp-*/generated_*.stream"))
    assert len(files) > 20
    for file in files:
        table = pa.ipc.open_stream(file).read_all()
        for position in range(table.num_columns):
            written(table.select([position]), monkeypatch)
