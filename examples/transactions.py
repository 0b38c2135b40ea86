"""Judge JSON events one at a time, label them late, read the efficiency, retrain, backtest, and roll back.

With `eventsieve serve` running: `python transactions.py FOLDER`, where the folder holds bank.csv.
"""

import sys
from pathlib import Path

import httpx
import pandas as pd

import eventsieve as es

calls = pd.read_csv(Path(sys.argv[1], "bank.csv"), sep=";")
calls["id"] = calls.index  # Labels find their events by an id.
calls = calls.sample(frac=1, random_state=0)
past, live = calls[:3000], calls[3000:]
events, outcomes = live.drop(columns="y"), live[["id", "y"]]

with es.Client() as client:
    # A call's duration is known only once it is over.
    card = client.train("uptake", past, label="y", positive="yes", exclude="duration", degree=1)
    point = min(card["validation"]["working_points"], key=lambda row: abs(row["background_acceptance"] - 0.1))
    menu = {
        "id": "id",
        "models": {"m": "uptake"},
        "paths": {
            "likely": {"when": f"m.score >= {point['threshold']}"},
            "zero_bias": {"prescale": 10},  # It shows what `likely` misses.
        },
    }
    client.activate("calls", menu)

    # Any HTTP client can send an event. With a key, a retry cannot store it twice.
    with httpx.Client(base_url=client.url) as http:
        for event in events[:300].to_dict("records"):
            key = {"Idempotency-Key": str(event["id"])}
            http.post("/v1/triggers/calls/events", json=event, headers=key).raise_for_status()
    client.send("calls", events[300:])

    # The outcome is learnt later, and only of the events that were kept.
    kept = client.read("calls").to_pandas()
    client.label("calls", outcomes[outcomes["id"].isin(kept["id"])])
    likely = client.efficiency("calls")["paths"]["likely"]
    low, high = likely["efficiency_interval"]
    print(f"Efficiency {likely['efficiency']:.2f}, between {low:.2f} and {high:.2f}")

    # The trigger keeps its pinned model. The same menu, sent again, means the newest version.
    version = client.retrain("calls")["version"]
    change = client.backtest("calls", menu)
    gained, lost = change["gained"]["share"], change["lost"]["share"]
    print(f"Version {version} would gain {gained:.1%} of events and lose {lost:.1%}")
    client.activate("calls", menu)

    restored = client.rollback("calls")
    print(f"Rolled back to {restored['models']['m']}")
