"""`Trigger.run` with a logistic model against NumPy and Polars, from the same Arrow table to the same kept rows."""

import common
import numpy as np
import polars as pl
import pyarrow as pa
from common import FEATURES, Row

import eventsieve as es


def with_numpy(table, weights, cut):
    kept = []
    for batch in table.to_batches():
        columns = [column.to_numpy() for column in batch.columns]
        total, term = np.empty(batch.num_rows, np.float32), np.empty(1 << 15, np.float32)
        for at in range(0, batch.num_rows, len(term)):  # In blocks that stay in cache.
            part = np.multiply(columns[0][at : at + len(term)], weights[0], out=total[at : at + len(term)])
            for column, weight in zip(columns[1:], weights[1:], strict=True):
                part += np.multiply(column[at : at + len(term)], weight, out=term[: len(part)])
        kept.append(batch.take(np.flatnonzero(total >= cut)))
    return pa.Table.from_batches(kept)


def benchmark(everyone):
    trigger = es.Trigger(common.menu(), {"m": common.logistic()})
    weights, _, cut = common.folded()
    terms = [pl.col(name) * float(weight) for name, weight in zip(FEATURES, weights, strict=True)]
    condition = sum(terms[1:], terms[0]) >= cut
    for rows in (100_000, 1_000_000, 4_000_000):
        table = common.events(rows)
        contestants = {
            "eventsieve": lambda table=table: trigger.run(table).kept,
            "NumPy": lambda table=table: with_numpy(table, weights, cut),
            "Polars": lambda table=table: pl.from_arrow(table).lazy().filter(condition).collect(),
        }
        kept = [len(contestant()) for contestant in contestants.values()]
        assert max(kept) - min(kept) <= 2, kept  # float32 sums may differ on the edge.
        rates = dict(zip(contestants, rows / np.array(common.race(*contestants.values(), seconds=3)), strict=True))
        peer = max(["NumPy", "Polars"], key=rates.get)
        yield Row(f"Trigger.run, logistic, {rows:,} rows", rates["eventsieve"], rates[peer], peer, 2)
