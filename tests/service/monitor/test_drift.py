"""Drift of features and scores, the sample that it is measured on, and the paths' bands."""

import itertools
import json

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv
from running import cli
from scipy import stats

import eventsieve as es
from eventsieve.service.monitor.bands import judge
from eventsieve.service.monitor.drift import Drift

MENU = {"models": {"m": "m"}, "paths": {"p": {"when": "m.score > 0.999"}}}


def events(count, seed=0, share=0.001, shift=0.0, spread=1.0):
    random = np.random.default_rng(seed)
    signal = random.random(count) < share
    x, y = random.standard_normal((2, count), np.float32)
    return pa.table(
        {"x": x + 2 * signal, "y": spread * y + shift + signal, "n": random.poisson(1, count), "truth": signal}
    )


@pytest.fixture(scope="module")
def model():
    """Half of its training events are signal, against a thousandth of the stream's."""
    return es.train(events(20_000, 99, share=0.5), label="truth", cv=0)


class Watched:
    def __init__(self, model, menu=MENU):
        self.trigger, self._drift = es.Trigger.sampling(menu, {"m": model}), Drift()

    def after(self, *tables):
        for table in tables:
            self.trigger.run(table)
        return self._drift.update(self.trigger)["m"]


def test_a_hundred_million_unshifted_events_raise_nothing_and_a_shift_does(model):
    watched, reports = Watched(model), []
    for seed in range(100):
        reports.append(watched.after(events(1_000_000, seed)))
    assert {report["status"] for report in reports} == {"ok"}
    assert max(report["mix"]["True"] for report in reports) < 0.05
    report = [watched.after(events(1_000_000, seed, shift=-0.5)) for seed in range(4)][-1]
    assert report["status"] == "drifted"
    assert [name for name in "xyn" if report["features"][name]["drifted"]] == ["y"]


@pytest.mark.parametrize(
    ("change", "drifted"),
    [({"spread": 2}, True), ({"shift": 0.6}, True), ({"shift": 0.1}, False), ({"share": 0.9}, False)],
)
def test_drift_goes_by_the_size_of_the_effect(model, change, drifted):
    watched = Watched(model)
    report = [watched.after(events(100_000, seed, **change)) for seed in range(4)][-1]
    assert report["features"]["y"]["drifted"] == (report["status"] == "drifted") == drifted
    if "spread" in change:
        expected = stats.ks_2samp(events(100_000)["y"], events(100_000, 1, **change)["y"]).statistic
        low, high = report["features"]["y"]["distance_interval"]
        assert low < expected < high


@pytest.mark.parametrize("options", [{"kind": "logistic"}, {"kind": "knn", "vote": "distance"}])
def test_real_events_with_categories_and_little_signal_raise_nothing(data, options):
    table = csv.read_csv(data / "bank.csv", parse_options=csv.ParseOptions(delimiter=";"))
    shuffled, random = table.take(np.random.default_rng(0).permutation(len(table))), np.random.default_rng(1)
    watched, rest = Watched(es.train(shuffled[:3000], label="y", positive="yes", cv=0, **options)), shuffled[3000:]
    background = rest.filter((np.array(rest["y"]) == "no") | (random.random(len(rest)) < 0.01))
    assert [watched.after(background)["status"] for _ in range(4)] == ["ok"] * 4
    earliest = [watched.after(table[:10_000]) for _ in range(12)][-1]  # The file is in order of time.
    assert earliest["features"]["contact"]["drifted"]


def test_missing_values_are_drift_and_a_few_events_are_not(model):
    watched = Watched(model)
    assert watched.after(events(20, shift=3))["status"] == "learning"
    table = events(10_000)
    report = watched.after(table.set_column(2, "n", pa.array(np.array(table["n"]), mask=np.arange(10_000) % 3 == 0)))
    assert report["features"]["n"]["drifted"]
    assert report["features"]["n"]["missing_share"] == pytest.approx(1 / 3, abs=0.05)


@pytest.mark.parametrize("extra", [{}, {"text": "a"}, {f"c{i}": 0.0 for i in range(70)}])
def test_the_sample_is_even_however_the_stream_is_batched(model, extra):
    """The stream is sorted, and its batches grow from one event to many."""
    trigger, count = es.Trigger.sampling(MENU, {"m": model}), 100_000
    table = events(count).set_column(0, "x", [np.arange(count) / count])
    for name, value in extra.items():
        table = table.append_column(name, pa.repeat(value, count))
    (batch,), sampled = table.to_batches(), []
    edges = [*range(2000), *range(2000, 20_000, 100), 20_000, count]
    for _ in range(3):
        for start, end in itertools.pairwise(edges):
            trigger.run(batch[start:end])
        sampled += [np.array(part.events.arrow["x"]) for part in trigger.sample.close_period()]
    sampled = np.concatenate(sampled)
    assert len(sampled) == pytest.approx(3000, rel=0.05)
    assert stats.kstest(sampled, "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    ("recent", "status"), [(1, "ok"), (1.3, "ok"), (3, "high"), (0.3, "low"), (0, "silent"), (None, "idle")]
)
def test_a_path_that_leaves_its_band(recent, status):
    seen = [10**6] * 50 + [0 if recent is None else 10**6] * 2
    kept = np.random.default_rng(0).binomial(seen, [1e-3] * 50 + [1e-3 * (recent or 0)] * 2)
    assert judge(seen, kept.tolist())["status"] == status


@pytest.mark.parametrize(("share", "wander"), [(1e-7, 0), (1e-5, 0), (1e-2, 0), (1e-2, 0.5)])
def test_a_steady_path_stays_in_its_band(share, wander):
    """Also one that is very rare, or that follows the time of day."""
    random = np.random.default_rng(1)
    seen = random.integers(10**5, 10**7, 900)
    kept = random.binomial(seen, share * (1 + wander * np.sin(np.arange(900) * 2 * np.pi / 288)))
    statuses = {judge(seen[at : at + 288].tolist(), kept[at : at + 288].tolist())["status"] for at in range(0, 600, 4)}
    assert statuses == {"ok"}


def test_drift_and_silence_through_the_service(server, name, model):
    client = server.client
    client.upload(name, model)
    client.activate(name, {"models": {"m": name}, "paths": {"m": {"when": "m.score > 0.9"}, "up": {"when": "y > 1"}}})
    client.send(name, events(50_000))
    report = client.drift(name)
    assert (report["drifted"], report["models"]["m"]["status"]) == (False, "ok")
    server.skip(1.1)
    client.send(name, events(50_000, shift=-9))
    report = json.loads(cli("drift", name, "--step", 1, "--json", "--url", server.url).stdout)
    assert (report["drifted"], report["models"]["m"]["status"]) == (True, "drifted")
    assert report["paths"]["up"]["status"] == "silent"
    assert "drifted" in cli("drift", name, "--url", server.url).stdout
    assert f'eventsieve_model_drifted{{model="m",trigger="{name}"}} 1.0' in server.http.get("/metrics").text
