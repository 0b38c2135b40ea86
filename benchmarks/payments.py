"""A stream of card payments with text, times, ids and numbers of every length. No kernel was tuned to it."""

from functools import cache

import numpy as np
import pyarrow as pa

import eventsieve as es

NUMBERS = ["amount", "hour", "items", *(f"v{j}" for j in range(8))]


def payments(count, seed=0):
    random = np.random.default_rng(seed)
    hidden = random.standard_t(5, (8, count))
    amount, shop = np.round(random.lognormal(3, 1.2, count), 2), random.integers(0, 12, count)
    logit = hidden[0] - 0.7 * hidden[1] + 0.3 * hidden[2] * hidden[3] + np.log(amount) / 2 + (shop == 3) - 6.5
    seconds = np.arange(count) / 500
    columns = {
        "id": np.arange(count) + (seed << 32),
        "time": pa.array((1.8e15 + seconds * 1e6).astype("datetime64[us]")),
        "account": np.char.add("acct-", random.integers(0, 50_000, count).astype(str)),
        "shop": np.char.add("kind ", shop.astype(str)),
        "amount": amount,
        "hour": random.integers(0, 24, count),
        "items": random.geometric(0.4, count),
    }
    columns |= {f"v{j}": values if j < 4 else np.round(values, 4) for j, values in enumerate(hidden)}
    return pa.table(columns | {"label": logit + random.logistic(size=count) > 0})


def saved(table, folder, ending):
    """As pandas saves it."""
    path = folder / f"payments-{len(table)}.{ending}"
    if not path.exists():
        frame = table.to_pandas()
        writers = {
            "arrow": lambda: frame.to_feather(path, compression="uncompressed"),
            "parquet": lambda: frame.to_parquet(path),
            "csv": lambda: frame.to_csv(path, index=False),
            "jsonl": lambda: frame.to_json(path, orient="records", lines=True, date_format="iso"),
        }
        writers[ending]()
    return path


@cache
def model():
    return es.train(payments(20_000, 1), label="label", features=NUMBERS, cv=0)


#: About 1% of events pass.
CUT = 0.3
MENU = {
    "id": "id",
    "time": "time",
    "models": {"m": "fraud"},
    "paths": {
        "likely": {"when": f"m.score >= {CUT}"},
        "worst": {"rank": "m.score", "keep": "2/s"},
        "large": {"when": "amount > 500 and shop == 'kind 3'", "once_per": {"key": "account", "within": "1h"}},
        "zero_bias": {"prescale": 100},
    },
}
