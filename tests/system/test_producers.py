"""However a library writes or lays out some events, the service gives each its own score and keeps the right ones."""

import hashlib
import io
import shutil
import subprocess

import awkward as ak
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from running import ARROW, ROOT, stream
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import eventsieve as es

WRITERS = ROOT / "tests/support/writers"
COUNT = 730
_random = np.random.default_rng(0)
_points = np.column_stack([_random.normal(size=(2 * COUNT, 2)).astype("f4"), _random.integers(9, size=2 * COUNT)])
_labels = (_points[:COUNT].sum(1) + _random.normal(size=COUNT) > 4).astype(int)
_null = np.arange(COUNT) % 37 == 5
MODEL = es.train(dict(zip("abny", [*_points[:COUNT].T.copy(), _labels], strict=True)), label="y", kind="knn", k=9, cv=0)
EVENTS = pa.table(
    {
        "id": 2**53 + np.arange(COUNT),
        "a": pa.array(_points[COUNT:, 0], mask=_null),
        "b": _points[COUNT:, 1].astype("f4"),
        "n": _points[COUNT:, 2].astype("i4"),
        "kind": _random.choice(["muon", "electron", "a-jet-with-a-long-name"], COUNT),
    }
)
_twin = make_pipeline(StandardScaler(), KNeighborsClassifier(9)).fit(_points[:COUNT], _labels)
SCORES = _twin.predict_proba(_points[COUNT:])[:, 1]
KEPT = EVENTS.filter(~_null & (SCORES > 0.5) & (np.array(EVENTS["kind"]) != "muon"))


@pytest.fixture(scope="module")
def check(server):
    server.http.put("/v1/models/producers", content=MODEL.to_bytes()).raise_for_status()
    menu = {"models": {"m": "producers"}, "paths": {"p": {"when": 'kind != "muon" and m.score > 0.5'}}}
    server.http.put("/v1/triggers/producers", json=menu).raise_for_status()

    def post(url, body):
        stated = ARROW if body.startswith(b"\xff") else {}
        answer = server.http.post(url, content=body, headers=stated | {"Accept": ARROW["Content-Type"]})
        assert answer.status_code == 200, answer.text
        return pa.ipc.open_stream(answer.content).read_all()

    def check(body):
        scores = post("/v1/models/producers/score", body)["score"].to_numpy()
        assert scores[~_null] == pytest.approx(SCORES[~_null], abs=1e-12)
        kept = post("/v1/triggers/producers/events", body).select(EVENTS.column_names).to_pylist()
        assert [event for event in kept if event["a"] is not None] == KEPT.to_pylist()

    assert 50 < len(KEPT) < COUNT / 2
    return check


def written(write, **options):
    write(sink := io.BytesIO(), **options)
    return sink.getvalue()


def duckdb_parquet(folder):
    duckdb.from_arrow(EVENTS).write_parquet(str(folder / "e.parquet"))
    return (folder / "e.parquet").read_bytes()


def changed(change):
    return pa.table({name: change(EVENTS[name].combine_chunks()) for name in EVENTS.column_names})


def in_slices(folder):
    padded = pa.concat_tables([EVENTS[:3], EVENTS]).combine_chunks()
    return stream(padded[3:], 61)


def new_dictionaries(folder):
    parts = [EVENTS[start : start + 7] for start in range(0, COUNT, 7)]
    return stream(pa.concat_tables(part.set_column(4, "kind", part["kind"].dictionary_encode()) for part in parts))


PANDAS = pd.DataFrame(EVENTS.to_pydict()).astype({"b": "float32", "n": "Int32", "kind": "category"})
POLARS = pl.DataFrame(EVENTS.to_pydict(), schema_overrides={"b": pl.Float32})
AWKWARD = ak.Array(EVENTS.to_pylist())
BODIES = {
    "pandas stream": lambda _: stream(pa.table(PANDAS)),
    "pandas Feather": lambda _: written(PANDAS.to_feather),
    "pandas Parquet": lambda _: PANDAS.set_index("id").to_parquet(index=True),
    "Polars stream": lambda _: written(POLARS.write_ipc_stream),
    "Polars categories": lambda _: written(POLARS.cast({"kind": pl.Categorical}).write_ipc_stream, compression="zstd"),
    "Polars file": lambda _: written(POLARS.write_ipc, compression="lz4"),
    "Polars Parquet": lambda _: written(POLARS.write_parquet),
    "Polars JSON": lambda _: POLARS.cast({"b": pl.Float64}).write_json().encode(),
    "Polars CSV": lambda _: POLARS.cast({"b": pl.Float64}).write_csv(separator=";", decimal_comma=True).encode(),
    "DuckDB stream": lambda _: stream(pa.table(duckdb.from_arrow(EVENTS).select("id, a, b, n::HUGEINT AS n, kind"))),
    "DuckDB Parquet": duckdb_parquet,
    "Awkward stream": lambda _: stream(ak.to_arrow_table(AWKWARD)),
    "Awkward plain stream": lambda _: stream(ak.to_arrow_table(AWKWARD, extensionarray=False)),
    "slices": in_slices,
    "a batch for each event": lambda _: stream(EVENTS, 1),
    "runs": lambda _: stream(changed(pc.run_end_encode), 100),
    "dictionaries": lambda _: stream(changed(pc.dictionary_encode), 100),
    "a dictionary for each batch": new_dictionaries,
}


@pytest.mark.parametrize("producer", BODIES)
def test_python_libraries(check, tmp_path, producer):
    check(BODIES[producer](tmp_path))


@pytest.fixture(scope="module")
def workshop(pytestconfig):
    """A copy of the writers, beside which their libraries are downloaded once."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(WRITERS.iterdir()))).hexdigest()[:12]
    return shutil.copytree(WRITERS, pytestconfig.rootpath / ".cache" / "writers" / digest, dirs_exist_ok=True)


def run(folder, *command, **options):
    done = subprocess.run(command, cwd=folder, capture_output=True, timeout=600, **options)
    assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")
    return done.stdout


def arrow_js(folder, program):
    if not (folder / "node_modules" / ".package-lock.json").exists():
        run(folder, program("npm"), "install", "--no-package-lock", "--ignore-scripts", "--no-audit", "--cache=../npm")
    return [program("node"), "write.js"]


def arrow_java(folder, program):
    if not (folder / "classpath").exists():
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath"
        run(
            folder,
            program("mvn"),
            "-q",
            "-B",
            f"-Dmaven.repo.local={folder.parent}/maven",
            "-Dmdep.outputFile=classpath",
            goal,
        )
    classpath = (folder / "classpath").read_text()
    return [program("java"), "--add-opens=java.base/java.nio=ALL-UNNAMED", "-cp", classpath, "Write.java"]


@pytest.mark.parametrize("form", ["stream", "file"])
@pytest.mark.parametrize("writer", [arrow_js, arrow_java])
def test_other_languages(check, workshop, program, writer, form):
    lines = "".join(" ".join(map(str, event.values())) + "\n" for event in EVENTS.to_pylist())
    body = run(workshop, *writer(workshop, program), form, input=lines.encode())
    assert body.startswith(b"ARROW1" if form == "file" else b"\xff")
    check(body)


def misaligned(array):
    buffers = [buffer and pa.py_buffer(b"." + buffer.to_pybytes())[1:] for buffer in array.buffers()]
    return pa.Array.from_buffers(array.type, len(array), buffers)


@pytest.mark.parametrize(
    "table",
    [
        pa.concat_tables([EVENTS[:3], EVENTS]).combine_chunks()[3:],
        pa.Table.from_batches(EVENTS.to_batches(3)),
        changed(misaligned),
        changed(lambda column: pc.run_end_encode(pa.concat_arrays([column[:3], column]))[3:]),
        ak.to_arrow_table(AWKWARD),
        PANDAS,
        POLARS,
    ],
)
def test_scores_stay_with_their_rows_in_memory(table):
    assert MODEL.score(table)["score"].to_numpy()[~_null] == pytest.approx(SCORES[~_null], abs=1e-12)
    menu = {"models": {"m": "m"}, "paths": {"p": {"when": 'a < 9 and kind != "muon" and m.score > 0.5'}}}
    assert es.Trigger(menu, {"m": MODEL}).run(table).kept.select(EVENTS.column_names).to_pylist() == KEPT.to_pylist()
