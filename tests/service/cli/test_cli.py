import json
import os
import re
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from running import COMMAND, cli
from typer.testing import CliRunner

import eventsieve as es
from eventsieve.service.cli.main import app


@pytest.mark.parametrize(("file", "label", "positive"), [("magic.csv", "class", "g"), ("htru2.csv", "Class", "1")])
def test_python_the_command_line_and_http_keep_the_same_events(data, server, name, tmp_path, file, label, positive):
    file, remote, models = data / file, ["--url", server.url], {}
    for kind in ("logistic", "knn"):
        options = {"kind": kind, "label": label, "positive": positive, "cv": 0}
        models[name + kind] = es.train(file, **options)
        cli(
            "train",
            file,
            *(f"--{key}={value}" for key, value in options.items()),
            "-o",
            tmp_path / f"{name}{kind}.sieve",
        )
        server.http.post(f"/v1/models/{name}{kind}", params=options, content=file.read_bytes()).raise_for_status()
    menu = tmp_path / "menu.yaml"
    menu.write_text(
        f"models: {{fast: {name}logistic, precise: {name}knn}}\n"
        "paths:\n  signal: {when: fast.score >= 0.8 and precise.score >= 0.9}\n  zero_bias: {prescale: 100}\n"
    )
    expected = es.Trigger(menu, models).run(file).kept
    assert expected.num_rows > 1000

    cli("filter", menu, file, "-o", tmp_path / "kept.arrow")
    assert pa.ipc.open_file(tmp_path / "kept.arrow").read_all() == expected
    cli("activate", name, menu, *remote)
    assert json.loads(cli("send", name, file, *remote).stdout)["kept"] == expected.num_rows
    server.client.activate(name + "raw", menu)
    server.post(name + "raw", file.read_bytes(), **{"Content-Type": "text/csv"}).raise_for_status()
    for trigger in (name, name + "raw"):
        assert server.client.read(trigger).drop_columns(["sieve_seq", "sieve_time"]) == expected

    printed = [json.loads(line) for line in cli("tail", name, "--limit", 3, *remote).stdout.splitlines()]
    assert [event["sieve_paths"] for event in printed] == expected["sieve_paths"].to_pylist()[:3]
    assert f"{expected.num_rows:,} kept" in cli("rates", name, *remote).stdout
    for model in (tmp_path / f"{name}knn.sieve", name + "knn"):
        cli("score", model, file, "-o", tmp_path / "scores.parquet", *remote)
        assert pa.parquet.read_table(tmp_path / "scores.parquet") == models[name + "knn"].score(file)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "menu.yaml").write_text("paths: {p: {when: x > 1}}")
    (tmp_path / "typo.yaml").write_text("paths: {p: {wehn: x > 1}}")
    (tmp_path / "a.csv").write_text("x,s\n1,a\n2,b\n,c\n")
    (tmp_path / "other.csv").write_text("y,s\n1,a\n")
    (tmp_path / "b.jsonl").write_text('{"x": 3, "new": true}\n')
    return tmp_path


@pytest.mark.parametrize("suffix", [".arrows", ".parquet", ".csv", ".json"])
def test_filter_joins_files_and_sets_errors_aside(folder, suffix):
    done = cli("filter", "menu.yaml", "a.csv", "b.jsonl", "-o", f"kept{suffix}", cwd=folder)
    assert f"4 seen, 2 kept (1 in 2.0), 1 errors, which are in kept.errors{suffix}" in done.stderr
    reread = es.Trigger({"paths": {"all": {}}})
    assert reread.run(folder / f"kept{suffix}").kept.select(["x", "new"]).to_pydict() == {
        "x": [2, 3],
        "new": [None, True],
    }
    assert reread.run(folder / f"kept.errors{suffix}").kept["s"].to_pylist() == ["c"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["filter", "menu.yaml", "a.csv", "-o", "a.csv"], "is also an input"),
        (["filter", "menu.yaml", "a.csv", "-o", "kept.xyz"], "cannot tell a format"),
        (["filter", "menu.yaml", "a.csv", "other.csv", "-o", "b.jsonl"], 'no column "x"'),
        (["train", "a.csv", "--label", "ss", "-o", "m.sieve"], 'did you mean "s"'),
        (["score", "absent.sieve", "a.csv"], "No such file"),
        (["filter", "menu.yaml", "a.csv", "--model", "m=m.sieve"], 'the menu uses no model "m"'),
        (["explain", "absent.yaml", "a.csv"], "No such file"),
        (["check", "typo.yaml"], 'paths.p.wehn: there is no such setting; did you mean "when"?'),
    ],
)
def test_a_failed_command_says_why_and_changes_no_file(folder, arguments, cause):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert cause in cli(*arguments, status=1, cwd=folder).stderr
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_filter_and_send_hold_far_less_than_the_file(server, name, folder):
    batch = pa.record_batch({f"x{j or ''}": np.linspace(0, 1.001, 100_000) for j in range(10)})
    peak = "import resource, subprocess as s, sys; s.check_call(sys.argv[1:]); print(resource.getrusage(-1).ru_maxrss)"
    server.client.activate(name, folder / "menu.yaml")
    peaks = []
    for batches in (10, 10, 100):  # The first round may have to compile.
        with pa.ipc.new_stream(folder / "big.arrows", batch.schema) as writer:
            for _ in range(batches):
                writer.write_batch(batch)
        commands = (
            ["filter", "menu.yaml", "big.arrows", "-o", "kept.parquet"],
            ["send", name, "big.arrows", "--url", server.url],
        )
        runs = [
            subprocess.check_output([sys.executable, "-c", peak, COMMAND, *command], cwd=folder) for command in commands
        ]
        peaks.append(np.array([int(output.split()[-1]) for output in runs]))
    (folder / "big.arrows").unlink()
    assert pa.parquet.read_table(folder / "kept.parquet").num_rows == 100 * 100
    assert (peaks[2] < 1.5 * peaks[1]).all()


def test_every_command_has_help_and_a_rate_may_have_a_unit(folder, monkeypatch):
    def shown(*arguments):
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    commands = re.findall(r"^  (\w+)  ", shown("--help"), re.MULTILINE)
    assert {"serve", "filter", "import", "consume"} < set(commands)
    assert all("Options:" in shown(command, "-h") for command in commands)
    assert shown("--version") == f"eventsieve {version('eventsieve')}\n"
    monkeypatch.chdir(folder)
    assert json.loads(shown("backtest", "menu.yaml", "a.csv", "--rate", "120/m", "--json"))["input_hz"] == 2


def test_the_demo_finds_its_signal():
    shown = cli("demo", "--seconds", 1).stdout
    assert float(re.search(r"signal efficiency +([\d.]+)%", shown)[1]) > 80
    assert int(re.search(r"reduction +(\d+) to 1", shown)[1]) > 100


def test_kernels_compile_where_no_cache_can_be_written():
    env = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": "/dev/null/none"}
    code = (
        "import eventsieve as es; print(es.Trigger('paths: {p: {when: x > 1}}').run({'x': [1.0, 2.0]}).counts['kept'])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], env=env, text=True) == "1\n"


def test_help_and_scoring_load_only_what_they_need(tmp_path):
    es.train({"x": [0, 1, 2, 3], "y": [0, 0, 1, 1]}, label="y", cv=0).save(tmp_path / "m.sieve")
    code = (
        "import sys, eventsieve as es, eventsieve.service.cli.main\n"
        "import eventsieve.service.cli.monitoring, eventsieve.service.client.documents\n"
        "assert not {'numba', 'pyarrow', 'fastapi'} & set(sys.modules)\n"
        "assert es.load_model('m.sieve').score({'x': [3]})['label'].to_pylist() == [1]\n"
        "assert not {'sklearn', 'fastapi', 'sqlite3'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("when", "cause"),
    [
        ("amuont > 1", 'no column "amuont"; did you mean "amount"?'),
        ("fill(amuont, 0) > 1", 'did you mean "amount"?'),
        ("empty > 1", 'path "p" can decide no event'),
    ],
)
def test_check_fails_for_a_column_that_json_events_lack(tmp_path, when, cause):
    (tmp_path / "menu.yaml").write_text(f'paths: {{p: {{when: "{when}"}}}}')
    (tmp_path / "events.jsonl").write_text('{"amount": 1, "empty": null}\n{"amount": 2}\n')
    failed = cli("check", "menu.yaml", "events.jsonl", status=1, cwd=tmp_path)
    assert cause in failed.stderr
    assert "valid" not in failed.stdout
    assert "unknown: reject" not in failed.stderr
