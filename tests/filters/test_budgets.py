"""Budgets, caps, cooldowns and shadow paths, on a simulated clock."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest

import eventsieve as es

RANKED, CAPPED = {"rank": "x", "keep": "100/s"}, {"max_rate": "100/s"}


def simulate(path, change=(1, 0), clock="time", seconds=100, step=0.05, ties=False, rate=5000):
    """The times and weights of the kept events. At half time the input rate is multiplied and the scores shift."""
    trigger = es.Trigger({"paths": {"p": path}} | ({"time": "t"} if clock == "time" else {}))
    random, kept, seen = np.random.default_rng(0), [], 0
    for start in np.arange(0, seconds, step):
        factor, shift = change if start >= seconds / 2 else (1, 0)
        count = random.poisson(rate * factor * step)
        x = random.normal(shift, 1, count)
        table = pa.table({"t": start + np.sort(random.random(count)) * step, "x": x.round() if ties else x})
        parts = table.to_batches(600) if clock == "parts" else table
        kept.append(trigger.run(parts, now=start + step).kept)
        seen += count
    return pa.concat_tables(kept), seen


def test_a_first_batch_that_spans_many_allowances_leaves_the_budget_sound():
    trigger, random = es.Trigger({"time": "t", "paths": {"p": {"rank": "x", "keep": "10/s"}}}), np.random.default_rng(0)
    trigger.run({"t": np.linspace(0, 20, 250), "x": random.normal(size=250)})
    later = [trigger.run({"t": np.full(100, 20 + n / 10), "x": random.normal(size=100)}) for n in range(1, 1001)]
    assert sum(result.kept.num_rows for result in later[200:]) == pytest.approx(800, rel=0.1)


@pytest.mark.parametrize("path", [RANKED, CAPPED])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ties": True},
        {"clock": "arrival"},
        {"clock": "parts", "step": 1},
        {"step": 50},
        {"step": 0.01, "rate": 300},
    ],
    ids=str,
)
def test_a_budget_holds_over_100_seconds(path, options):
    kept, seen = simulate(path, **options)
    assert kept.num_rows == pytest.approx(10_000, rel=0.05)
    if path is CAPPED:
        assert kept["sieve_weight"].to_numpy().sum() == pytest.approx(seen, rel=0.05)
    elif not options:
        assert np.quantile(kept["x"], 0.05) > 1.95  # The best 2% start at 2.05.


@pytest.mark.parametrize("path", [RANKED, CAPPED])
@pytest.mark.parametrize("clock", ["time", "arrival"])
@pytest.mark.parametrize("change", [(10, 0), (0.1, 0), (1, 3), (1, -3)])
def test_a_budget_recovers_within_five_seconds(path, clock, change):
    times = simulate(path, change, clock, seconds=20)[0]["t"].to_numpy()
    assert ((times >= 15) & (times < 20)).sum() == pytest.approx(500, rel=0.2)


def test_tied_ranks_share_the_budget_with_true_weights():
    kept, seen = simulate(RANKED, ties=True)
    x, weights = kept["x"].to_numpy(), kept["sieve_weight"].to_numpy()
    assert set(weights[x >= 4].tolist()) == {1}
    assert weights[x == 2].sum() == pytest.approx(seen * 0.0606, rel=0.05)


def test_a_share_and_a_daily_budget():
    x = np.random.default_rng(0).random(1_000_000)
    result = es.Trigger({"paths": {"p": {"rank": "-x", "keep": "0.1%"}}}).run({"x": x})
    assert result.counts["kept"] == pytest.approx(1000, rel=0.1)
    assert np.median(result.kept["x"]) == pytest.approx(0.0005, rel=0.2)
    daily = es.Trigger({"paths": {"p": {"rank": "x", "keep": "50/d"}}}).run({"x": x}, input_rate=10_000 / 86400)
    assert daily.counts["kept"] == pytest.approx(5000, rel=0.05)


def test_a_budget_that_has_seen_little_keeps_and_a_wild_time_does_not_freeze_it():
    random, trigger = np.random.default_rng(0), es.Trigger({"time": "t", "paths": {"p": RANKED}})
    assert trigger.run({"t": np.zeros(60), "x": random.random(60)}).counts["kept"] == 60
    assert trigger.run({"t": [1e12, None, np.inf], "x": [0.0, 1, 1]}).counts["errors"] == 2
    later = trigger.run({"t": np.linspace(1, 21, 100_000), "x": random.random(100_000)}).kept["t"].to_numpy()
    assert (later > 11).sum() == pytest.approx(1000, rel=0.15)


def test_a_file_needs_a_time_or_a_stated_rate(server, name, tmp_path):
    pa.parquet.write_table(pa.table({"x": np.random.default_rng(0).random(50_000)}), file := tmp_path / "night.parquet")
    menu = {"paths": {"p": RANKED}}
    server.client.activate(name, menu)
    for judge in (
        lambda **rate: es.Trigger(menu).run(file, **rate).counts,
        lambda **rate: server.client.send(name, file, **rate),
    ):
        with pytest.raises(es.SieveError, match="state the input rate"):
            judge()
        assert judge(input_rate=1000)["kept"] == pytest.approx(5000, rel=0.06)


def test_a_cooldown_agrees_with_plain_python_under_any_batching():
    random = np.random.default_rng(0)
    table = pa.table({"t": np.sort(random.random(5000)) * 1000, "card": random.integers(40, size=5000).astype(str)})
    last, expected = {}, []
    for event in table.to_pylist():
        if event["t"] - last.get(event["card"], -99) >= 60:
            last[event["card"]] = event["t"]
            expected.append(event["t"])
    for size in (5000, 37):
        trigger = es.Trigger({"time": "t", "paths": {"p": {"once_per": {"key": "card", "within": "1m"}}}})
        results = [trigger.run(batch) for batch in table.to_batches(size)]
        assert [t for result in results for t in result.kept["t"].to_pylist()] == expected
        assert sum(result.counts["paths"]["p"].get("suppressed", 0) for result in results) == 5000 - len(expected)


def test_a_full_cooldown_evicts_and_a_failed_run_starts_none():
    trigger = es.Trigger({"paths": {"p": {"once_per": {"key": "card", "within": "1h", "capacity": 2}}}})
    assert trigger.run({"card": [1, 2, 3]}, now=0).counts["paths"]["p"]["evicted"] == 1
    with pytest.raises(es.SieveError, match='no column "card"'):
        trigger.run([{"card": [9]}, {"other": [1]}], input_rate=1)
    assert trigger.run({"card": [1, 3, 9]}, now=10).kept["card"].to_pylist() == [1, 9]
    assert trigger.run({"card": [9, None]}, now=3700).counts["paths"]["p"] == {
        "passed": 1,
        "kept": 1,
        "pure": 1,
        "unknown": 1,
    }


def test_shadow_and_disabled_paths_keep_nothing():
    table = pa.table({"n": range(10_000), "x": [None, *np.random.default_rng(0).random(9999)]})
    live, trial = {"when": "n % 2 == 0", "prescale": 3}, {"when": "x > 0.5", "prescale": 2}
    paths = {"live": live, "trial": trial | {"shadow": True}, "off": {"when": "absent > 1", "enabled": False}}
    result, alone, both = (
        es.Trigger({"id": "n", "paths": each}).run(table)
        for each in (paths, {"live": live}, {"live": live, "trial": trial})
    )
    assert result.kept.drop_columns("sieve_menu") == alone.kept.drop_columns("sieve_menu")
    assert (result.counts["errors"], list(result.counts["paths"])) == (0, ["live", "trial"])
    shadow, real = result.counts["paths"]["trial"], both.counts["paths"]["trial"]
    assert (shadow["kept"], shadow["would_keep"], shadow["would_add"]) == (0, real["kept"], real["pure"])
    assert es.Trigger({"paths": {"off": paths["off"]}}).run(table).counts["seen"] == 10_000


def test_at_a_stated_rate_the_time_of_day_decides_nothing():
    events, menu = {"x": np.random.default_rng(0).random(17_900)}, {"paths": {"p": {"rank": "x", "keep": "50/d"}}}
    first, *others = (es.Trigger(menu).run(events, input_rate=0.02, now=1.8e9 + 6000 * n).kept for n in range(4))
    assert all(kept == first for kept in others)
