"""Judge JSON events one at a time, label them late, read the efficiency, retrain, backtest, and roll back.

With `eventsieve serve` running: `python transactions.py FOLDER`, where the folder holds bank.csv.
"""

import sys
from pathlib import Path

import httpx
import pandas as pd

import eventsieve as es

calls = (
    pd.read_csv(Path(sys.argv[1], "bank.csv"), sep=";").rename_axis("id").reset_index().sample(frac=1, random_state=0)
)
past, live = calls[:3000], calls[3000:]

with es.Client() as client, httpx.Client(base_url=client.url) as http:
    card = client.train("uptake", past, label="y", positive="yes", degree=1)
    cut = card["validation"]["working_points"][1]["threshold"]
    paths = {"likely": {"when": f"m.score >= {cut}"}, "zero_bias": {"prescale": 10}}
    menu = {"id": "id", "models": {"m": "uptake"}, "paths": paths}
    client.activate("calls", menu)

    events = live.drop(columns="y")
    for event in events[:300].to_dict("records"):
        http.post(
            "/v1/triggers/calls/events", json=event, headers={"Idempotency-Key": str(event["id"])}
        ).raise_for_status()
    client.send("calls", events[300:])

    # The outcome is learnt later, and only of the events that were kept.
    client.label("calls", live.loc[client.read("calls")["id"].to_pylist(), ["id", "y"]])
    likely = client.efficiency("calls")["paths"]["likely"]
    print("Efficiency {:.2f}, between {:.2f} and {:.2f}".format(likely["efficiency"], *likely["efficiency_interval"]))

    version = client.retrain("calls")["version"]
    change = client.backtest("calls", menu)
    print(
        f"Version {version} would gain {change['gained']['share']:.1%} of events and lose {change['lost']['share']:.1%}"
    )
    client.activate("calls", menu)
    print("Rolled back to", client.rollback("calls")["models"]["m"])
