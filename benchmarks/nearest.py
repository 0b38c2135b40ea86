"""Exact kNN with k = 15 against the fastest exact peer on each set, from an Arrow table to scores or kept events."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import common
import numpy as np
import pyarrow as pa
from common import CORES, HERE, ONE_THREAD, Row, environment, note, pinned

import eventsieve as es

K, HELD_OUT, EVENTS = 15, 2000, 20_000


def sets():
    """Each set's name, points and labels, with 1 for the signal."""
    random = np.random.default_rng(0)
    labels = random.random(102_000) < 0.02
    yield "Gaussian", random.normal(size=(len(labels), 28)) + 0.6 * labels[:, None], labels
    if not (folder := os.environ.get("EVENTSIEVE_TEST_DATA")):
        note("EVENTSIEVE_TEST_DATA is not set, so only the Gaussian set is timed")
        return
    magic = np.loadtxt(Path(folder, "magic04.data"), delimiter=",", converters={10: lambda label: label == "g"})
    yield "MAGIC", magic[:, :-1], magic[:, -1]
    for name, file, skipped in [("HTRU2", "htru2.csv", 1), ("spambase", "spambase.data", 0)]:
        table = np.loadtxt(Path(folder, file), delimiter=",", skiprows=skipped)
        yield name, table[:, :-1], table[:, -1]
    higgs = np.loadtxt(Path(folder, "higgs.tsv"))
    yield "HIGGS", higgs[:, 1:], higgs[:, 0]
    for name in ("cover", "aloi", "mnist", "http"):
        arrays = np.load(Path(folder, f"{name}.npz"))
        yield name, arrays["X"], arrays["y"]


def table_of(points):
    return pa.table({f"x{j}": np.ascontiguousarray(column, np.float32) for j, column in enumerate(points.T)})


def prepare(points, labels):
    """A model, its training data as the peers get it, held-out events, and a menu that keeps at most 1% of them."""
    random, points, labels = np.random.default_rng(1), points.astype(np.float32), labels.astype(int)
    held, inside = np.split(random.permutation(len(points)), [HELD_OUT])
    model = es.train(table_of(points[inside]).append_column("y", [labels[inside]]), kind="knn", label="y", k=K, cv=0)
    scores = model.score(table_of(points[held]))["score"].to_numpy()
    # The lowest cut that passes under 0.8% of the background, on a stream that is 0.2% signal.
    background = labels[held] == 0
    cut = next((votes / K for votes in range(1, K) if (scores[background] >= votes / K).mean() < 0.008), 1.0)
    passes = background & (scores >= cut)
    chances = np.where(background, 0.998 / background.sum(), 0.002 / max((~background).sum(), 1))
    chances[passes] *= min(1, 0.007 / max(chances[passes].sum(), 1e-9))
    stream = held[random.choice(len(held), EVENTS, p=chances / chances.sum())]
    events = held[random.integers(len(held), size=EVENTS)]
    scaled = (points - model.features.centre) * model.features.scale
    return (
        model,
        cut,
        {"points": scaled[inside], "labels": labels[inside]},
        [(points[rows], scaled[rows]) for rows in (events, stream)],
    )


def peers(training, queries):
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, queries=queries, **training)
        command = pinned(environment("knn") / "bin" / "python", HERE / "peers" / "knn.py", file.name, K)
        return json.loads(subprocess.check_output(command, env=os.environ | ONE_THREAD))


def scikit_learn(training, queries):
    from sklearn.neighbors import KNeighborsClassifier

    peer = KNeighborsClassifier(K).fit(training["points"], training["labels"])
    return {"scikit-learn": 2000 / common.race(lambda: peer.predict_proba(queries[:2000]), seconds=0)[0]}


def benchmark(everyone):
    ratios = {"scores": [], "decisions": []}
    for name, points, labels in sets():
        model, cut, training, ((events, queries), (stream, _)) = prepare(points, labels)
        trigger = es.Trigger({"models": {"m": "m"}, "paths": {"p": {"when": f"m.score >= {cut!r}"}}}, {"m": model})
        events, stream, shape = table_of(events), table_of(stream), "{:,} x {}".format(*training["points"].shape)
        rates = (peers if everyone else scikit_learn)(training, queries)
        peer, kept = max(rates, key=rates.get), trigger.run(stream).counts["kept"] / EVENTS
        times = common.race(lambda m=model, e=events: m.score(e), lambda t=trigger, s=stream: t.run(s).kept)
        scores = Row(f"kNN scores, {name} {shape}", EVENTS / times[0], rates[peer], peer, 2 if everyone else None)
        decisions = Row(f"kNN decisions, {name}, {kept:.2%} kept", EVENTS / times[1], rates[peer], peer)
        for kind, row in zip(ratios, (scores, decisions), strict=True):
            ratios[kind].append(row.ratio)
            yield row
        if name == "MAGIC":
            yield Row("kNN scores, MAGIC", scores.ours, rates["scikit-learn"], "scikit-learn", 10)
            yield two_threads(model, events)
    for kind, target in [("scores", 4), ("decisions", 10)]:
        yield Row(
            f"kNN {kind}, geometric mean",
            np.exp(np.log(ratios[kind]).mean()),
            1,
            "",
            target if everyone else None,
            "/s",
        )


def two_threads(model, events):
    """The pool's size is fixed at start, so each count gets a process."""
    code = (
        "import sys, timeit, eventsieve as es, pyarrow as pa\n"
        "model, events = es.load_model(sys.argv[1] + '/model'), pa.ipc.open_file(sys.argv[1] + '/events').read_all()\n"
        "print(len(events) / sorted(timeit.repeat(lambda: model.score(events), number=1, repeat=9))[4])"
    )
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        with pa.ipc.new_file(Path(folder, "events"), events.schema) as writer:
            writer.write_table(pa.concat_tables([events] * 5).combine_chunks())
        rates = [
            float(subprocess.check_output(pinned(sys.executable, "-c", code, folder, cores=CORES[:n]))) for n in (2, 1)
        ]
    return Row("kNN scores on two threads, MAGIC", *rates, "one thread", 1.8)
