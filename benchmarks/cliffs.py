"""Awkward input against the plain case, to show where speed falls off. The peer here is eventsieve itself."""

import os

import common
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from common import GENERATOR, Row
from nearest import table_of
from servers import Eventsieve

import eventsieve as es


def variants(table):
    """Each variant's name, its table, the record batches it travels in, and the share to keep."""
    rows, random = len(table), np.random.default_rng(0)

    def mapped(change):
        return pa.table([change(column.chunk(0)) for column in table.columns], table.column_names)

    yield "float64 columns", mapped(lambda column: column.cast("float64")), 1, 0.01
    for kind in ("int32", "int64"):
        yield f"{kind} columns", mapped(lambda column, kind=kind: pc.round(column).cast(kind)), 1, 0.01
    gaps = mapped(lambda column: pa.array(column.to_numpy(), mask=random.random(rows) < 1e-4))
    yield "nulls in every column, 0.3% errors", gaps, 1, 0.01
    yield "a 100-byte string an event", table.append_column("s", [[f"{n:0100}" for n in range(rows)]]), 1, 0.01
    wide = table.slice(0, rows // 10)
    wide = pa.table([*wide.columns, *[wide["x0"]] * 1500], [*table.column_names, *(f"p{j}" for j in range(1500))])
    yield "1,500 more columns, a tenth of the rows", wide, 1, 0.01
    yield "chunks of 100 rows", table, rows // 100, 0.01
    yield "half of all events kept", table, 1, 0.5


def benchmark(everyone):
    model, plain = common.logistic(), common.events(100_000)
    usual = es.Trigger(common.menu(), {"m": model})
    for name, table, batches, share in variants(plain):
        trigger = es.Trigger(common.menu(share), {"m": model})
        table = pa.Table.from_batches(table.to_batches(len(table) // batches))
        times = common.race(lambda g=trigger, t=table: g.run(t).kept, lambda: usual.run(plain).kept)
        yield Row(f"Trigger.run, {name}", table.nbytes / times[0], plain.nbytes / times[1], "float32", unit="bytes/s")

    random = np.random.default_rng(0)
    points, events = random.normal(size=(1_000_000, 6)), table_of(random.normal(size=(20_000, 6)))
    training = table_of(points).append_column("y", [points.sum(1) > 2])
    usual = es.train(training.slice(0, 100_000), kind="knn", label="y", cv=0)
    for name, rows, k in [("k = 1", 100_000, 1), ("k = 200", 100_000, 200), ("a million references", 1_000_000, 15)]:
        other = es.train(training.slice(0, rows), kind="knn", label="y", k=k, cv=0)
        times = common.race(lambda m=other: m.score(events), lambda: usual.score(events))
        yield Row(f"kNN scores, {name}", *len(events) / np.array(times), "k = 15, 100,000 x 6")

    os.sched_setaffinity(0, {GENERATOR})
    with Eventsieve().prepare() as server:
        small = common.events(10_000)
        usual = server.rate("events", [small], 1, 8, 2)
        for name, table, batches, share in variants(small):
            server.client.activate("t", common.menu(share))
            rate = server.rate("events", [table], batches, 8, 1.5) / len(table) * table.nbytes
            yield Row(f"POST events, {name}", rate, usual / len(small) * small.nbytes, "float32", unit="bytes/s")
        server.client.activate("t", common.menu())
        for table in (small, common.events(1_000_000)):
            (taken,) = common.race(lambda table=table: server.client.send("t", table), seconds=2)
            yield Row(f"Client.send, {len(table):,} events a call", len(table) / taken, usual, "the load generator")
