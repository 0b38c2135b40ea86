"""Writes `0.1.0.tar.gz`: what a release stored, and what it answered. Run it with that release installed.

python tests/released/make.py tests/released/0.1.0.tar.gz
"""

import io
import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

from running import ARROW, Server, stream

import eventsieve as es

FEATURES = ["x", "y", "z"]
MODELS = {
    "logistic": {"kind": "logistic", "label": "signal"},
    "polynomial": {"kind": "logistic", "label": "signal", "degree": 2, "scale": "quantile"},
    "classes": {"kind": "logistic", "label": "site"},
    "formulas": {"kind": "logistic", "label": "signal", "features": ["x * y", "sum(hits)", "site", "gappy"]},
    "knn": {"kind": "knn", "label": "signal", "k": 5},
    "linear": {"kind": "linear", "label": "z", "features": ["x", "y"]},
    "knn-distance": {"kind": "knn-distance", "k": 3},
    "pca": {"kind": "pca", "components": 2},
    "ica": {"kind": "ica"},
    "kmeans": {"kind": "kmeans", "k": 3},
    "mixture": {"kind": "mixture", "k": 2},
}
FIRST_MENU = {"id": "event", "paths": {"high": {"when": "x > 2"}, "zero_bias": {"prescale": 20}}}
MENU = {
    "id": "event",
    "time": "time",
    "models": {"m": "logistic"},
    "define": {"radius": "hypot(x, y)"},
    "store": ["radius"],
    "paths": {
        "signal": {"when": "x > -1 and m.score >= 0.9"},
        "best": {"rank": "m.score", "keep": "2/s"},
        "repeat": {"when": "y > 1", "once_per": {"key": "account", "within": "1d"}},
        "capped": {"when": "z > 0", "max_rate": "1/s"},
        "gappy": {"when": "gappy > 2"},
        "zero_bias": {"prescale": 20},
    },
}
#: Flat events, drawn by their position.
FLAT_MENU = {"paths": {"high": {"when": "x > 1.5"}, "some": {"prescale": 10}}}
#: Their answers depend on nothing but what is stored.
ROUTES = [
    "/v1/models",
    "/v1/models/logistic@1",
    "/v1/triggers",
    "/v1/triggers/rich/history",
    "/v1/triggers/rich/thresholds",
    "/v1/triggers/rich/efficiency",
    "/v1/triggers/rich/rates",
    "/v1/triggers/flat/rates",
    "/v1/triggers/gone/rates",
]
PAGES = {
    "rich": {"name": "rich"},
    "rich-best": {"name": "rich", "path": "best"},
    "rich-errors": {"name": "rich", "errors": True},
    "flat": {"name": "flat"},
    "gone": {"name": "gone"},
}


def events(number, count=400):
    """The batch of that number, from a stream of ten events a second."""
    random = np.random.default_rng(number)
    signal = random.random(count) < 0.2
    x, y, z = random.standard_normal((3, count)) + 1.5 * signal
    ids = number * count + np.arange(count)
    return pa.table(
        {
            "event": ids,
            "time": ids / 10,
            "account": [f"account {n}" for n in random.integers(0, 150, count)],
            "site": pa.array(random.choice(["north", "south", "east"], count)).dictionary_encode(),
            "x": x.astype(np.float32),
            "y": y,
            "z": z,
            "gappy": pa.array(random.standard_normal(count), mask=random.random(count) < 0.02),
            "hits": [random.random(n).tolist() for n in random.integers(0, 4, count)],
            "signal": signal,
        }
    )


def post(server, name, number):
    """Send a batch with a key of its own, and return the answer."""
    table = events(number)
    body = stream(table if name == "rich" else table.select(FEATURES))
    headers = ARROW | {"Idempotency-Key": f"{name}-{number}"}
    return server.http.post(f"/v1/triggers/{name}/events", content=body, headers=headers).raise_for_status()


def onnx_model():
    import lightgbm
    from onnxmltools import convert_lightgbm
    from onnxmltools.convert.common.data_types import FloatTensorType

    table = events(100)
    trees = lightgbm.LGBMClassifier(n_estimators=3, num_leaves=4, verbose=-1)
    trees.fit(np.column_stack(table.select(FEATURES).columns), np.array(table["signal"], int))
    graph = convert_lightgbm(trees, initial_types=[("input", FloatTensorType([None, 3]))])
    return es.from_onnx(graph.SerializeToString(), FEATURES)


def save_models(folder):
    models = {name: es.train(events(100), **{"features": FEATURES, "cv": 2} | own) for name, own in MODELS.items()}
    for name, model in (models | {"onnx": onnx_model()}).items():
        model.save(folder / f"{name}.sieve")
        (folder / f"{name}.json").write_text(json.dumps({"card": model.card, "digest": model.digest}))
        (folder / f"{name}.arrows").write_bytes(stream(model.score(events(101, 50))))


def fill(server, models):
    client = server.client
    client.upload("logistic", models / "logistic.sieve")
    client.upload("near", models / "knn.sieve")
    client.activate("rich", FIRST_MENU)
    client.activate("flat", FLAT_MENU)
    client.activate("gone", FLAT_MENU)
    post(server, "rich", 0)
    client.activate("rich", MENU)
    for number in range(1, 5):
        post(server, "rich", number)
        post(server, "flat", number)
        if number == 2:
            client.archive("rich")
    post(server, "gone", 1)
    server.http.delete("/v1/triggers/gone").raise_for_status()
    client.label("rich", client.read("rich").select(["event", "signal"]))


def record(server, folder):
    """What is stored, and then what becomes of more events, which shows the state of budgets, cooldowns and draws."""
    answers = {route: server.http.get(route).raise_for_status().json() for route in ROUTES}
    for name, query in PAGES.items():
        (folder / f"{name}.arrows").write_bytes(stream(server.client.read(**query)))
    answers |= {f"{name}-{n}": post(server, name, n).json() for name in ("rich", "flat") for n in (4, 5)}
    answers["replay"] = server.client.replay("rich")
    (folder / "answers.json").write_text(json.dumps(answers, indent=1))


def main(target):
    with tempfile.TemporaryDirectory() as scratch:
        models, data, answers = (Path(scratch, name) for name in ("models", "data", "answers"))
        models.mkdir()
        answers.mkdir()
        save_models(models)
        with Server(data, archive_seconds=1e9) as server:
            fill(server, models)
        with Server(shutil.copytree(data, Path(scratch, "copy")), archive_seconds=1e9) as server:
            record(server, answers)
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
            for folder in (models, data, answers):
                archive.add(folder, folder.name)
    Path(target).write_bytes(packed.getvalue())


if __name__ == "__main__":
    main(sys.argv[1])
