"""eventsieve against other servers: each on the worker core, with the load generator on another."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import common
import load
import numpy as np
from common import GENERATOR, Row, note
from servers import Eventsieve, peers

ROUNDS, SECONDS = 3, 1.5
#: Route, events a request, record batches a request, the connection counts to try, and the target ratio.
WORK = [
    ("events", 10_000, 1, (2, 8, 32), 2),
    ("events", 100_000, 10, (2, 8), 2),
    ("events", 100_000, 1, (2, 8), 1.5),
    ("events", 1, 1, (32,), 1),
    ("events", 100, 1, (32,), 1),
    ("score", 1, 1, (32,), 2),
    ("score", 100, 1, (32,), 2),
]


def tables_of(rows):
    """Enough different requests that 1% of their events are kept."""
    count = max(2, min(1000, 80_000 // rows))
    table = common.events(rows * count)
    return [table.slice(at, rows) for at in range(0, len(table), rows)]


def best_setting(servers, route, tables, shapes, connections):
    """The fastest of some servers in a short trial, with its best batching and number of connections."""
    trials = [
        (server.rate(route, tables, batches, count, 0.5), number, batches, count)
        for number, server in enumerate(servers)
        for batches in (shapes if "NumPy" in server.name or len(servers) == 1 else shapes[:1])
        for count in connections
    ]
    for name in dict.fromkeys(server.name for server in servers):
        note(f"    {name}: {max(rate for rate, number, *_ in trials if servers[number].name == name):,.0f} in a trial")
    _, number, batches, count = max(trials)
    return servers[number], batches, count


def compare(entrants, route, tables):
    rounds = [[server.rate(route, tables, *setting, SECONDS) for server, *setting in entrants] for _ in range(ROUNDS)]
    return np.median(rounds, 0)


def benchmark(everyone):
    os.sched_setaffinity(0, {GENERATOR})
    with contextlib.ExitStack() as stack:
        # The archive would otherwise begin a minute later, on the core that a peer is being timed on.
        ours = stack.enter_context(Eventsieve({"EVENTSIEVE_ARCHIVE_SECONDS": "1e6"})).prepare()
        others = peers(stack, everyone)
        for route, rows, batches, connections, target in WORK:
            work = f"POST {route}, {rows:,} a request" + (f" in {batches} batches" if batches > 1 else "")
            note(work)
            tables = tables_of(rows)
            mine = best_setting([ours], route, tables, [batches], connections)
            theirs = best_setting(others, route, tables, [1, 10] if rows > 10_000 else [1], connections)
            rates = compare([mine, theirs], route, tables)
            yield Row(work, *rates, theirs[0].name, target)
            if rows == 10_000:
                with Eventsieve({"EVENTSIEVE_ARCHIVE_SECONDS": "1"}).prepare() as archiving:
                    archiving.rate(route, tables, *mine[1:], 3)
                    sustained = archiving.rate(route, tables, *mine[1:], 10)
                yield Row("the same, while archiving to Parquet on that core", sustained, rates[1], theirs[0].name)
                discard = best_setting(others[:2], "discard", tables, [1], connections)
                limit = np.median([discard[0].rate("discard", tables, *discard[1:], SECONDS) for _ in range(ROUNDS)])
                yield Row("the same, against a route that only discards the body", rates[0], limit, "FastAPI", 0.8)
                peer = best_setting(others, route, tables, [1], (8,))[0]
                yield latency(ours, peer, tables, rates[1] / rows / 2)
        stored = ours.client.rates("t")
        note(f"eventsieve stored {stored['kept']:,} of {stored['seen']:,} events")


def latency(ours, peer, tables, rate):
    rounds = [
        [
            np.quantile(load.run(server.port, server.forms("events", tables, 1)[0], 32, 3, rate)[1], 0.99)
            for server in (ours, peer)
        ]
        for _ in range(ROUNDS)
    ]
    return Row(
        f"the same, p99 latency at {rate:,.0f} requests/s, open loop", *1e3 * np.median(rounds, 0), peer.name, 1, "ms"
    )


def footprint(everyone):
    """Start-up times and memory, against the limits set for them."""
    os.sched_setaffinity(0, {GENERATOR})
    with tempfile.TemporaryDirectory() as cache:
        for state, limit in [("no", 30), ("a warm", 3)]:
            with Eventsieve({"NUMBA_CACHE_DIR": cache}) as server:
                yield Row(f"ready to serve with {state} kernel cache", server.startup, limit, "limit", 1, "s")
    command = [Path(sys.executable).with_name("eventsieve"), "--help"]
    (taken,) = common.race(lambda: subprocess.check_output(command))
    yield Row("eventsieve --help", taken, 0.3, "limit", 1, "s")
    with Eventsieve().prepare() as server:
        (requests,), sizes, deadline = server.forms("events", tables_of(10_000), 1), [], time.monotonic() + 300
        while (seen := server.client.rates("t")["seen"]) < 10**9 and time.monotonic() < deadline:
            load.run(server.port, requests, 8, 2)
            sizes.append(server.resident_megabytes())
        yield Row(
            f"resident memory over {seen:.1e} events; {sizes[0]:.0f} MB after 2 s", max(sizes), 500, "limit", 1, "MB"
        )
