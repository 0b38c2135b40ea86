"""The cache never gives stale or damaged code, and never stops a kernel from running."""

import ast
import importlib
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher
from running import ROOT

from eventsieve.events.kernels.cache import kernel_sources

CALLER = """
from .callee import factor
from .kernels.jit import kernel

@kernel
def scaled(x):
    return x * factor()
"""
CALLEE = """
from .kernels.jit import inline

@inline
def factor():
    return {}
"""


@pytest.fixture
def package(tmp_path):
    """A copy of the kernels' tools, with a kernel that calls a function in another file."""
    events = tmp_path / "copied" / "events"
    shutil.copytree(ROOT / "events" / "kernels", events / "kernels", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "events" / "files.py", events)
    (events / "caller.py").write_text(CALLER)
    (events / "callee.py").write_text(CALLEE.format(2))
    return events


def run(package, before=""):
    """The kernel's answer in a fresh process, and whether it came from the cache."""
    code = f"from copied.events.caller import scaled\n{before}\nprint(scaled(10), len(scaled.stats.cache_hits))"
    env = os.environ | {"NUMBA_CACHE_DIR": str(package / "cache")}
    printed = subprocess.check_output([sys.executable, "-Bc", code], cwd=package.parents[1], env=env)
    answer, hits = map(int, printed.split())
    return answer, bool(hits)


def cached_files(package):
    return [file for file in (package / "cache").rglob("*") if file.is_file()]


def test_a_change_to_a_callee_in_another_file_replaces_the_cache(package):
    assert run(package) == (20, False)
    (package / "callee.py").write_text(CALLEE.format(3))
    assert run(package) == (30, False)
    assert run(package) == (30, True)
    assert len(cached_files(package)) == 1


def test_a_damaged_file_is_compiled_again(package):
    run(package)
    (file,) = cached_files(package)
    whole = file.read_bytes()
    file.with_suffix(".nbi").touch()
    for damaged in (b"", whole[:1000] + bytes(8) + whole[1008:]):
        file.write_bytes(damaged)
        assert run(package) == (20, False)
    assert run(package) == (20, True)


def test_a_cache_that_cannot_be_written_to_its_end_is_left_empty(package):
    assert run(package, "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))") == (20, False)
    assert cached_files(package) == []


def test_kernels_read_constants_only_from_the_files_that_key_the_cache():
    sources = kernel_sources()
    assert ROOT / "filters" in {parent for file in sources for parent in file.parents}
    strays = []
    for file in sources:
        module = importlib.import_module(".".join(["eventsieve", *file.relative_to(ROOT).with_suffix("").parts]))
        compiled = [value for value in vars(module).values() if isinstance(value, Dispatcher)]
        read = {name for each in compiled for name in each.py_func.__code__.co_names}
        for node in ast.parse(file.read_text()).body:
            if not (isinstance(node, ast.ImportFrom) and node.level and node.module):
                continue
            home = file.parents[node.level - 1].joinpath(*node.module.split(".")).with_suffix(".py")
            for name in read.intersection(alias.asname or alias.name for alias in node.names):
                if isinstance(getattr(module, name), int | float | tuple | np.ndarray) and home not in sources:
                    strays.append(f"{file.name} reads {name} from {home.name}")
    assert strays == []
