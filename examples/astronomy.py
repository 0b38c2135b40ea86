"""Filter nested alerts, pick pulsar candidates to a nightly budget, follow them, and flag the unusual without labels.

With `eventsieve serve` running: `python astronomy.py FOLDER`, where the folder holds ztf-alerts.parquet and htru2.csv.
"""

import sys
from pathlib import Path

import eventsieve as es

alerts, candidates = Path(sys.argv[1], "ztf-alerts.parquet"), Path(sys.argv[1], "htru2.csv")

with es.Client() as client:
    client.activate("alerts", Path(__file__).with_name("ztf.yaml"))
    print("Kept {kept} of {seen} alerts".format_map(client.send("alerts", alerts)))

    client.train("pulsar", candidates, label="Class", degree=1)
    odd = client.train("odd", candidates, kind="knn-distance", exclude="Class")
    cut = min(odd["thresholds"], key=lambda row: abs(row["kept_fraction"] - 0.002))["threshold"]
    paths = {"tonight": {"rank": "pulsar.score", "keep": "50/d"}, "unusual": {"when": f"odd.score >= {cut}"}}
    client.activate("survey", {"models": {"pulsar": "pulsar", "odd": "odd"}, "paths": paths})
    counts = client.send("survey", candidates, input_rate=1790 / 86400)  # The file stands for ten nights.
    print("Picked {tonight} candidates in ten nights, and flagged {unusual} as unusual".format_map(counts["paths"]))

    for table in client.follow("survey", path="tonight"):  # It would go on to wait for more.
        print(f"{table.to_pandas().Class.mean():.0%} of the picked are pulsars")
        break
