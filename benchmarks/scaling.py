"""How a menu scales: over two threads, and in the time and memory that many paths or long lists take.

Each figure comes from a new process, which has loaded the kernels by running another menu.
"""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import common
import numpy as np
import pyarrow as pa
from common import CORES, Row, pinned
from menus import INPUT_RATE, flat, twenty

import eventsieve as es


def rate():
    case = flat.advised()
    table, trigger = case.events(4_000_000), es.Trigger(case.menu, case.models)
    return len(table) / common.race(lambda: trigger.run(table, input_rate=INPUT_RATE).kept, seconds=3)[0]


def ceiling():
    """Bytes a second that NumPy reads, on a thread for each core."""
    halves = list(np.ones((2, 58_000_000), np.float32))
    with ThreadPoolExecutor(len(CORES)) as pool:
        return 2 * halves[0].nbytes / common.race(lambda: list(pool.map(np.max, halves)), seconds=2)[0]


def many_paths(count):
    """Of five forms, each path with its own columns and thresholds."""
    forms = [
        "x{a} > {cut} and x{b} < 0",
        "hypot(x{a}, x{b}) > {cut} + 1",
        "abs(x{a} - x{b}) > 1.5 * {cut} or x{c} > 5",
        "x{a} * x{b} > 2 * {cut} and x{c} > 0 and event % 2 == 0",
        "max(x{a}, x{b}, x{c}) > {cut} + 0.5",
    ]
    random = np.random.default_rng(0)
    paths = {}
    for n in range(count):
        a, b, c = random.choice(28, 3, replace=False)
        paths[f"p{n}"] = {"when": forms[n % 5].format(a=a, b=b, c=c, cut=4 + n / 1000), "prescale": 1 + n % 3}
    return {"id": "event", "paths": paths}


def activation(menu, table):
    began = time.perf_counter()
    es.Trigger(menu).run(table)
    return time.perf_counter() - began


def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6


def memory(menu, table, warm):
    """The peak above what the process holds once the menu is compiled."""
    trigger = es.Trigger(menu)
    trigger.run(warm)
    idle = peak = resident()
    work = threading.Thread(target=lambda: trigger.run(table).kept)
    work.start()
    while work.is_alive():
        peak = max(peak, resident())
        time.sleep(0.0005)
    return max(peak, resident()) - idle


def long_lists():
    values = np.random.default_rng(0).random(30 * 2000, np.float32)
    table = pa.table({"x": pa.ListArray.from_arrays(np.arange(31, dtype=np.int32) * 2000, values)})
    menu = {"paths": {"p": {"when": "count(abs(first(x) - second(x)) < 1e-4) > 420"}}}
    return memory(menu, table, pa.table({"x": pa.array([[0, 0]] * 500, table["x"].type)}))


WORK = {
    "rate": rate,
    "ceiling": ceiling,
    "10": lambda: activation(many_paths(10), flat.advised().events(100)),
    "1000": lambda: activation(many_paths(1000), flat.advised().events(100)),
    "jagged": lambda: activation(twenty.MENU, twenty.events(100)),
    "wide": lambda: memory(many_paths(1000), flat.advised().events(160_000), flat.advised().events(100)),
    "lists": long_lists,
}


def measured(name, cores=1):
    return float(subprocess.check_output(pinned(sys.executable, __file__, name, cores=CORES[:cores])))


def benchmark(everyone):
    rates = np.median([[measured("rate", cores) for cores in (2, 1)] for _ in range(3)], 0)
    yield Row("Two threads, the menu with a budget, 4,000,000 rows", *rates, "one thread", 1.8)
    rates = np.median([[measured("ceiling", cores) for cores in (2, 1)] for _ in range(3)], 0)
    yield Row("the same for NumPy, only reading as many bytes", *rates, "one thread", None, "bytes/s")
    yield Row("Activating 10 paths, to the first verdict", measured("10"), 0.2, "limit", 1, "s")
    yield Row("Activating 1,000 paths", measured("1000"), 10, "limit", 1, "s")
    yield Row("Activating 20 jagged paths", measured("jagged"), 0.4, "limit", 1, "s")
    yield Row("Memory for 1,000 paths on 19 MB of events", max(measured("wide"), 1), 100, "limit", 1, "MB")
    yield Row("Memory for pairs in 30 lists of 2,000", max(measured("lists"), 1), 100, "limit", 1, "MB")


if __name__ == "__main__":
    other = {"id": "n", "paths": {"p": {"when": "n > 0"}, "q": {"prescale": 2}}}
    for events in ({"n": [1, 2]}, {"n": [1, 2], "list": [[1], []]}):
        es.Trigger(other).run(events)
    print(WORK[sys.argv[1]]())
