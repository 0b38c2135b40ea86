"""Arrow decoding and row copying against pyarrow's own reader."""

import random
import struct

import awkward as ak
import mutants
import naive
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from running import claiming_a_trillion_nulls, stream

import eventsieve as es
from eventsieve.events.arrow.batch import Batch
from eventsieve.events.errors import TooLarge, Unreadable
from eventsieve.events.formats.hints import Hints
from eventsieve.events.formats.output import encode
from eventsieve.events.formats.registry import Format, decode
from eventsieve.events.limits import Allowance

FLAT = ["bool", "int8", "uint16", "int32", "uint64", "float16", "float32", "float64", "date32", "timestamp[ns]"]


def read(body, form=Format.ARROW_STREAM, max_bytes=1 << 30):
    batches = list(decode(np.frombuffer(body, np.uint8).copy(), form, Hints(), Allowance(max_bytes, 10**7)))
    return pa.Table.from_batches([batch.arrow for batch in batches])


def random_table(random, rows):
    columns = {}
    for j, kind in enumerate(random.choice(FLAT, random.integers(1, 7))):
        mask = random.random(rows) < random.choice([0, 0, 0.3, 1])
        columns[f"c{j}"] = pa.array(
            random.integers(0, 2 if kind == "bool" else 100, rows, "int32" if kind == "date32" else "int64"), mask=mask
        ).cast(kind)
    return pa.table(columns)


def test_streams_decode_and_rows_copy_as_with_pyarrow():
    random = np.random.default_rng(0)
    for _ in range(200):
        table = random_table(random, random.choice([1, 7, 64, 700, 3000]))
        table = table.slice(random.integers(len(table)))
        options = {
            "compression": random.choice([None, None, "lz4", "zstd"]),
            "use_legacy_format": random.random() < 0.2,
        }
        body = stream(table, random.choice([3, 100, 600, 5000]), **options)
        assert read(body) == table
        assert read(encode(table, Format.ARROW_FILE), Format.ARROW_FILE) == table
        rows = np.union1d(np.flatnonzero(random.random(len(table)) < 0.3), [0])
        taken = Batch.of(table.to_batches()[0]).take(rows).arrow
        taken.validate(full=True)
        assert pa.Table.from_batches([taken]) == table.take(rows)


def mutate_and_compare(rounds, seed):
    draw, numbers = random.Random(seed), np.random.default_rng(seed)
    bodies = [stream(random_table(numbers, 40), rows) for rows in (40, 40, 40, 9, 9)]
    trigger, agreed = es.Trigger({"paths": {"all": {}}}), 0
    for _ in range(rounds):
        body = bytearray(draw.choice(bodies))
        for _ in range(draw.randint(1, 3)):
            body[draw.randrange(len(body))] = draw.choice([0, 1, 8, 127, 128, 255, draw.randrange(256)])
        try:
            found = read(body, max_bytes=1 << 24)
            found.validate(full=True)
            assert trigger.run(found).kept.num_rows == found.num_rows
        except es.SieveError:
            continue
        try:
            expected = pa.ipc.open_stream(bytes(body)).read_all()
        except (pa.ArrowException, OSError):
            continue
        assert stream(found.combine_chunks()) == stream(expected.combine_chunks()) or naive.same(found, expected)
        agreed += 1
    assert agreed > rounds / 10


def test_a_damaged_stream_is_refused_or_read_as_pyarrow_reads_it():
    mutate_and_compare(3000, seed=0)


@pytest.mark.soak
def test_many_damaged_streams():
    mutate_and_compare(300_000, seed=1)


@pytest.mark.parametrize("table", [pa.table({"x": np.arange(50.0)}), pa.table({"s": ["event"] * 50})])
def test_a_stream_cut_inside_a_message_is_refused(table):
    body = stream(table)
    whole = {len(table.schema.serialize()), len(body) - 8}
    for size in set(range(len(body))) - whole:
        with pytest.raises(Unreadable):
            read(body[:size])
    assert read(body[:-8]) == table
    for extra in (b"junk", body):
        with pytest.raises(Unreadable, match="follows the end"):
            read(body + extra)


def test_a_bad_string_offset_and_repeated_names_are_refused():
    body = stream(pa.table({"s": ["ab", "cd", "ef"]}))
    with pytest.raises(Unreadable, match="ffset"):
        read(body.replace(struct.pack("<4i", 0, 2, 4, 6), struct.pack("<4i", 0, 2**30, 4, 6)))
    with pytest.raises(es.SieveError, match='more than one column is named "x"'):
        read(stream(pa.table([[1], [2]], ["x", "x"])))


def test_declared_sizes_are_checked_before_anything_is_allocated():
    zeros, sink = pa.table({"x": np.zeros(2_000_000)}), pa.BufferOutputStream()
    with pa.ipc.new_file(sink, zeros.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(zeros)
    for body, form in [
        (stream(zeros, compression="zstd"), Format.ARROW_STREAM),
        (sink.getvalue(), Format.ARROW_FILE),
        (encode(zeros, Format.PARQUET), Format.PARQUET),
    ]:
        assert read(body, form) == zeros
        with pytest.raises(TooLarge, match="decodes to more than"):
            read(body, form, max_bytes=1 << 20)
    for nested in (False, True):
        with pytest.raises(TooLarge):
            read(claiming_a_trillion_nulls(nested))


def test_a_kept_event_carries_no_value_of_a_rejected_one():
    words = ["the kept value, past twelve bytes", "a rejected secret, past twelve bytes"]
    frame = pl.DataFrame(
        {"x": [1, 0], "s": words, "c": pl.Series(words, dtype=pl.Categorical), "l": [words[:1], words[1:]]}
    )
    table = pa.table(frame).append_column("v", pa.array([words[:1], words[1:]], pa.list_view(pa.string())))
    kept = es.Trigger({"paths": {"p": {"when": "x > 0"}}}).run(table).kept.select(table.column_names)
    assert kept.schema == table.schema
    assert kept.to_pylist() == table.to_pylist()[:1]
    assert b"secret" not in stream(kept)


def test_every_arrow_type_passes_through(data):
    files, refused = sorted((data / "arrow-integration").glob("*/*")), set()
    for file in files:
        form = Format.ARROW_STREAM if file.suffix == ".stream" else Format.ARROW_FILE
        try:
            table = read(file.read_bytes(), form)
        except es.SieveError:
            refused.add(f"{file.parent.name}/{file.stem.removeprefix('generated_')}")
            continue
        expected = (pa.ipc.open_stream if form is Format.ARROW_STREAM else pa.ipc.open_file)(file).read_all()
        assert table.schema == expected.schema, file
        numbered = table.append_column("row", pa.array(range(len(table)), "int64"))
        kept = es.Trigger({"paths": {"odd": {"when": "row % 2 == 1"}}}).run(numbered).kept
        kept.validate(full=True)
        assert kept.select(table.column_names).schema == expected.schema, file
        assert kept.num_rows == len(expected) // 2
        for place in range(kept.num_rows):
            one, other = kept.select(table.column_names).slice(place, 1), expected.slice(2 * place + 1, 1)
            assert one.equals(other) or naive.same(one, other), file
    assert len(files) > 100
    invalid = {
        f"1.0.0-bigendian/{name}" for name in ("datetime", "decimal", "decimal256", "union")
    }  # The last repeats names.
    assert {name for name in refused if "duplicate_fieldnames" not in name} == invalid


def test_big_endian_data_scores_as_it_does_once_swapped(data):
    file = data / "arrow-integration" / "1.0.0-bigendian" / "generated_primitive.stream"
    features = ["float64_nonnullable", "float32_nonnullable", "int16_nonnullable", "uint64_nonnullable"]
    swapped = pa.ipc.open_stream(file).read_all()
    model = es.train(swapped, label="bool_nonnullable", features=features, kind="logistic", cv=0)
    expected = model.score(pa.table(swapped.select(features).to_pydict()))
    assert len(set(expected["score"].to_pylist())) == len(swapped)
    assert model.score(read(file.read_bytes())) == model.score(file) == expected


@pytest.mark.parametrize(
    "lists",
    [
        pa.array([[9, 9], [1, 2], None, [3, 4], [5, 0]], pa.list_(pa.float64(), 2))[1:],
        ak.to_arrow_table(ak.Array({"v": [[1, 2], None, [3, 4], [5, 0]]}))["v"],
        ak.to_arrow_table(ak.Array({"v": ak.to_regular(ak.Array([[1, 2], None, [3, 4], [5, 0]]))}))["v"],
    ],
)
def test_a_null_list_moves_no_value_to_another_event(lists):
    model = es.train({"v": [[0, 0], [0, 1], [0, 3], [0, 4]], "y": [0, 0, 1, 1]}, label="y", features=["v[1]"], cv=0)
    table, plain = pa.table({"row": range(4), "v": lists}), pa.table({"v": lists.to_pylist()})
    for events in (table, read(stream(table))):
        assert model.score(events) == model.score(plain)
        kept = es.Trigger({"paths": {"p": {"when": "v[0] > 2 and sum(v) > 6"}}}).run(events).kept
        assert kept.select(["row", "v"]).to_pylist() == [{"row": 2, "v": [3, 4]}]


@pytest.mark.parametrize("form", Format)
@pytest.mark.parametrize(("first", "kind"), [(2**53 - 199, "int64"), (2**64 - 201, "uint64")])
def test_large_ids_are_exact_in_every_format(form, first, kind):
    table = pa.table({"key": pa.array(range(first, first + 201), kind)})
    paths = {"last": {"when": f"key == {first + 200}"}, "some": {"prescale": 4}}
    trigger = es.Trigger({"id": "key", "paths": paths})
    memory = np.frombuffer(encode(table, form), np.uint8).copy()
    (batch,) = decode(memory, form, trigger.program.text_hints, Allowance(1 << 20, 999))
    assert batch.arrow.to_pydict() == table.to_pydict()
    result = trigger.run(batch.arrow)
    assert result.kept["key"] == trigger.run(table).kept["key"]
    assert (result.counts["paths"]["last"]["kept"], result.kept["key"][-1].as_py()) == (1, first + 200)
    assert 30 < result.counts["paths"]["some"]["kept"] < 70


@pytest.mark.parametrize("form", Format)
def test_no_rows_give_zero_counts_in_every_format(form):
    trigger = es.Trigger({"paths": {"p": {"when": "x > 1"}}})
    body = encode(pa.table({"x": pa.array([], "float64")}), form) or b"\n"
    batches = decode(np.frombuffer(body, np.uint8).copy(), form, trigger.program.text_hints, Allowance(1 << 20, 9))
    counts = trigger.run([batch.arrow for batch in batches]).counts
    assert (counts["seen"], counts["kept"], counts["reduction"]) == (0, 0, None)


def test_the_view_under_a_null_is_never_followed():
    views = pa.py_buffer(struct.pack("<i12s4i", 2, b"mu", -(1 << 24), 0, 7, 1 << 30))
    column = pa.Array.from_buffers(pa.string_view(), 2, [pa.py_buffer(b"\1"), views])
    result = es.Trigger({"paths": {"p": {"when": 's == "mu"'}}}).run(read(stream(pa.table({"s": column}))))
    assert (result.kept["s"].to_pylist(), result.errors["s"].to_pylist()) == (["mu"], [None])


@pytest.mark.parametrize("name", mutants.COLUMNS)
def test_every_type_gives_the_decisions_of_its_plain_values(name):
    column, when = mutants.COLUMNS[name]
    trigger = es.Trigger({"paths": {"p": {"when": when.format("x")}}})
    kept = trigger.run(pa.table({"row": range(6), "x": column})).kept
    assert kept["x"].to_pylist() == [column[row].as_py() for row in kept["row"].to_pylist()] != []
    if "view" in str(column.type) and when != "true":
        plain = pa.array(column.to_pylist(), pa.map_(pa.string(), pa.string()) if name == "names" else None)
        assert kept["row"] == trigger.run(pa.table({"row": range(6), "x": plain})).kept["row"]
