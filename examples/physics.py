"""Train on weighted simulation, set a path to a rate, try it in the shadow, activate it, and read what it keeps.

With `eventsieve serve` running: `python physics.py FOLDER`, where the folder holds the two ATLAS files.
"""

import sys
from pathlib import Path

import eventsieve as es

files = [Path(sys.argv[1], f"atlas-{name}.csv") for name in ("signal", "background")]
INPUT_RATE = 1000

with es.Client() as client:
    # Without `exclude`, the card would warn that KaggleWeight gives the label away.
    options = {"weight": "Weight", "missing": -999, "exclude": "KaggleWeight", "balance": True, "degree": 1}
    card = client.train("higgs", files, label="Label", positive="s", **options)
    print(f"Weighted ROC AUC {card['validation']['roc_auc']:.3f}")

    menu = {"id": "EventId", "models": {"m": "higgs"}, "paths": {"zero_bias": {"prescale": 20}}}
    best = {"rank": "m.score", "keep": "50/s"}
    for shadow in (True, False):
        menu["paths"]["best"] = best | {"shadow": shadow}
        client.activate("atlas", menu)
        client.send("atlas", files, input_rate=INPUT_RATE)
        path = client.rates("atlas")["paths"]["best"]
        print(f"In the shadow it would keep {path['would_keep']}" if shadow else f"Live, it kept {path['kept']}")

    kept = client.read("atlas", path="best").to_pandas()
    print(f"{(kept.Label == 's').mean():.0%} of those are signal")
