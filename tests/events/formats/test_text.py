"""CSV and JSON: no value changes on the way in or out."""

import csv
import io
import json

import numpy as np
import pyarrow as pa
import pytest

import eventsieve as es
from eventsieve.events.formats.csv import cell_types
from eventsieve.events.formats.csv import reader as csv_text
from eventsieve.events.formats.hints import Hints
from eventsieve.events.formats.json import format as json_format
from eventsieve.events.formats.output import encode
from eventsieve.events.formats.registry import Format, decode
from eventsieve.events.limits import Allowance


def read_text(text, form, hints):
    (batch,) = decode(np.frombuffer(text, np.uint8), form, hints, Allowance(1 << 30, 10**7))
    return batch.arrow


def column(text, form, **hints):
    return read_text(text.encode(), form, Hints(**hints)).column(0)


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["1", "2"], "double", [1, 2]),
        (["1", " 1.6", "NA", '""'], "double", [1, 1.6, None, None]),
        (["007", "8"], "string", ["007", "8"]),
        (["+4412", "0x1f"], "string", ["+4412", "0x1f"]),
        (["yes", "no"], "string", ["yes", "no"]),
        (["true", "False"], "bool", [True, False]),
        (["NA"], "string", ["NA"]),
        (["2024-01-02"], "string", ["2024-01-02"]),
        (["9007199254740993", "-1"], "int64", [2**53 + 1, -1]),
        (["18446744073709551615"], "uint64", [2**64 - 1]),
        (["9007199254740993", "0.5"], "string", ["9007199254740993", "0.5"]),
        (['"two\nlines"'], "string", ["two\nlines"]),
    ],
)
def test_csv_cells_keep_their_values(cells, kind, values):
    found = column("\n".join(["x", *cells]), Format.CSV)
    assert (str(found.type), found.to_pylist()) == (kind, values)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([1, 2], "double"),
        ([1, 1.5, None, 1e300], "double"),
        ([2**53 + 1, -1], "int64"),
        ([2**64 - 1, 0], "uint64"),
        (["2024-01-02", "2024-01-02T03:04:05"], "string"),
        ([{"when": "2024-01-02", "big": [2**64 - 1]}], "struct<when: string, big: list<item: uint64>>"),
    ],
)
@pytest.mark.parametrize("as_array", [True, False])
def test_json_values_come_back_as_sent(values, kind, as_array):
    events = [{"x": value} for value in values]
    batch = read_text(
        (json.dumps(events, indent=1) if as_array else "\n".join(map(json.dumps, events))).encode(),
        Format.JSON,
        Hints(),
    )
    assert str(batch.column(0).type) == kind
    assert json.dumps(json.loads(encode(pa.table(batch), Format.JSON))) == json.dumps(events)


def test_hints_decide_ids_numbers_and_absent_keys():
    assert column("event_id\n7", Format.CSV).type == column('{"event_id": 7}', Format.JSON).type == pa.int64()
    assert column("x\n1.10", Format.CSV, ids={"x"}).to_pylist() == ["1.10"]
    assert column("x\n7.0", Format.CSV, ids={"x"}).to_pylist() == [7]
    assert column("x\n007", Format.CSV, numbers={"x"}).to_pylist() == [7]
    assert column("x\n7", Format.CSV, declared={"x": pa.int8()}).type == pa.int8()
    assert column('{"x": 7}', Format.JSON, declared={"x": pa.int8()}).type == pa.int8()
    assert column("{}", Format.JSON, needed=frozenset("x")).to_pylist() == [None]


@pytest.mark.parametrize(
    ("text", "form", "cause"),
    [
        ("x\n1\n2\nmany\n4", Format.CSV, "column \"x\" holds 'many', which is not a number"),
        ("x,y\n1", Format.CSV, "2 columns, but the row '1' has 1"),
        ('{"y": 9007199254740993}{"y": 0.5}', Format.JSON, 'no number type holds 9007199254740993 .* "y"'),
        ('{"y": 1}{"y": "a"}', Format.JSON, "changed from number to string"),
        ("[1, 2]", Format.JSON, "must be an object"),
        ('[{"x": 1}], "y": [2]', Format.JSON, "follows the array"),
        ('[{"x": 1}, {"x": 2}', Format.JSON, "cut off"),
        ('[{"x": 1}, null]', Format.JSON, "must be an object"),
        ('{"y": "NaN", "x": -Infinity}', Format.JSON, "no Infinity; write null"),
        ('{"x": 1', Format.JSON, "cannot read the JSON"),
        ('{"y":' + "[" * 100_000, Format.JSON, "nested more than"),
    ],
)
def test_bad_text_is_refused_with_the_cause(text, form, cause):
    with pytest.raises(es.SieveError, match=cause):
        column(text, form, numbers=frozenset("x"))


@pytest.mark.parametrize(
    ("menu", "cells"),
    [
        ({"paths": {"p": {"when": "x and n >= 0"}}}, ["true", "", "NA", "false"]),
        ({"paths": {"p": {"when": "not x"}}}, ["true", "", "false"]),
        ({"paths": {"p": {"when": "is_missing(x)"}}}, ["1", "NA", ""]),
        ({"paths": {"p": {"when": "is_missing(x)"}}}, ["mu", ""]),
        ({"paths": {"p": {"when": 'fill(x, "mu") == "mu"'}}}, ["mu", "", "12"]),
        ({"paths": {"p": {"when": "x > n"}}}, ["5", "NA", "0"]),
        ({"paths": {"p": {"when": 'time(x) > "2026-01-01T00:00Z"'}}}, ["2026-01-01T00:00:00.000000001Z", "soon"]),
        ({"id": "x", "paths": {"p": {"prescale": 2}}}, ["", "A7", *map(str, range(20))]),
        ({"id": "x", "paths": {"p": {"prescale": 2}}}, ["", *(f"{n}.0" for n in range(20))]),
    ],
)
def test_a_csv_event_is_judged_alone_as_among_others(menu, cells):
    trigger = es.Trigger(menu)

    def judged(rows):
        text = "n,x\n" + "".join(f"{n},{cells[n]}\n" for n in rows)
        result = trigger.run(read_text(text.encode(), Format.CSV, trigger.program.text_hints))
        return [(event["n"], fate) for fate in ("kept", "errors") for event in getattr(result, fate).to_pylist()]

    together = sorted(judged(range(len(cells))))
    assert together == [verdict for n in range(len(cells)) for verdict in judged([n])]
    assert "kept" in dict(together).values()


def test_files_fit_one_table_though_a_column_is_text_in_only_one(tmp_path):
    for name, cell in enumerate(["12", "A7", "true", "", "0.25"]):
        (tmp_path / f"{name}.csv").write_text(f"n,x\n{name},{cell}\n")
    kept = es.Trigger({"paths": {"all": {}}}).run(sorted(tmp_path.iterdir())).kept
    assert kept["x"].to_pylist() == ["12", "A7", "true", None, "0.25"]


def test_training_takes_no_feature_from_dates_or_from_ids_with_a_point(tmp_path):
    events = [{"event": n + 0.0, "day": f"2026-01-0{n % 3 + 1}", "x": n % 5, "y": n % 2} for n in range(20)]
    (tmp_path / "e.json").write_text(json.dumps(events))
    (tmp_path / "e.csv").write_bytes(encode(pa.Table.from_pylist(events), Format.CSV))
    for file in tmp_path.iterdir():
        left_out = es.train(file, label="y", cv=0).card["left_out"]
        assert left_out == {"event": "named like an id", "day": "holds times", "y": "the label"}


def test_a_category_written_with_a_point_is_the_whole_number(tmp_path):
    (tmp_path / "e.csv").write_text("code,y\n" + "1.0,0\n2.0,1\n" * 5)
    model = es.train(tmp_path / "e.csv", label="y", categorical="code", cv=0)
    assert model.score({"code": [1, 2]})["label"].to_pylist() == [0, 1]


@pytest.mark.parametrize("block", [1 << 24, 1 << 13])
@pytest.mark.parametrize("held", [1 << 28, 1 << 12])
def test_a_file_takes_its_types_from_every_row(tmp_path, monkeypatch, block, held):
    monkeypatch.setattr(cell_types, "_HELD_BYTES", held)
    monkeypatch.setattr(json_format, "_WHOLE", 4 * block)
    monkeypatch.setattr(csv_text, "WHOLE", block)
    rows = [(n, n, n) for n in range(30_000)] + [(1.6, "007", 2**53 + 1)]
    (tmp_path / "e.csv").write_text("a,b,c\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows))
    (tmp_path / "e.jsonl").write_text("".join(json.dumps({"a": a}) + "\n" for a, _, _ in rows))
    trigger = es.Trigger({"paths": {"all": {}}})
    assert trigger.run(tmp_path / "e.csv").kept.select("abc").to_pylist() == [
        {"a": a, "b": str(b), "c": c} for a, b, c in rows
    ]
    assert trigger.run(tmp_path / "e.jsonl").kept["a"].to_pylist() == [a for a, _, _ in rows]


def test_a_json_array_may_be_long_or_empty():
    events = [{"x": n, "tags": ["a,", "]"]} for n in range(60_000)]
    assert read_text(json.dumps(events).encode(), Format.JSON, Hints()).to_pylist() == events
    assert read_text(b" [ ] ", Format.JSON, Hints()).num_rows == 0
    with pytest.raises(es.SieveError, match="more than a megabyte of JSON"):
        column(json.dumps({"x": "x" * 2_000_000}), Format.JSON)


def test_text_output_holds_every_kind_of_value():
    table = pa.table(
        {
            "=name": ["=SUM(A1)", "-5"],
            "nan": [float("nan"), 0.1],
            "bytes": [b"\xff", None],
            "time": pa.array([1, None], pa.timestamp("ns")),
            "list": [["a"], []],
        }
    )
    first = {"=name": "=SUM(A1)", "nan": None, "bytes": "/w==", "time": "1970-01-01T00:00:00.000000001", "list": ["a"]}
    assert json.loads(encode(table, Format.JSON_LINES).splitlines()[0]) == first
    header, *rows = csv.reader(io.StringIO(encode(table, Format.CSV).decode()))
    assert [header[0], rows[0][0], rows[1][0], rows[0][4]] == ["'=name", "'=SUM(A1)", "-5", '["a"]']


@pytest.mark.parametrize("form", [Format.CSV, Format.TSV])
def test_no_cell_of_csv_output_is_a_formula(form):
    texts = [before + start + "SUM(1)" for before in ("", " ", "\t", "\n", "a;", 'a;"', "a\n") for start in "=+-@"]
    texts += ["-2+3", "a;=1;=2", "\uff1d1"]
    plain = pa.array(texts)
    table = pa.table(
        {
            "@plain": plain,
            "a;=view": plain.cast(pa.string_view()),
            "dictionary": plain.dictionary_encode(),
            "runs": pa.RunEndEncodedArray.from_arrays(range(1, len(texts) + 1), plain),
            "extension": pa.json_().wrap_array(plain),
            "union": pa.UnionArray.from_sparse(pa.array([0] * len(texts), "int8"), [plain]),
            "list": [[text] for text in texts],
            "bytes": [b"\xf8ab"] * len(texts),
        }
    )
    output = encode(table, form).decode()
    for delimiter in ("," if form is Format.CSV else "\t", ";"):
        cells = [cell for row in csv.reader(io.StringIO(output, newline=""), delimiter=delimiter) for cell in row]
        assert not [cell for cell in cells if cell.strip().startswith(tuple("=+-@\uff1d"))]
    harmless = ["-5", "+4412", "a-b", "x=1", "1;-2;3", "me@example.org"]
    assert encode(pa.table({"x": harmless}), form).decode().replace('"', "").split() == ["x", *harmless]
