"""What the benchmarks share: cores, peers' environments, the logistic workload, and rows of results."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

import eventsieve as es

HERE = Path(__file__).resolve().parent
CACHE = HERE.parent / ".cache"
CORES = sorted(os.sched_getaffinity(0))
#: What is measured runs on the first core, and a load generator on the last.
WORKER, GENERATOR = CORES[0], CORES[-1]
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS"], "1")
#: Stops glibc from handing large blocks back to the kernel, which slows some peers down by half.
MALLOC = {"MALLOC_MMAP_THRESHOLD_": "33554432", "MALLOC_TRIM_THRESHOLD_": "1073741824"}
#: Seconds. A quick contestant is called again and again in its turn, as in a stream.
TURN = 0.02
FEATURES = [f"x{j}" for j in range(28)]

PEERS = {
    "triton": ["nvidia-pytriton==0.7.0"],
    "consumer": ["confluent-kafka==2.16.2", "orjson", "scikit-learn==1.9.1"],
    "knn": [
        "scikit-learn-intelex==2026.2.0",
        "scikit-learn==1.9.1",
        "faiss-cpu==1.16.1",
        "pykdtree==1.4.3",
        "pynanoflann==0.10.0",
    ],
}


@dataclass
class Row:
    work: str
    ours: float
    theirs: float
    peer: str
    target: float | None = None
    unit: str = "events/s"

    @property
    def ratio(self):
        return self.ours / self.theirs if self.unit.endswith("/s") else self.theirs / self.ours


def note(text):
    print(text, file=sys.stderr, flush=True)


@cache
def environment(name):
    """The folder of a peer's own virtual environment, installed on first use."""
    folder = CACHE / "peers" / name
    if not (folder / "installed").exists():
        note(f"installing {' '.join(PEERS[name])}")
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", *PEERS[name]], check=True)
        (folder / "installed").touch()
    return folder


def pinned(*command, cores=(WORKER,)):
    return ["taskset", "-c", ",".join(map(str, cores)), *map(str, command)]


def race(*contestants, seconds=1.0):
    """The median time of each function, called in turns so that the machine's moods hit all alike."""
    times = [[] for _ in contestants]
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline or min(map(len, times)) < 3:
        for contestant, taken in zip(contestants, times, strict=True):
            contestant()  # So that none inherits the caches as another left them.
            turn_ends = time.perf_counter() + TURN
            while (start := time.perf_counter()) < turn_ends:
                contestant()
                taken.append(time.perf_counter() - start)
    return [float(np.median(taken)) for taken in times]


def events(count, seed=0):
    values = np.random.default_rng(seed).standard_normal((len(FEATURES), count), np.float32)
    return pa.table(dict(zip(FEATURES, values, strict=True)))


@cache
def logistic():
    """A model of the 28 features."""
    table = events(20_000, seed=99)
    random = np.random.default_rng(1)
    logit = np.column_stack(table.columns) @ random.normal(0, 0.3, len(FEATURES))
    return es.train(table.append_column("y", [logit + random.logistic(size=len(logit)) > 1]), label="y", cv=0)


@cache
def threshold(share=0.01):
    return float(np.quantile(logistic().score(events(400_000, seed=98))["score"], 1 - share))


def menu(share=0.01):
    return {"models": {"m": "m"}, "paths": {"signal": {"when": f"m.score >= {threshold(share)!r}"}}}


def folded():
    """The model at its cheapest, for peers: float32 weights on raw features, an intercept, a cut on the product."""
    model = logistic()
    weights = model.scorer.weights[0] * model.features.scale
    intercept = model.scorer.intercepts[0] - weights @ model.features.centre
    return weights.astype(np.float32), float(intercept), float(np.log(threshold() / (1 - threshold())) - intercept)
