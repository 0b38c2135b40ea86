"""Filter nested alerts, pick pulsar candidates to a nightly budget, follow them, and flag the unusual without labels.

With `eventsieve serve` running: `python astronomy.py FOLDER`, where the folder holds ztf-alerts.parquet and htru2.csv.
"""

import sys
from pathlib import Path

import eventsieve as es

folder = Path(sys.argv[1])
alerts, candidates = folder / "ztf-alerts.parquet", folder / "htru2.csv"
DAY = 86_400

with es.Client() as client:
    # Cuts alone, on structs and on each alert's history.
    client.activate("alerts", Path(__file__).with_name("ztf.yaml"))
    counts = client.send("alerts", alerts)
    print(f"Kept {counts['kept']} of {counts['seen']} alerts")

    # One model learns from the labels. The other never sees them, and scores how far a candidate is from the rest.
    client.train("pulsar", candidates, label="Class", degree=1)
    card = client.train("odd", candidates, kind="knn-distance", exclude="Class")
    one_in_500 = min(card["thresholds"], key=lambda row: abs(row["reduction"] - 500))

    menu = {
        "models": {"pulsar": "pulsar", "odd": "odd"},
        "paths": {
            "tonight": {"rank": "pulsar.score", "keep": "50/d"},
            "unusual": {"when": f"odd.score >= {one_in_500['threshold']}"},
        },
    }
    client.activate("survey", menu)
    # The file has no times, so say what it stands for: ten nights of 1,790 candidates.
    kept = client.send("survey", candidates, input_rate=1790 / DAY)["paths"]
    print(f"Picked {kept['tonight']} candidates in ten nights, and flagged {kept['unusual']} as unusual")

    # `follow` yields what is stored and then waits for more, so a real consumer loops over it.
    picked = next(client.follow("survey", path="tonight")).to_pandas()
    print(f"{picked['Class'].mean():.0%} of the picked are pulsars")
