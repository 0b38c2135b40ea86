"""Menus on text, times and structs."""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from .case import FLAT, Case, with_sql


def cards():
    def events(count):
        random = np.random.default_rng(0)
        countries = np.array(["DE", "FR", "US", "GB", "NG", "KP"])
        shares = [0.4, 0.3, 0.2, 0.095, 0.004, 0.001]
        columns = {"id": np.arange(count), "card": random.integers(0, 10**6, count)}
        columns["at"] = pa.array(1_780_000_000_000 + 86_400_000 * np.arange(count) // count, pa.timestamp("ms", "UTC"))
        columns["amount"] = random.lognormal(3.5, 1, count).round(2)
        columns |= {name: random.choice(countries, count, p=shares) for name in ("country", "home")}
        columns["channel"] = random.choice(np.array(["shop", "online", "cash"]), count, p=[0.6, 0.35, 0.05])
        shops = np.array([f"{kind} {n}" for kind in ["market"] * 99 + ["casino"] for n in range(20)])
        return pa.table(columns | {"merchant": random.choice(shops, count)})

    menu = {"id": "id", "define": {"abroad": "country != home"}}
    menu["paths"] = {
        "large": {"when": "amount > 800"},
        "abroad": {"when": "abroad and channel == 'cash' and amount > 150"},
        "listed": {"when": "country in ['KP', 'NG'] and amount > 50"},
        "night": {"when": "hour(at) < 5 and amount > 300"},
        "gambling": {"when": "merchant.startswith('casino')", "prescale": 5},
        "probe": {"when": "amount < 2 and channel == 'online'"},
        "zero_bias": {"prescale": 1000},
    }
    sql = """amount > 800 OR (country != home AND channel = 'cash' AND amount > 150)
        OR (country IN ('KP', 'NG') AND amount > 50) OR (amount > 300 AND {hour} < 5)
        OR (starts_with(merchant, 'casino') AND id % 5 = 0) OR (amount < 2 AND channel = 'online') OR id % 1000 = 0"""
    peers = with_sql(
        sql.format(hour='epoch_ms("at") // 3600000 % 24'), pl.sql_expr(sql.format(hour="date_part('hour', at)"))
    )

    def by_hand(table):
        (batch,) = table.to_batches()
        amount, number = batch["amount"].to_numpy(), batch["id"].to_numpy()

        def flags(array):
            return array.to_numpy(zero_copy_only=False)

        kept = (amount > 800) | (number % 1000 == 0)
        kept |= (batch["at"].to_numpy().view(np.int64) // 3_600_000 % 24 < 5) & (amount > 300)
        kept |= (
            flags(pc.not_equal(batch["country"], batch["home"]))
            & flags(pc.equal(batch["channel"], cash))
            & (amount > 150)
        )
        kept |= flags(pc.is_in(batch["country"], listed)) & (amount > 50)
        kept |= flags(pc.starts_with(batch["merchant"], "casino")) & (number % 5 == 0)
        kept |= flags(pc.equal(batch["channel"], online)) & (amount < 2)
        return batch.take(np.flatnonzero(kept))

    cash, online, listed = pa.scalar("cash"), pa.scalar("online"), pa.array(["KP", "NG"])
    return Case("7 paths of text and times", menu, events, peers | {"NumPy": by_hand}, FLAT)
