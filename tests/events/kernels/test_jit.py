"""Kernels may be called for the first time from many threads at once."""

import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from running import cli

EXTENSION = """
import threading
loaded_on = []
def load():
    loaded_on.append(threading.current_thread().name)
"""
FROM_THREADS = """
from concurrent.futures import ThreadPoolExecutor
import eventsieve as es, extension
trigger = es.Trigger({"paths": {"p": {"when": "x > 1"}}})
print(extension.loaded_on)
with ThreadPoolExecutor(8) as pool:
    print(set(pool.map(lambda _: trigger.run({"x": [1.0, 2.0]}).counts["kept"], range(8))))
"""


def test_extensions_of_numba_are_loaded_before_any_thread_can_call_a_kernel(tmp_path):
    (tmp_path / "extension.py").write_text(EXTENSION)
    metadata = tmp_path / "extension-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: extension\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[numba_extensions]\ninit = extension:load\n")
    printed = subprocess.check_output([sys.executable, "-c", FROM_THREADS], cwd=tmp_path, text=True)
    assert printed.splitlines() == ["['MainThread']", "{1}"]


@pytest.mark.soak
def test_filter_succeeds_in_200_fresh_processes_with_8_threads(tmp_path):
    pytest.importorskip("awkward")  # Its extension of Numba is slow to load, which gives threads time to collide.
    pq.write_table(pa.table({"x": np.arange(1_000_000.0)}), tmp_path / "events.parquet")
    (tmp_path / "menu.yaml").write_text("paths: {p: {when: x >= 999000}}")
    env = os.environ | {"EVENTSIEVE_THREADS": "8"}
    for _ in range(200):
        cli("filter", "menu.yaml", "events.parquet", "-o", "kept.parquet", cwd=tmp_path, env=env)
        assert pq.read_metadata(tmp_path / "kept.parquet").num_rows == 1000
        (tmp_path / "kept.parquet").unlink()
