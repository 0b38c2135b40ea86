"""The Parquet archive: what goes in comes back as it was sent, to the service and to other readers."""

import datetime
import decimal
import json
import re
import shutil
import subprocess
import sys
import threading

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from running import ROOT, Server, cli, eventually, stream

import eventsieve as es
from eventsieve.events.formats.registry import Format

ALL = {"paths": {"all": {}}}
SIEVE = ["sieve_paths", "sieve_weight", "sieve_path_weights", "sieve_menu", "sieve_seq", "sieve_time"]


def files(server, name):
    return sorted(server.folder.glob(f"archive/{name}/events/*.parquet"))


def same(left, right):
    """Equal types, and values that are equal in pyarrow's eyes or in Python's, NaN and a dictionary's order aside."""
    return left.schema == right.schema and all(
        one.equals(other) or repr(one.to_pylist()) == repr(other.to_pylist())
        for one, other in zip(left.columns, right.columns, strict=True)
    )


def assert_survives(server, name, table):
    """The table has been sent to a trigger that keeps all."""
    before = server.client.read(name)
    server.client.archive(name)
    after = server.client.read(name)
    for found in (before, after):
        assert same(found.drop_columns(SIEVE), table)
    assert after.select(SIEVE) == before.select(SIEVE)
    assert after.schema.equals(before.schema, check_metadata=True)
    assert same(server.client.read(name, after=1, limit=len(table) // 2 + 1), after.slice(1, len(table) // 2 + 1))
    assert server.client.read(name, after=10**9).schema == before.schema
    assert all(pq.read_schema(file).names == after.column_names for file in files(server, name))
    assert sum(pq.read_table(file).num_rows for file in files(server, name)) == len(table)
    assert duckdb.read_parquet(list(map(str, files(server, name)))).count("*").fetchall() == [(len(table),)]


def test_every_arrow_integration_file_is_archived_or_refused_for_a_reason(server, name, data):
    refused, passed = {}, 0
    for number, file in enumerate(sorted((data / "arrow-integration").glob("*/generated_*"))):
        is_stream, trigger = file.suffix == ".stream", f"{name}-{number}"
        table = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(file.read_bytes()).read_all()
        server.client.activate(trigger, ALL)
        form = Format.ARROW_STREAM if is_stream else Format.ARROW_FILE
        answer = server.post(trigger, file.read_bytes(), **{"Content-Type": form.value})
        if not answer.is_success:
            refused[f"{file.parent.name}/{file.stem}"] = answer.status_code, answer.json()["detail"]
            if len(set(table.column_names)) == table.num_columns:
                with pytest.raises(pa.ArrowInvalid):
                    table.validate(full=True)
            continue
        assert answer.json()["kept"] == len(table), file
        if len(table):
            assert_survives(server, trigger, table)
        passed += 1
    reasons = {
        "1.0.0-bigendian/generated_datetime": (400, "whole number of days|not within the acceptable range"),
        "1.0.0-bigendian/generated_decimal": (400, "does not fit in precision"),
        "1.0.0-bigendian/generated_decimal256": (400, "does not fit in precision"),
        "1.0.0-bigendian/generated_duplicate_fieldnames": (422, "more than one column is named"),
        "1.0.0-bigendian/generated_union": (422, "more than one column is named"),
        "cpp-21.0.0/generated_duplicate_fieldnames": (422, "more than one column is named"),
    }
    assert refused.keys() == reasons.keys()
    for case, (status, reason) in reasons.items():
        assert refused[case][0] == status
        assert re.search(reason, refused[case][1])
    assert passed > 100


LEAVES = [
    pa.array([1.5, float("nan"), None, -0.0], "float32"),
    pa.array([2**64 - 1, 2**53 + 1, None, 0], "uint64"),
    pa.array(["a", "", None, "a string too long to lie in its view"], pa.string_view()),
    pa.array([b"\0", b"", None, b"\xff"], "large_binary"),
    pa.array([1, -1, None, 2**32], pa.timestamp("s", "Asia/Tokyo")),
    pa.array([1, -1, None, 2**62], "timestamp[ns]"),
    pa.array([0, 86_400_000, None, -86_400_000], "date64"),
    pa.array([1, 2, None, 3], "duration[s]"),
    pa.array([decimal.Decimal("1E+3"), None, None, decimal.Decimal("2E+2")], pa.decimal128(5, -2)),
    pa.array([decimal.Decimal("1.25"), None, None, decimal.Decimal("-3.00")], pa.decimal64(12, 2)),
    pa.array([(1, 2, 3), None, (0, 0, 0), (4, 5, 6)], pa.month_day_nano_interval()),
    pa.DictionaryArray.from_arrays(pa.array([2, 0, None, 1], "int8"), ["low", None, "high"], ordered=True),
    pa.array([True, False, None, True]),
    pa.array([{}, None, {}, {}], pa.struct([])),
    pa.nulls(4),
]


def random_column(random, rows, depth):
    shape, mask = random.integers(6) if depth else 0, pa.array(random.random(rows) < 0.3)
    if shape == 0:
        leaf = LEAVES[random.integers(len(LEAVES))]
        return pa.concat_arrays([leaf.slice(0, 0), *(leaf.slice(at, 1) for at in random.integers(4, size=rows))])
    if shape == 1:
        children = [random_column(random, rows, depth - 1) for _ in "ab"]
        return pa.StructArray.from_arrays(children, ["a", "b.c"], mask=mask)
    if shape == 2:
        return pa.FixedSizeListArray.from_arrays(random_column(random, 2 * rows, depth - 1), 2, mask=mask)
    offsets = np.append(0, np.cumsum(random.integers(3, size=rows) * ~np.array(mask)))
    values = random_column(random, offsets[-1], depth - 1)
    if shape == 3:
        return pa.MapArray.from_arrays(
            pa.array(offsets, "int32"), pa.array(range(len(values)), "int32"), values, mask=mask
        )
    return (pa.ListArray if shape == 4 else pa.LargeListArray).from_arrays(offsets, values, mask=mask)


@pytest.mark.parametrize("tables", [12, pytest.param(1000, marks=pytest.mark.soak)])
def test_any_nesting_of_types_reads_back_as_sent(server, name, tables):
    for seed in range(tables):
        random = np.random.default_rng(seed)
        table = pa.table({f"c.{j}": random_column(random, 12, j % 4) for j in range(16)})
        server.client.activate(f"{name}-{seed}", ALL)
        server.post(f"{name}-{seed}", stream(table)).raise_for_status()
        assert_survives(server, f"{name}-{seed}", table)


def test_what_parquet_cannot_hold_is_archived_and_the_rest_is_read_in_place(server, name):
    server.client.activate(name, ALL)
    tags = pa.array(["a", "b"]).dictionary_encode()
    columns = {
        "either": pa.UnionArray.from_sparse(pa.array([0, 1], "int8"), [pa.array([1, 2]), pa.array(["a", "b"])]),
        "gap": pa.array([(1, 2, 3), None], pa.month_day_nano_interval()),
        "nested": pa.DictionaryArray.from_arrays([1, 0], pa.ListArray.from_arrays([0, 1, 2], tags)),
        "second": pa.array([1, 2], "timestamp[s]"),
        "far": pa.array([2**62, None], "timestamp[s]"),
        "day": pa.array([0, 86_400_000], "date64"),
        "runs": pa.RunEndEncodedArray.from_arrays([2], [7.5]),
        "twice": pa.StructArray.from_arrays([pa.array([(1, 2, 3)] * 2, pa.month_day_nano_interval())] * 2, ["a", "a"]),
        "never null": pa.array([1, None]),
    }
    schema = pa.schema([pa.field(key, column.type, key != "never null") for key, column in columns.items()])
    table = pa.Table.from_arrays(list(columns.values()), schema=schema)
    server.post(name, stream(table)).raise_for_status()
    assert_survives(server, name, table)
    seen = duckdb.read_parquet(str(*files(server, name))).select("nested, second, day, runs").fetchall()
    assert seen[1] == (["a"], datetime.datetime(1970, 1, 1, 0, 0, 2), datetime.date(1970, 1, 2), 7.5)
    as_text = duckdb.read_parquet(str(*files(server, name))).select("either, gap, twice").fetchall()
    assert as_text == [("1", "[1,2,3]", "(only in the Arrow file)"), ("b", None, "(only in the Arrow file)")]


def test_an_empty_object_leaves_its_column_in_parquet(server, name, tmp_path):
    menu = {"paths": {"high": {"when": "n > 0"}}}
    server.client.activate(name, menu)
    rejected = {"n": 0, "s": {"a": 0, "x": {}, "all": [{}]}}
    for events in ([rejected, {"n": 1, "s": {"a": 5}}], [{"n": 2, "s": {"a": 6, "x": {"k": 1}}}]):
        server.http.post(f"/v1/triggers/{name}/events", json=events).raise_for_status()
        server.client.archive(name)
    paths = list(map(str, files(server, name)))
    assert duckdb.read_parquet(paths, union_by_name=True).select("s.a, s.x.k").fetchall() == [(5, None), (6, 1)]
    by_polars = pl.concat([pl.read_parquet(path) for path in paths], how="diagonal_relaxed")
    assert by_polars["s"].struct["a"].to_list() == [5, 6]
    assert server.client.read(name, limit=1)["s"].to_pylist() == [{"a": 5, "x": None, "all": None}]

    (tmp_path / "menu.json").write_text(json.dumps(menu))
    (tmp_path / "events.json").write_text(json.dumps([rejected, rejected | {"n": 1}]))
    cli("filter", "menu.json", "events.json", "-o", "out.parquet", cwd=tmp_path)
    empty = {"sieve_empty": None}
    assert pl.read_parquet(tmp_path / "out.parquet")["s"].to_list() == [{"a": 0, "x": empty, "all": [empty]}]


def test_polars_output_and_changing_dictionaries_store_only_the_kept_values(server, name):
    server.client.activate(name, {"paths": {"high": {"when": "x > 0"}}})
    for part in range(200):  # More values than an int8 can number.
        tags = pa.DictionaryArray.from_arrays(pa.array([0, 1], "int8"), [f"kept {part}", "rejected"])
        frame = pl.DataFrame(
            {"x": [1, 0], "note": [f"kept {part}" * 3, "rejected" * 3], "all": [["kept"], ["rejected"]]}
        )
        server.post(name, stream(pa.table(frame).append_column("tag", tags))).raise_for_status()
    server.client.archive(name)
    expected = [f"kept {part}" for part in range(200)]
    kept = server.client.read(name)
    assert (kept["note"].type, kept["tag"].type) == (pa.string_view(), tags.type)
    assert kept["note"].to_pylist() == [tag * 3 for tag in expected]
    for reader in (lambda _: kept, pq.read_table, pd.read_parquet, pl.read_parquet):
        assert pa.table(reader(files(server, name)[0].parent))["tag"].to_pylist() == expected
    assert not any(b"rejected" in file.read_bytes() for file in server.folder.glob(f"archive/{name}/*/*"))


@pytest.mark.parametrize("file", ["ztf-alerts.parquet", "cms-nanoaod.parquet"])
def test_nested_real_events_are_archived(server, name, data, file):
    server.client.activate(name, ALL)
    server.post(name, (data / file).read_bytes(), **{"Content-Type": Format.PARQUET.value}).raise_for_status()
    assert_survives(server, name, pq.read_table(data / file))
    assert pq.read_schema(*files(server, name)).names == server.client.read(name).column_names


def test_the_documented_queries_read_old_and_new_events_whole(server, name, tmp_path):
    server.client.activate(name, ALL)
    for events in [{"event": [2**53 + 1], "x": [0.5]}, {"event": [2], "x": [1.5], "note": ["new"]}]:
        server.client.send(name, events)
        server.client.archive(name)
    expected = {"event": [2**53 + 1, 2], "x": [0.5, 1.5], "note": [None, "new"]}
    assert server.client.read(name).select(list(expected)).to_pydict() == expected
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "operating.md").read_text(), re.DOTALL)
    code = code.replace("eventsieve-data/archive/gamma", f"{server.folder}/archive/{name}")
    code += f"for table in by_duckdb, by_polars, by_pandas: print(pa.table(table).select({[*expected]}).to_pydict())"
    printed = subprocess.check_output([sys.executable, "-c", f"import pyarrow as pa\n{code}"], cwd=tmp_path, text=True)
    assert printed.splitlines() == [str(expected)] * 3


def test_cursors_and_paths_give_the_same_events_before_and_after_archiving(server, name):
    server.client.activate(name, {"paths": {"low": {"when": "x < 0.3"}, "rare": {"when": "x > 0.99"}}})
    random = np.random.default_rng(0)
    for request in range(60):  # Two senders who disagree on a type, and a column that comes and goes.
        columns = {"x": pa.array(random.random(50), random.choice(["float32", "float64"]))}
        server.client.send(name, columns | ({"n": np.arange(50)} if request % 7 == 0 else {}))
        if request in (20, 40):
            before = [(page["x"].type, event) for page in server.client.pages(name) for event in page.to_pylist()]
            server.client.archive(name)
            after = [(page["x"].type, event) for page in server.client.pages(name) for event in page.to_pylist()]
            assert [(kind, {"n": None} | event) for kind, event in after] == [(k, {"n": None} | e) for k, e in before]
    assert len(files(server, name)) <= 6
    everything = server.client.read(name).to_pylist()
    assert [event["sieve_seq"] for event in everything] == list(range(1, server.client.rates(name)["kept"] + 1))
    for _ in range(25):
        after, limit, path = (
            int(random.integers(len(everything))),
            int(random.integers(1, 99)),
            random.choice([None, "rare"]),
        )
        expected = [e["sieve_seq"] for e in everything[after:] if not path or path in e["sieve_paths"]][:limit]
        assert server.client.read(name, after, limit, path)["sieve_seq"].to_pylist() == expected


def test_a_large_stream_is_read_across_row_groups_and_files(server, name):
    server.client.activate(name, {"paths": {"all": {}, "rare": {"when": "event % 100000 == 99999"}}})
    count = 600_000
    server.client.send(name, {"event": np.arange(count), "second": pa.array(np.arange(count), "timestamp[s]")})
    server.client.archive(name)
    assert len(files(server, name)) > 1
    assert pq.ParquetFile(files(server, name)[0]).num_row_groups > 1
    for kept, expected in [
        (server.client.read(name, after=77), np.arange(77, count)),
        (server.client.read(name, path="rare"), np.arange(99_999, count, 100_000)),
    ]:
        assert np.array_equal(kept["event"], expected)
        assert np.array_equal(kept["second"].cast("int64"), expected)


def test_events_that_each_bring_a_new_column_share_few_files_of_bounded_width(server, name):
    server.client.activate(name, ALL)
    for number in range(300):
        server.http.post(f"/v1/triggers/{name}/events", json={f"key {number}": number}).raise_for_status()
    server.client.archive(name)
    assert [pq.read_metadata(file).num_columns < 300 for file in files(server, name)] == [True, True]
    found = [event for page in server.client.pages(name) for event in page.drop_columns(SIEVE).to_pylist()]
    assert [{key: value for key, value in event.items() if value is not None} for event in found] == [
        {f"key {number}": number} for number in range(300)
    ]


def test_archived_errors_can_be_replayed(server, name):
    server.client.activate(name, {"paths": {"high": {"when": "x > 1"}}})
    server.client.send(name, {"x": [None, 0.0], "y": [5, 5]})
    server.client.archive(name)
    server.client.activate(name, {"paths": {"high": {"when": "y > 1"}}})
    assert server.client.replay(name)["kept"] == server.client.read(name).num_rows == 1
    assert server.client.read(name, errors=True).num_rows == 0


def noise(first):
    return {"event": np.arange(first, first + 1000), "x": np.random.default_rng(first).random(1000)}


def test_retention_by_size_and_by_age(tmp_path):
    with Server(tmp_path, archive_seconds=0.05, retention_bytes="100kB") as server:
        server.client.activate("t", ALL)
        for first in range(0, 10_000, 1000):
            server.client.send("t", noise(first))
            server.client.archive("t")
        room = 100_000 // files(server, "t")[-1].stat().st_size
        eventually(lambda: 1 < len(files(server, "t")) == room < 10)
        oldest = 10_000 - 1000 * len(files(server, "t"))
        assert server.client.read("t")["event"].to_pylist() == list(range(oldest, 10_000))
        assert server.client.read("t", after=oldest).num_rows == 10_000 - oldest
        for after in (0, oldest - 1):
            with pytest.raises(es.ServiceError, match=f"go on with after={oldest}") as refusal:
                server.client.read("t", after=after)
            assert refusal.value.status == 410
        server.client.send("t", noise(10_000))
    with Server(tmp_path, archive_seconds=0.05, retention_days=1e-6) as server:
        eventually(lambda: not files(server, "t") and not server.client.read("t").num_rows)
        assert "x" in server.client.read("t").column_names
    with Server(tmp_path) as server:
        server.client.send("t", noise(11_000))
        assert server.client.read("t")["sieve_seq"].to_pylist() == list(range(11_001, 12_001))
        assert server.client.rates("t")["kept"] == 12_000


def test_a_crash_in_archiving_or_retention_leaves_each_event_once(tmp_path):
    folder = tmp_path / "data"
    with Server(folder) as server:
        server.client.activate("t", ALL)
        for first in (0, 1000, 2000):
            server.client.archive("t")
            server.client.send("t", noise(first))
        cli("backup", tmp_path / "crashed", "--data", folder)
        server.client.archive("t")
        server.client.send("t", noise(3000))
        server.client.archive("t")
        removed, _, unrecorded, unknown = files(server, "t")
    # The state after a file is removed but still recorded, and after one is written but not recorded.
    events = tmp_path / "crashed" / "archive" / "t" / "events"
    (events / removed.name).unlink()
    shutil.copy(unrecorded, events)
    shutil.copy(unknown, events)
    assert "does not know" in cli("serve", "--port", 0, "--data", tmp_path / "crashed", status=1).stderr
    (events / unknown.name).rename(events / f".{unknown.name}.0.part")
    with Server(tmp_path / "crashed") as server:
        server.client.send("t", noise(3000))
        server.client.archive("t")
        with pytest.raises(es.ServiceError, match=f"{removed.name} is missing; put it back, or go on with after=1000"):
            server.client.read("t")
        assert server.client.read("t", after=1000)["event"].to_pylist() == list(range(1000, 4000))
        assert pd.read_parquet(events)["event"].tolist() == list(range(1000, 4000))
        assert len(list(events.iterdir())) == 2


def test_a_backup_taken_under_load_is_a_whole_service(tmp_path):
    model = es.train({"x": [0, 0.4, 0.6, 1], "y": [0, 0, 1, 1]}, label="y", cv=0)
    menu, stop = {"models": {"m": "m"}, "paths": {"all": {"when": "m.score >= 0"}}}, threading.Event()

    def load():
        for first in range(1000, 10**6, 1000):
            server.client.send("t", noise(first) | {"tag": pa.array(["a"] * 1000).dictionary_encode()})
            if stop.wait(0.02):
                break

    with Server(tmp_path / "data", archive_seconds=0.2) as server:
        server.client.upload("m", model)
        server.client.activate("t", menu)
        first_answer = server.client.send("t", noise(0), key="first")
        (sender := threading.Thread(target=load)).start()
        try:
            eventually(lambda: len(files(server, "t")) > 1)
            least = server.client.rates("t")["kept"]
            cli("backup", tmp_path / "copy", "--data", server.folder)
        finally:
            stop.set()
            sender.join()
        assert "exists already" in cli("backup", tmp_path / "copy", "--data", server.folder, status=1).stderr
    shutil.rmtree(tmp_path / "data")
    with Server(tmp_path / "copy") as server:
        assert server.client.send("t", noise(0), key="first") == first_answer
        kept = server.client.read("t")
        assert kept["event"].to_pylist() == list(range(server.client.rates("t")["seen"]))
        assert len(kept) >= least
        assert kept["tag"].null_count == 1000
        assert server.client.score("m", noise(0)) == model.score(noise(0))


@pytest.mark.parametrize("killed_first", [False, True])
def test_after_a_clean_stop_no_file_holds_what_retention_has_removed(tmp_path, killed_first):
    secret = b"4111-1111-1111-1111"
    headers = {"Accept": "application/x-ndjson", "Idempotency-Key": "large"}
    large = stream(pa.table({"card": [secret.decode()] * 5000}))

    def holders():
        return [file.name for file in tmp_path.rglob("*") if file.is_file() and secret in file.read_bytes()]

    with Server(tmp_path) as server:  # No retention is set yet.
        server.client.activate("t", ALL)
        server.post("t", large, **headers).raise_for_status()
        server.client.send("t", {"card": [secret.decode()]})
        server.client.archive("t")
    assert "eventsieve.db" in holders()
    with Server(tmp_path, archive_seconds=0.05, retention_bytes=1) as server:
        eventually(lambda: server.post("t", large, **headers).status_code == 410)
        assert server.client.rates("t")["seen"] == 5001
        if killed_first:
            server.process.kill()
    if killed_first:
        with Server(tmp_path):
            pass
    assert holders() == []
