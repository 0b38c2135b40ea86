"""Requests that schemathesis makes up from the OpenAPI document give no crash, hang or 500."""

import subprocess
import sys
from pathlib import Path

import pytest
from naive import blobs, table_of
from running import Server

import eventsieve as es

# Most requests name a trigger and a model that exist, so that they get past the 404. Waiting is no hang.
CONFIG = """
[parameters]
"path.name" = "t"
"query.wait" = 0
"""


@pytest.mark.parametrize(
    ("phases", "examples"), [("fuzzing", 5), pytest.param("coverage,fuzzing", 200, marks=pytest.mark.soak)]
)
def test_made_up_requests_are_answered_or_refused(tmp_path, phases, examples):
    table = table_of(*blobs())
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    menu = {"id": "x0", "models": {"m": "t"}, "paths": {"p": {"when": "m.score > 0.5"}, "zero_bias": {"prescale": 2}}}
    with Server(tmp_path / "data", log_level="error") as server:
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json", "--seed", "0"]
        command += ["--phases", phases, "--max-examples", str(examples), "--request-timeout", "120"]
        command += ["--checks", "not_a_server_error,content_type_conformance,response_schema_conformance"]
        command += ["--suppress-health-check", "all", "--no-color"]
        server.client.upload("t", es.train(table, label="y", cv=0))
        server.client.activate("t", menu)
        server.client.send("t", table)
        for choice in ("--exclude-method-regex", "--include-method-regex"):  # What replaces or deletes them comes last.
            done = subprocess.run([*command, choice, "PUT|DELETE"], capture_output=True, text=True, cwd=tmp_path)
            assert done.returncode == 0, done.stdout[-6000:]
        assert server.http.get("/readyz").status_code == 200
