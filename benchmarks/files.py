"""`Trigger.run` on a file against Polars and DuckDB, from the same file to the same kept rows, whole."""

import tempfile
from pathlib import Path

import common
import duckdb
import numpy as np
import payments
import polars as pl
from common import Row

import eventsieve as es

SCANS = {"csv": pl.scan_csv, "jsonl": pl.scan_ndjson, "parquet": pl.scan_parquet}


def benchmark(everyone):
    model = payments.model()
    trigger = es.Trigger({"models": {"m": "m"}, "paths": {"p": payments.MENU["paths"]["likely"]}}, {"m": model})
    weights = model.scorer.weights[0] * model.features.scale
    cut = np.log(payments.CUT / (1 - payments.CUT)) - model.scorer.intercepts[0] + weights @ model.features.centre
    condition = " + ".join(f'"{name}" * {w:.17e}' for name, w in zip(model.features.names, weights, strict=True))
    condition += f" >= {cut:.17e}"
    database = duckdb.connect(config={"threads": 1})
    with tempfile.TemporaryDirectory() as folder:
        for rows in (1000, 100_000, 1_000_000):
            table = payments.payments(rows)
            for ending, scan in SCANS.items():
                path = payments.saved(table, Path(folder), ending)
                contestants = {
                    "eventsieve": lambda path=path: trigger.run(path).kept,
                    "Polars": lambda path=path, scan=scan: scan(path).filter(pl.sql_expr(condition)).collect(),
                    "DuckDB": lambda path=path: database.sql(f"FROM '{path}' WHERE {condition}").to_arrow_table(),
                }
                assert len({len(contestant()) for contestant in contestants.values()}) == 1
                rates = dict(zip(contestants, rows / np.array(common.race(*contestants.values())), strict=True))
                peer = max(["Polars", "DuckDB"], key=rates.get)
                target = 2 if ending == "jsonl" else None
                yield Row(f"Trigger.run, {rows:,} events in .{ending}", rates["eventsieve"], rates[peer], peer, target)
