"""Backtests, explanations, replay and rollback."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from naive import blobs, table_of
from running import cli

import eventsieve as es

ACTIVE = {"id": "n", "paths": {"high": {"when": "x > 0.9"}, "zero_bias": {"prescale": 20}}}
CANDIDATE = {
    "id": "n",
    "paths": {
        "high": {"when": "y > 0.5 and x > 0.8"},
        "some": {"when": "y > 0.7", "prescale": 10},
        "best": {"rank": "y", "keep": "20/s"},
        "zero_bias": {"prescale": 20},
    },
}


def events(count, seed=0):
    random = np.random.default_rng(seed)
    return pa.table({"n": seed * count + np.arange(count), "x": random.random(count), "y": random.random(count)})


def test_a_backtest_multiplies_chances():
    table = events(50_000)
    x, y = table["x"].to_numpy(), table["y"].to_numpy()
    report = es.Trigger(CANDIDATE).backtest(table, input_rate=1000, against=es.Trigger(ACTIVE))
    paths, high = report["paths"], (y > 0.5) & (x > 0.8)
    assert [paths[name]["hz"] for name in paths] == pytest.approx([1000 * high.mean(), 100 * (y > 0.7).mean(), 20, 50])
    assert paths["best"]["threshold"] == pytest.approx(np.quantile(y, 0.98), abs=1e-3)
    assert paths["high"]["overlap"]["some"] == pytest.approx((high & (y > 0.7)).mean() / 10)
    for point in paths["high"]["curve"]["points"]:
        assert point["share"] == pytest.approx(((y > 0.5) & (x >= point["threshold"])).mean())
    new = np.where(high | (y > paths["best"]["threshold"]), 1, 1 - 0.95 * np.where(y > 0.7, 0.9, 1))
    change = new - np.where(x > 0.9, 1, 0.05)
    assert [report[name]["share"] for name in ("kept", "gained", "lost")] == pytest.approx(
        [new.mean(), change.clip(0).mean(), -change.clip(None, 0).mean()]
    )
    assert all(change[example["n"]] < 0 for example in report["lost"]["examples"])


def test_intervals_from_a_zero_bias_sample_cover_the_truth():
    covered, candidate = 0, es.Trigger({"paths": {"p": {"when": "x > 0.95 and y > 0.9"}, "never": {"when": "x > 1"}}})
    for seed in range(60):
        report = candidate.backtest(es.Trigger(ACTIVE).run(events(20_000, seed)).kept, path="zero_bias")
        low, high = report["paths"]["p"]["share_interval"]
        covered += low <= 0.005 <= high
        assert high < 0.025
    assert covered >= 56
    assert report["paths"]["never"]["share_interval"] == pytest.approx([0, 3.69 / report["events"]], rel=0.01)


def test_backtests_agree_through_every_interface(server, name, tmp_path):
    server.client.activate(name, ACTIVE)
    server.client.send(name, events(100_000))
    kept = server.client.read(name)
    expected = es.Trigger(CANDIDATE).backtest(kept, input_rate=1000, against=es.Trigger(ACTIVE), path="zero_bias")
    assert server.client.backtest(name, CANDIDATE, input_rate=1000) == expected | {"sample": "zero_bias"}
    assert server.client.backtest(name, CANDIDATE)["input_hz"] > 0
    pa.parquet.write_table(kept, tmp_path / "kept.parquet")
    for file, menu in [("new.json", CANDIDATE), ("old.json", ACTIVE)]:
        (tmp_path / file).write_text(json.dumps(menu))
    options = ["kept.parquet", "--against", "old.json", "--path", "zero_bias", "--rate", 1000, "--json"]
    assert json.loads(cli("backtest", "new.json", *options, cwd=tmp_path).stdout) == expected
    assert "(gained)" in cli("backtest", "new.json", "--trigger", name, "--url", server.url, cwd=tmp_path).stdout


@pytest.mark.parametrize("column", ["w", "sieve_weight"])
def test_a_trigger_is_backtested_in_events_whatever_they_weigh(server, name, column):
    table = events(50_000)
    table, menu = table.append_column(column, [table["x"].to_numpy() ** 8]), ACTIVE | {"weight": column}
    server.client.activate(name, menu)
    kept = server.client.send(name, table)["paths"]["high"]
    paths = server.client.backtest(
        name, menu | {"paths": ACTIVE["paths"] | {"best": CANDIDATE["paths"]["best"]}}, input_rate=1000
    )["paths"]
    assert paths["high"]["share"] == pytest.approx(kept / 50_000, rel=0.2)
    assert paths["best"]["threshold"] == pytest.approx(0.98, abs=0.01)

    server.client.activate(name, menu | {"paths": {"zero_bias": {"max_rate": "10/s"}}})
    server.client.send(name, table, input_rate=1000)
    with pytest.raises(es.ServiceError, match="came with weights"):
        server.client.backtest(name, menu)


def test_a_backtest_takes_the_rate_from_when_its_sample_was_stored():
    table = events(3000).append_column("sieve_time", pa.array(np.repeat([0, 10, 20], 1000), pa.timestamp("s", "UTC")))
    report = es.Trigger({"paths": {"p": {"once_per": {"key": "n", "within": "1h"}}}}).backtest(table)
    assert [report["input_hz"], report["kept"]["hz"]] == pytest.approx([100, 100])
    assert "upper bound" in report["kept"]["note"]


def test_an_active_menu_can_be_edited_and_sent_back(server, name):
    server.client.activate(name, ACTIVE)
    menu = server.client.menu(name)
    menu["paths"]["high"]["when"] = "x > 0.5"
    assert server.client.activate(name, menu)["paths"] == menu["paths"]
    for body, mend in [("id: npaths: {p: {}}", "--data-binary"), ("menu.yaml", "after an @")]:
        assert mend in server.http.put(f"/v1/triggers/{name}", content=body).json()["detail"]


def test_explain_gives_values_stops_and_reasons(server, name, tmp_path):
    points, labels = blobs()
    table = table_of(points, labels)
    models = {name + kind: es.train(table, label="y", kind=kind, cv=0) for kind in ("logistic", "knn")}
    paths = {
        "cut": {"when": "x0 > -99 and line.score > 1"},
        "rare": {"when": "near.score >= 0", "prescale": 10**9},
        "once": {"once_per": {"key": "y", "within": "1h"}},
        "odd": {"when": "sqrt(-1 - abs(x0)) > 0"},
    }
    menu = {"models": dict(zip(["line", "near"], models, strict=True)), "paths": paths}
    trigger = es.Trigger(menu, models)
    found, scores = trigger.explain(table, row=3), [model.score(table)["score"][3].as_py() for model in models.values()]
    assert [path["stopped_at"] for path in found["paths"].values()] == ["when", "prescale", None, "unknown"]
    assert found["paths"]["cut"]["conditions"] == [
        {"condition": "x0 > -99", "value": True, "inputs": {"x0": points[3, 0]}},
        {"condition": "line.score > 1", "value": False, "inputs": {"line.score": scores[0]}},
    ]
    line, near = found["models"].values()
    assert 1 / (1 + np.exp(-line["intercept"] - sum(line["contributions"].values()))) == pytest.approx(scores[0])
    assert np.mean([neighbour["label"] for neighbour in near["neighbours"]]) == scores[1]
    assert list(near["neighbours"][0]["features"].values()) == pytest.approx(points[3])

    for model_name, model in models.items():
        server.client.upload(model_name, model)
    server.client.activate(name, menu)
    pa.parquet.write_table(table, tmp_path / "events.parquet")
    assert (
        json.loads(cli("explain", name, tmp_path / "events.parquet", "--row", 3, "--url", server.url).stdout) == found
    )
    assert server.client.send(name, table)["paths"]["once"] == 2
    assert server.client.explain(name, table)["paths"]["once"]["stopped_at"] == "once_per"


def test_replay_counts_and_keeps_nothing_twice(server, name):
    table = events(20_000)
    gaps = table.set_column(1, "x", pa.array(table["x"].to_numpy(), mask=np.arange(20_000) % 4 == 0))
    others = {"y": {"when": "y > 0.8"}, "some": {"when": "y < 0.3", "prescale": 3}}
    half, mended = (
        {"id": "n", "paths": {"x": {"when": when}} | others} for when in ("x > 0.5 or n % 8 == 0", "fill(x, 1) > 0.5")
    )
    client = server.client
    client.activate(name, {"id": "n", "paths": {"x": {"when": "x > 0.5"}} | others})
    assert client.send(name, gaps)["errors"] == 5000
    client.activate(name, half)
    assert (client.replay(name)["errors"], client.read(name, errors=True).num_rows) == (2500, 2500)
    client.activate(name, mended)
    assert json.loads(cli("replay", name, "--url", server.url).stdout)["replayed"] == 2500
    assert client.replay(name)["replayed"] == client.read(name, errors=True).num_rows == 0

    expected, kept, rates = es.Trigger(mended).run(gaps), client.read(name), client.rates(name)
    assert sorted(kept["n"].to_pylist()) == expected.kept["n"].to_pylist()
    assert (rates["seen"], rates["kept"], rates["errors"]) == (20_000, expected.counts["kept"], 5000)
    for path, counts in expected.counts["paths"].items():
        assert (rates["paths"][path]["passed"], rates["paths"][path]["kept"]) == (counts["passed"], counts["kept"])
    assert kept["sieve_weight"].to_numpy().sum() == pytest.approx(
        expected.kept["sieve_weight"].to_numpy().sum(), rel=0.02
    )


def test_replay_goes_past_events_that_lack_a_new_column(server, name):
    server.client.activate(name, {"paths": {"p": {"when": "x > 0"}}})
    server.client.send(name, [pa.table({"x": pa.nulls(1)})])
    server.client.activate(name, {"paths": {"p": {"when": "fill(x, y) > 0"}}})
    assert server.client.replay(name)["errors"] == 1


def test_rollback_brings_back_a_menu_with_its_deleted_model(server, name):
    table, client = table_of(*blobs()), server.client
    client.upload(name, es.train(table, label="y", cv=0))
    first = client.activate(name, {"models": {"m": name}, "paths": {"p": {"when": "m.score > 0.5"}}})
    before = client.send(name, table)
    with pytest.raises(es.ServiceError, match="no earlier menu"):
        client.rollback(name)
    second = client.activate(name, {"paths": {"all": {}}})
    server.http.delete(f"/v1/models/{name}").raise_for_status()
    assert json.loads(cli("rollback", name, "--url", server.url).stdout) == first
    assert client.send(name, [table]) == before
    assert client.rollback(name, to=2) == second
    history = json.loads(cli("history", name, "--url", server.url).stdout)
    assert [entry["menu"] for entry in history] == [first["menu"], second["menu"]] * 2


@pytest.mark.parametrize("archived", [False, True])
def test_a_mended_path_has_all_its_events_after_a_replay(server, name, archived):
    client, ids = server.client, np.arange(1000)
    client.activate(name, {"id": "n", "paths": {"mended": {"when": "x > 0"}, "half": {"prescale": 2}}})
    half = client.send(name, pa.table({"n": ids, "x": pa.nulls(1000, pa.float64())}))["kept"]
    client.activate(name, {"id": "n", "paths": {"mended": {"when": "fill(x, 1) > 0"}, "half": {"prescale": 2}}})
    assert client.replay(name)["kept"] == 1000 - half
    if archived:
        client.archive(name)
    mended = client.read(name, path="mended")
    assert sorted(mended["n"].to_pylist()) == ids.tolist()
    assert mended["sieve_path_weights"].to_pylist() == [[1.0]] * client.rates(name)["paths"]["mended"]["kept"]
    everything = client.read(name)
    assert sorted(everything["n"].to_pylist()) == ids.tolist()
    assert sum(everything["sieve_weight"].to_pylist()) == 2 * half
    client.send(name, {"n": [1000], "x": [1.0]})
    assert client.read(name, after=1000, limit=1)["n"].to_pylist() == [1000]
