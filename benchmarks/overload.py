"""Twice the load that a slow kNN menu can take, for a minute. Each request must be answered or refused."""

import argparse
import asyncio
import os
import time
from collections import Counter

import common
import load
import numpy as np
from common import GENERATOR, Row, note
from servers import ARROW, Eventsieve, stream

import eventsieve as es

ROWS = 500


async def offer(server, request, rate, seconds):
    """Send at random moments, never waiting for an answer. Returns each one's status, moment and latency."""
    idle, answers, sizes = [], [], []

    async def ask(due):
        try:
            reader, writer = idle.pop() if idle else await asyncio.open_connection("127.0.0.1", server.port)
            writer.write(request)
            head = (await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 60)).lower()
            await reader.readexactly(int(head.partition(b"\ncontent-length:")[2].split()[0]))
            idle.append((reader, writer))
            status = int(head.split()[1]) if head.startswith(b"http/1.1 200") or b"\nretry-after:" in head else None
        except (OSError, EOFError):
            status = None
        answers.append((status, time.perf_counter() - start, time.perf_counter() - due))

    start, gaps = time.perf_counter(), np.random.default_rng(0).exponential(1 / rate, int(rate * seconds))
    async with asyncio.TaskGroup() as group:
        for number, due in enumerate(start + np.cumsum(gaps)):
            await asyncio.sleep(due - time.perf_counter())
            group.create_task(ask(due))
            if number % 20 == 0:
                sizes.append(server.resident_megabytes())
    for _, writer in idle:
        writer.close()
    return answers, sizes


def benchmark(everyone, seconds=60):
    os.sched_setaffinity(0, {GENERATOR})
    table = common.events(100_000, seed=7)
    labels = np.array(table["x0"]) + np.random.default_rng(0).normal(size=len(table)) > 1
    model = es.train(table.append_column("y", [labels]), label="y", kind="knn", k=15, cv=0)
    request = load.request("/v1/triggers/slow/events", stream(common.events(ROWS)), Content_Type=ARROW)
    with Eventsieve() as server, es.Client(server.url) as client:
        client.upload("slow", model)
        client.activate("slow", {"models": {"m": "slow"}, "paths": {"signal": {"when": "m.score >= 0.5"}}})
        peak = max(load.run(server.port, [request], connections, min(seconds, 3))[0] for connections in (1, 2, 4))
        before = client.rates("slow")["seen"]
        answers, sizes = asyncio.run(offer(server, request, 2 * peak, seconds))
        statuses = Counter(status for status, _, _ in answers)
        if statuses.keys() - {200, 429, 503} or client.rates("slow")["seen"] - before != ROWS * statuses[200]:
            raise RuntimeError(f"some requests were dropped or miscounted: {statuses}")
    for wanted in statuses:
        slowest = max(latency for status, _, latency in answers if status == wanted)
        note(f"{statuses[wanted]:,} requests got {wanted}, the slowest after {slowest:.3g} s")
    served = sum(status == 200 and at <= seconds for status, at, _ in answers) / seconds
    yield Row(f"kNN menu, offered twice its peak for {seconds:g} s", ROWS * served, ROWS * peak, "its peak", 0.8)
    yield Row(f"the same, resident memory; {sizes[0]:.0f} MB at the start", max(sizes), 500, "limit", 1, "MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    for row in benchmark(False, parser.parse_args().seconds):
        print(f"{row.work}: {row.ours:.4g} {row.unit} against {row.theirs:.4g} ({row.peer}), ratio {row.ratio:.2f}")
