"""Prescales choose the events that they chose in 0.1.0, for ids of every type and along a chain of triggers."""

import hashlib
import math
import random
from decimal import Decimal

import pyarrow as pa

import eventsieve as es

#: As 0.1.0 gives them.
DIGESTS = "1bea0f 6492b8 c0d9ad bad7d4 23bdc6 2fbe58 314e52 5c6728 e3edf1 be1646 9f0f24 95f75f"
ODD_TEXTS = ["", "-", "-0", "0", "007", "-7", "12a", "é", "+1", str(2**64 - 1), "9" * 20, "1" * 21]


def events(count=600):
    draw = random.Random(0)
    makers = {
        "int64": lambda: draw.randrange(-(2**63), 2**63),
        "uint64": lambda: draw.randrange(2**64),
        "float64": lambda: draw.choice([draw.random(), draw.randrange(99_999), 2.0**63, -(2.0**63), -0.0, math.inf]),
        "float32": draw.random,
        "bool": lambda: draw.random() < 0.5,
        "string": lambda: draw.choice([draw.choice(ODD_TEXTS), str(draw.randrange(-999, 999)), f"k{draw.random()}"]),
        "binary": lambda: draw.randbytes(5),
        "timestamp[s]": lambda: draw.randrange(10**9),
    }
    columns = {kind: pa.array([make() for _ in range(count)], kind) for kind, make in makers.items()}
    return pa.table(columns | {"decimal": [Decimal(n) / 100 for n in range(count)], "n": range(count)})


def digest(table, ids):
    chosen = []
    for seed in range(4):
        kept = table
        for _ in range(3):
            kept = es.Trigger({"id": ids, "seed": seed, "paths": {"p": {"prescale": 2}}}).run(kept).kept
            chosen.append(kept["n"].to_pylist())
    return hashlib.sha256(str(chosen).encode()).hexdigest()[:6]


def digests():
    table = events()
    return " ".join(digest(table, ids) for ids in [*table.column_names, ["string", "int64"], []])


def test_prescales_choose_the_same_events():
    assert digests() == DIGESTS
