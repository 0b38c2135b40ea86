"""The commands and code in the docs run as they stand."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT
from eventsieve.events.formats import Format
from eventsieve.events.output import encode
from naive import blobs, table_of


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def run(server, tmp_path):
    points, labels = blobs(2000)
    table = table_of(points)
    (tmp_path / "events.csv").write_bytes(encode(table, Format.CSV))
    (tmp_path / "train.csv").write_bytes(encode(table.append_column("class", [["hg"[y] for y in labels]]), Format.CSV))
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    env = os.environ | {"EVENTSIEVE_URL": server.url, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}

    def run(*command):
        command = [part.replace(":8000", f":{server.port}") for part in command]
        return subprocess.check_output(command, cwd=tmp_path, env=env, text=True)

    return run


def test_the_readme_curl_session(run, program):
    program("curl")
    (session,) = (block for block in blocks("README.md", "sh") if block.startswith("curl"))
    card, _, summary, kept, rates = (run("sh", "-c", f"{line} --fail -s") for line in session.splitlines())
    assert json.loads(card)["validation"]["roc_auc"] > 0.6
    assert json.loads(rates)["kept"] >= json.loads(summary)["kept"] > 5
    assert len(kept.splitlines()) == 6
    assert blocks("README.md", "yaml") == [(ROOT / "examples" / "magic.yaml").read_text()]


def test_the_usage_page(run, tmp_path):
    assert int(run(sys.executable, "-c", "\n".join(blocks("docs/usage.md", "python")))) > 5
    assert "zero_bias" in run("sh", "-ec", *blocks("docs/usage.md", "sh"))
    assert (tmp_path / "kept.parquet").exists()
