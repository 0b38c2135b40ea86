"""Late labels, and what they say of precision and efficiency."""

import json

import numpy as np
import pyarrow as pa
import pytest
from running import Server, cli, eventually
from scipy import stats

import eventsieve as es
from eventsieve.filters.menu.loading import load_menu
from eventsieve.service.monitor.efficiency import EfficiencyEstimate
from eventsieve.service.monitor.kept_index import ROW, Group

MENU = {"id": "id", "paths": {"high": {"when": "x > 2"}, "zero_bias": {"prescale": 20}}}


def events(count, seed=0, share=0.05):
    random = np.random.default_rng(seed)
    signal = random.random(count) < share
    x, y = random.standard_normal((2, count)) + [[2.5], [1.0]] * signal
    return pa.table({"id": np.arange(count) + seed * count, "x": x, "y": y, "truth": signal})


def labels_of(table):
    return table.select(["id", "truth"])


def test_precision_and_efficiency_against_the_truth(server, name):
    client, table = server.client, events(100_000)
    client.activate(name, MENU)
    client.send(name, table)
    assert client.efficiency(name)["note"] == "no kept event has a label yet"
    kept = client.read(name)
    answer = client.label(name, labels_of(table))
    assert (answer["received"], answer["labelled"], answer["unknown"]) == (100_000, len(kept), 100_000 - len(kept))
    assert [event["id"] for event in answer["unknown_ids"]] == np.setdiff1d(table["id"], kept["id"])[:20].tolist()

    report, signal, high = client.efficiency(name), np.array(table["truth"]), np.array(table["x"]) > 2
    own, hits = report["paths"]["high"], int((signal & high).sum())
    assert (report["basis"], report["note"], report["labelled_share"]) == ("all kept events", None, 1)
    assert (own["positives"], own["precision"]) == (hits, hits / high.sum())
    assert own["precision_interval"] == pytest.approx(stats.binomtest(hits, high.sum()).proportion_ci())
    assert own["efficiency"] == pytest.approx(hits / np.array(kept["sieve_weight"])[np.array(kept["truth"])].sum())
    for figures, truth in [(own, hits / signal.sum()), (report["paths"]["zero_bias"], 1 / 20)]:
        low, top = figures["efficiency_interval"]
        assert 0.75 * truth < low < truth < top < 1.3 * truth
    assert report["efficiency"] > own["efficiency"]

    client.send(name, events(100_000, 1))  # Their labels have yet to come.
    assert client.efficiency(name, 3600) == report | {"kept_since": client.rates(name)["kept"] - len(kept)}


def test_an_efficiency_needs_a_zero_bias_sample_labelled_fully_or_at_random(server, name):
    client, table = server.client, events(100_000)
    client.activate(name, MENU)
    client.send(name, table)
    truth = np.mean(np.array(table["x"])[np.array(table["truth"])] > 2)
    high, blind = (labels_of(client.read(name, path=path)) for path in MENU["paths"])

    def covered(basis):
        report = client.efficiency(name)
        low, top = report["paths"]["high"]["efficiency_interval"]
        return report["basis"] == basis and truth - 0.25 < low < truth < top < truth + 0.25

    client.label(name, high)
    for more in (high, blind[::3]):
        client.label(name, more)
        report = client.efficiency(name)
        assert "labelled neither fully nor at random" in report["note"]
        assert report["efficiency"] is report["paths"]["high"]["efficiency"] is None
        assert report["paths"]["high"]["precision"] > 0.5
        assert (report["paths"]["zero_bias"]["precision"] is None) == (more is high)
    client.label(name, blind[::3], random=True)
    assert covered("all kept events")
    client.label(name, {"id": high["id"], "label": pa.nulls(len(high))})
    client.label(name, blind)
    assert covered("the zero-bias sample")
    client.label(name, high[::10], random=True)
    assert covered("all kept events")

    client.activate(name, MENU | {"paths": {"high": {"when": "x > 3"}}})
    client.send(name, later := events(100_000, 1))
    client.label(name, labels_of(later))
    assert "no zero-bias path" in client.efficiency(name)["note"]
    assert client.efficiency(name, menu=report["menu"])["efficiency"] > 0


def test_incoming_weights_count(server, name):
    table = events(100_000)
    weights = np.where(np.array(table["x"]) > 2, 1.0, 4.0)
    server.client.activate(name, MENU | {"weight": "w"})
    server.client.send(name, table.append_column("w", [weights]))
    server.client.label(name, labels_of(table))
    low, high = server.client.efficiency(name)["paths"]["high"]["efficiency_interval"]
    signal = weights[np.array(table["truth"])]
    assert high - 0.15 < low < (signal == 1).sum() / signal.sum() < high


def test_the_last_label_wins_in_any_format_and_across_a_restart(tmp_path):
    big = 2**64 - 1
    table = pa.table({"run": ["a", "a", "007"], "event": pa.array([big, big - 1, 5], pa.uint64())})
    (file := tmp_path / "labels.csv").write_text(f"Run;Event;Label\na;{big};h\n007;5;h\n7;5;g\na;{big};g\n")
    with Server(tmp_path / "data", env={"EVENTSIEVE_ARCHIVE_SECONDS": "0.1"}) as server:
        server.client.activate("t", {"id": ["run", "event"], "paths": {"all": {}}})
        server.client.send("t", table)
        refusal = cli("label", "t", file, "--url", server.url, status=1).stderr
        assert "say which is the signal" in refusal
        answer = json.loads(cli("label", "t", file, "--positive", "g", "--url", server.url).stdout)
        assert answer == {"received": 4, "labelled": 2, "unknown": 1, "unknown_ids": [{"run": "7", "event": 5}]}
        assert server.client.efficiency("t")["precision"] == 1 / 2
        body = [{"run": "007", "event": 5, "class": "G "}, {"run": "a", "event": big - 1, "class": "h"}]
        assert server.http.post("/v1/triggers/t/labels", json=body).json()["labelled"] == 2
        report = server.client.efficiency("t")
        assert (report["precision"], report["efficiency"]) == (2 / 3, 1)
        assert server.client.efficiency("t", positive="h")["precision"] == 1 / 3
        assert "no event has the label" in server.client.efficiency("t", positive="gamma")["note"]
        eventually(lambda: list(tmp_path.rglob("*.parquet")))
    with Server(tmp_path / "data", env={"EVENTSIEVE_TOKEN": "admin", "EVENTSIEVE_INGEST_TOKEN": "in"}) as server:
        with es.Client(server.url, "admin") as admin, es.Client(server.url, "in") as labeller:
            assert admin.efficiency("t") == report
            assert labeller.label("t", table.append_column("label", [["g"] * 3]))["labelled"] == 3
            with pytest.raises(es.SieveError, match="admin"):
                labeller.retrain("t")
        assert "3 of 3" in cli("efficiency", "t", "--url", server.url, "--token", "admin").stdout


@pytest.mark.parametrize(
    ("menu", "body", "cause"),
    [
        ({"paths": {"p": {}}}, [{"id": 1, "label": 1}], "has no `id`"),
        (MENU, [{"event": 1, "label": 1}], 'no column "id"'),
        (MENU, [{"id": 1}], 'need a column named "label"'),
        (MENU, [{"id": 1, "a": 1, "b": 0}], "say which of"),
        (MENU, [{"id": 1, "label": 0.5}], "a label is text, a whole number"),
        (MENU, [{"id": i, "label": i} for i in range(2000)], "more than 1,000 different"),
    ],
)
def test_bad_labels_are_refused_with_the_cause(server, name, menu, body, cause):
    server.client.activate(name, menu)
    answer = server.http.post(f"/v1/triggers/{name}/labels", json=body)
    assert (answer.status_code, cause in answer.json()["detail"]) == (422, True), answer.text


def test_retraining_uses_the_weights_and_activates_nothing(server, name):
    client, table = server.client, events(200_000)
    client.train(name, events(2000, 9, share=0.5), label="truth", features=["x", "y"], C=10, cv=0)
    active = client.activate(
        name, MENU | {"models": {"m": name}, "paths": MENU["paths"] | {"high": {"when": "m.score > 0.9"}}}
    )
    client.send(name, table.drop_columns("truth"))
    with pytest.raises(es.SieveError, match="nothing to train on"):
        client.retrain(name)
    client.label(name, labels_of(table))
    card = client.retrain(name)
    assert (card["version"], card["features"], card["C"], card["weight"]) == (2, ["x", "y"], 10, "sieve_weight")
    assert client.menu(name) == active
    # Signal is over a third of the kept events, and a twentieth of the stream, which the weights bring back.
    assert np.mean(client.score(name, table)["score"]) == pytest.approx(0.05, rel=0.1)
    options = ["--option", "kind=knn", "--option", "k=7", "--option", "cv=0"]
    card = json.loads(cli("retrain", name, "m", *options, "--url", server.url).stdout)
    assert (card["version"], card["kind"], card["k"]) == (3, "knn", 7)
    with pytest.raises(es.SieveError, match='no query parameter "kk"'):
        client.retrain(name, kk=1)


def simulated(random, signals, efficiency, prescale, labelled):
    """The index of a stream's kept events, drawn as a trigger would; and the share of its signal that `high` kept."""
    counts = []
    for total, passing in [(signals, efficiency), (200 * prescale, 0.2 / prescale)]:
        high = random.binomial(total, passing)
        both = random.binomial(high, 1 / prescale)
        counts += [high - both, both, random.binomial(total - high, 1 / prescale)]
    rows = np.zeros(sum(counts), ROW)
    rows["group"], rows["label"] = np.repeat([0, 1, 2] * 2, counts), np.repeat([1] * 3 + [2] * 3, counts)
    rows["incoming"], rows["zero_bias"] = 1, prescale * (rows["group"] > 0)
    rows["weight"] = np.where(rows["group"] == 2, prescale, 1)
    rows["random"] = random.random(len(rows)) < np.array(labelled)[rows["group"]]
    rows["label"] *= rows["random"]
    return rows, (counts[0] + counts[1]) / signals


@pytest.mark.parametrize("labelled", [(1, 1, 1), (0.2, 0.2, 0.2), (0, 1, 1)])
@pytest.mark.parametrize(
    ("signals", "efficiency", "prescale"),
    [(200, 0.8, 1), (2000, 0.9, 10), (1000, 0.5, 10_000), (10_000, 0.1, 10_000), (100_000, 0.02, 10_000)],
)
@pytest.mark.parametrize("streams", [300, pytest.param(10_000, marks=pytest.mark.soak)])
def test_efficiency_intervals_cover(signals, efficiency, prescale, labelled, streams):
    menu = load_menu({"paths": {"high": {"when": "x > 2"}, "zero_bias": {"prescale": prescale}}})
    groups = [Group("", paths) for paths in [("high",), ("high", "zero_bias"), ("zero_bias",)]]
    random, covered, widths = np.random.default_rng(signals), [], []
    for _ in range(streams):
        rows, realised = simulated(random, signals, efficiency, prescale, labelled)
        if interval := EfficiencyEstimate(rows, groups, menu, 1).of({"high"})["efficiency_interval"]:
            covered.append([interval[0] <= truth <= interval[1] for truth in (efficiency, realised)])
            widths.append(interval[1] - interval[0])
    # Intervals that cover exactly 95% of the time would fail this once in a hundred.
    assert np.sum(np.logical_not(covered), 0).max() <= stats.binom.ppf(0.99, len(covered), 0.05)
    assert len(covered) > 10
    assert np.median(widths) < 0.2 or signals < 100 * prescale or labelled != (1, 1, 1)


def test_a_prescale_of_10000_that_has_seen_no_miss_claims_little(server, name):
    """Half the signal is lost, and the zero-bias sample is too small to show it."""
    random, intervals = np.random.default_rng(0), []
    for seed in range(12):
        signal = random.random(200_000) < 0.002
        table = pa.table({"id": np.arange(200_000), "x": signal * random.random(200_000), "truth": signal})
        paths = {"high": {"when": "x > 0.5"}, "zero_bias": {"prescale": 10_000}}
        server.client.activate(name, {"id": "id", "seed": seed, "paths": paths})
        after = server.client.rates(name)["kept"]
        server.client.send(name, table)
        server.client.label(name, labels_of(server.client.read(name, after)))
        own = server.client.efficiency(name)["paths"]["high"]
        intervals.append([own["efficiency"], *own["efficiency_interval"]])
    estimates, lows, highs = np.transpose(intervals)
    assert np.median(estimates) == 1
    assert (lows < 0.01).all()
    assert (highs > 0.5).mean() > 0.9


@pytest.mark.parametrize("labelled_first", [False, True])
def test_a_repeat_is_the_same_event_and_counts_once_for_its_path(tmp_path, labelled_first):
    table = events(4000, share=0.3)
    table = table.append_column("gappy", pa.array(np.array(table["x"]), mask=np.arange(4000) % 2 == 0))
    truth = np.array(table["truth"])
    mended = (np.array(table["x"]) > 2) & (np.arange(4000) % 2 == 0)

    def menu(when):
        return {"id": "id", "paths": {"high": {"when": when}, "zero_bias": {"prescale": 1}}}

    def check(client):
        own = client.efficiency("t", menu=second)
        assert own["kept"] == own["paths"]["high"]["kept"] == own["paths"]["high"]["labelled"] == mended.sum()
        assert own["paths"]["high"]["precision"] == pytest.approx(truth[mended].mean())
        assert (own["efficiency"], "were replayed" in own["note"]) == (None, True)
        assert (client.efficiency("t")["menu"], client.efficiency("t")["kept"]) == (first, 4000)

    with Server(tmp_path) as server:
        client = server.client
        first = client.activate("t", menu("gappy > 2"))["menu"]
        client.send("t", table)
        if labelled_first:
            client.label("t", labels_of(table))
        second = client.activate("t", menu("x > 2"))["menu"]
        assert client.replay("t")["paths"]["high"] == mended.sum()
        if not labelled_first:
            assert client.label("t", labels_of(table))["labelled"] == 4000
        check(client)
        assert [event["seq"] for event in server.http.get("/v1/triggers/t/newest?limit=3").json()] == [4000, 3999, 3998]
        assert server.http.get("/v1/triggers/t/explain/4001").json()["conditions"]["high"][0]["value"] is True
        assert client.backtest("t", menu("x > 2"))["events"] == 4000
        assert client.backtest("t", menu("x > 2"), path="high")["events"] == (np.array(table["x"]) > 2).sum()
        client.upload("m", es.train(table, label="truth", features=["x"], cv=0))
        if labelled_first:
            assert client.retrain("t", "m")["events"] == 4000
    with Server(tmp_path) as server:
        check(server.client)


def test_replayed_events_do_not_change_the_efficiency_of_the_menu_that_replayed_them(server, name):
    client = server.client
    later = events(20_000, seed=1)
    client.activate(name, MENU | {"paths": MENU["paths"] | {"high": {"when": "z > 2"}}})
    client.send(name, events(20_000).append_column("z", pa.nulls(20_000, "float64")))
    for trigger in (name, f"{name}-alone"):
        client.activate(trigger, MENU)
        client.replay(trigger)
        client.send(trigger, later)
        client.label(trigger, labels_of(pa.concat_tables([events(20_000), later])))
    replayed, alone = (client.efficiency(trigger)["paths"]["high"] for trigger in (name, f"{name}-alone"))
    assert replayed["kept"] == client.rates(name)["paths"]["high"]["kept"] > alone["kept"]
    for figure in ("efficiency", "efficiency_interval"):
        assert replayed[figure] == pytest.approx(alone[figure])
