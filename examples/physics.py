"""Train on weighted simulation, set a path to a rate, try it in the shadow, activate it, and read what it keeps.

With `eventsieve serve` running: `python physics.py FOLDER`, where the folder holds the two ATLAS files.
"""

import sys
from pathlib import Path

import pandas as pd

import eventsieve as es

folder = Path(sys.argv[1])
events = pd.concat(pd.read_csv(folder / f"atlas-{name}.csv") for name in ("signal", "background"))
stream = events.sample(frac=1, random_state=0)  # Mixed, as a detector would give them.

with es.Client() as client:
    card = client.train(
        "higgs",
        events,
        label="Label",
        positive="s",
        weight="Weight",
        balance=True,  # By weight, signal is a few in a thousand.
        missing=-999,
        exclude="KaggleWeight",  # It gives the label away, and the card would warn of that.
        degree=1,
    )
    print(f"Weighted ROC AUC {card['validation']['roc_auc']:.3f}")

    # Of 1,000 events a second, keep the best 50. In the shadow, the path only counts.
    best = {"rank": "m.score", "keep": "50/s", "shadow": True}
    menu = {"id": "EventId", "models": {"m": "higgs"}, "paths": {"best": best, "zero_bias": {"prescale": 20}}}
    client.activate("atlas", menu)
    client.send("atlas", stream, input_rate=1000)
    print(f"In the shadow it would keep {client.rates('atlas')['paths']['best']['would_keep']}")

    # The threshold that it found there carries over.
    best["shadow"] = False
    client.activate("atlas", menu)
    counts = client.send("atlas", stream, input_rate=1000)
    print(f"Live, it kept {counts['paths']['best']}")

    kept = client.read("atlas", path="best").to_pandas()
    print(f"{(kept['Label'] == 's').mean():.0%} of those are signal")
