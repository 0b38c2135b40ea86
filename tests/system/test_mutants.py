"""Whatever is done to a body or an expression, it is judged or refused: no crash, no hang, no other error."""

import json
import subprocess
import sys

import pytest
from running import ROOT


@pytest.mark.parametrize(
    ("sort", "rounds"),
    [
        ("arrow", 5000),
        ("expression", 2000),
        ("other", 1000),
        pytest.param("arrow", 1_000_000, marks=pytest.mark.soak),
        pytest.param("expression", 200_000, marks=pytest.mark.soak),
        pytest.param("other", 100_000, marks=pytest.mark.soak),
    ],
)
def test_mutants_are_judged_or_refused(sort, rounds):
    command = [sys.executable, ROOT / "tests/support/mutants.py", sort, "0", str(rounds)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    report = json.loads(done.stdout)
    assert report["faults"] == {}
    assert min(report["judged"], report["refused"]) > rounds / 20
