"""Rates and their history, against counts made one event at a time."""

import contextlib
import itertools

import numpy as np
import pyarrow as pa
import pytest
from running import cli, stream
from scipy import stats

import eventsieve as es
from eventsieve.filters.accounting.counts import PAIRED, Counts, Scheme
from eventsieve.models.intervals import Sum, binomial, lowest_share, poisson
from eventsieve.service.hosted import HostedTrigger
from eventsieve.service.monitor import rates as reports
from eventsieve.service.monitor.snapshot import Snapshot
from eventsieve.service.store.database import Database
from eventsieve.service.store.ledger import Ledger

PATHS = {
    "a": {"when": "x > 0 and 0 < y < 1 and x + y > 1"},
    "b": {"when": "x > 1 and y > -1", "prescale": 2},
    "best": {"when": "x > 0.5 and y > 0", "rank": "x", "keep": "20%"},
    "never": {"when": "x > 99 and y > 0 and x > y"},
    "zero_bias": {"prescale": 5},
}


def events(count, seed=0):
    x, y = np.random.default_rng(seed).standard_normal((2, count))
    return pa.table({"id": np.arange(count) + seed * count, "x": x, "y": y})


def test_overlaps_shares_bytes_and_the_cut_flow(server, name):
    server.client.activate(name, {"id": "id", "paths": PATHS})
    table = events(20_000)
    bodies = [stream(table.slice(at, 5000), 2000) for at in range(0, 20_000, 5000)]
    assert all(server.post(name, body).is_success for body in bodies)
    rates, stored = server.client.rates(name), server.client.read(name)
    keepers = stored["sieve_paths"].to_pylist()
    for path, own in rates["paths"].items():
        mine = [paths for paths in keepers if path in paths]
        assert (own["kept"], own["pure"]) == (len(mine), mine.count([path]))
        assert own["shared"] == pytest.approx(sum(1 / len(paths) for paths in mine))
        both = {other: sum(other in paths for paths in mine) for other in PATHS if other != path}
        assert own["overlap"] == {other: count for other, count in both.items() if count}
        assert own["kept_share_interval"] == pytest.approx(stats.binomtest(len(mine), 20_000).proportion_ci())
    assert max(map(len, keepers)) == 4

    x, y = np.array(table["x"]), np.array(table["y"])
    left = np.logical_and.accumulate([x > 0, y > 0, y < 1, x + y > 1]).sum(1).tolist()
    flows = {
        path: [(c["step"], c["entered"], c["left"]) for c in own["cut_flow"]] for path, own in rates["paths"].items()
    }
    assert flows["a"] == list(zip(["x > 0", "0 < y", "y < 1", "x + y > 1"], [20_000, *left[:-1]], left, strict=True))
    assert flows["best"][1:] == [
        ("y > 0", (x > 0.5).sum(), passed := ((x > 0.5) & (y > 0)).sum()),
        ("keep 20% by x", passed, rates["paths"]["best"]["kept"]),
    ]
    assert [left for *_, left in flows["never"]] == [0, 0, 0]
    assert flows["zero_bias"] == [("prescale 5", 20_000, rates["paths"]["zero_bias"]["kept"])]

    assert rates["seen_bytes"] == sum(map(len, bodies))
    assert rates["kept_bytes"] == pytest.approx(len(stored) * 8 * (3 + 2 + len(PATHS)), rel=0.05)
    assert rates["byte_reduction"] == rates["seen_bytes"] / rates["kept_bytes"]
    assert rates["reduction_interval"][0] < rates["reduction"] < rates["reduction_interval"][1]
    assert list(rates["stages"]) == ["receive", "evaluate", "admit", "commit"]
    assert min(rates["stages"].values()) > 0
    shown = cli("rates", name, "--detail", "--url", server.url).stdout
    assert "x + y > 1" in shown
    assert f"{rates['paths']['a']['overlap']['b']:,}" in shown


def test_undecided_events_leave_the_cut_flow_at_a_step_of_their_own(server, name):
    server.client.activate(name, {"paths": {"p": {"when": "x > 0 and y > 0"}}})
    server.client.send(name, {"x": [1, None, None, -1], "y": [1, 1, -1, None]})
    flow = server.client.rates(name)["paths"]["p"]["cut_flow"]
    assert [(cut["step"], cut["left"]) for cut in flow] == [("x > 0", 3), ("y > 0", 2), ("is decided", 1)]


def test_a_new_menu_starts_a_new_cut_flow_and_keeps_the_other_counts(server, name):
    server.client.activate(name, {"paths": {"p": {"when": "x > 0 and y > 0"}, "old": {}}})
    first = server.client.send(name, events(1000))["paths"]["p"]
    server.client.activate(name, {"paths": {"p": {"when": "y > 1 and x > 1 and x > y"}}})
    second = server.client.send(name, events(500))["paths"]["p"]
    for window in (None, 3600):
        paths = server.client.rates(name, window)["paths"]
        assert (paths["p"]["kept"], paths["p"]["overlap"]) == (first + second, {"old": first})
        assert (paths["p"]["cut_flow"][0]["entered"], paths["p"]["cut_flow"][-1]["left"]) == (500, second)
        assert (paths["old"]["active"], paths["old"]["kept"], paths["old"]["cut_flow"]) == (False, 1000, [])


def test_shares_add_up_in_a_large_menu_and_after_a_replay(server, name):
    paths = {f"p{i}": {"when": f"x > {i / 100}"} for i in range(PAIRED + 5)}
    server.client.activate(name, {"paths": paths | {"q": {"when": "y > 0"}, "r": {"when": "y > -1"}}})
    table = events(300).to_pydict()
    server.client.send(name, table | {"y": [None] * 100 + table["y"][100:]})
    server.client.activate(name, {"paths": paths | {"q": {"when": "x > -1"}, "r": {"when": "x > -2"}}})
    assert server.client.replay(name)["kept"] > 0
    rates = server.client.rates(name)
    assert sum(own["shared"] for own in rates["paths"].values()) == pytest.approx(rates["kept"], rel=1e-3)
    assert rates["paths"]["p0"]["overlap"][f"p{PAIRED - 1}"] == rates["paths"][f"p{PAIRED - 1}"]["kept"] > 0
    assert rates["paths"][f"p{PAIRED}"]["overlap"] == {}


def test_the_history_adds_up_to_the_totals(server, name):
    server.client.activate(name, {"id": "id", "paths": PATHS})
    for seed in range(3):
        server.client.send(name, events(1000, seed))
        server.skip(0.6)
    steps, rates = server.client.rate_history(name, step=1), server.client.rates(name)
    assert sum(step["seen"] > 0 for step in steps) >= 2
    for count in ("seen", "kept", "kept_bytes"):
        assert sum(step[count] for step in steps) == rates[count]
    assert sum(step["paths"].get("a", 0) for step in steps) == rates["paths"]["a"]["kept"]
    shown = cli("rates", name, "--history", "--url", server.url).stdout
    assert "1,000" in shown
    threshold = server.client.thresholds(name)[-1]["thresholds"]["best"]
    assert f"{threshold:.4g}" in cli("thresholds", name, "--url", server.url).stdout
    before = server.client.thresholds(name)
    server.client.activate(name, {"paths": {"best": {}}})
    server.client.send(name, events(10))
    assert server.client.thresholds(name) == before


def test_history_takes_bounded_space_and_windows_stay_exact(tmp_path):
    day, scheme = 86400, Scheme("menu", ())
    # Ten years of events, ever closer together.
    gaps = [(3650 * day, 10 * day), (100 * day, 7200), (3 * day, 120), (7200, 10), (0, 0)]
    ages = [age for (start, gap), (end, _) in itertools.pairwise(gaps) for age in range(start, end, -gap)]
    times = (now := 3650 * day + 12_345) - np.array(ages)
    with contextlib.closing(Database(tmp_path)) as database:
        ledger, connection, one = Ledger(1, 0.0), database.connection, Counts(scheme)
        one.seen = 1
        ledger.totals = ledger.totals.under(scheme)
        connection.execute("BEGIN")
        for moment in times.tolist():
            for statement in ledger.record([one], moment):
                connection.execute(*statement)
            ledger.confirm([one], ledger.seqs, 0)
        connection.execute("COMMIT")
        snapshot = Snapshot.of(HostedTrigger("t", ledger, database))._replace(now=now)
        old = connection.execute("SELECT count(*) FROM counts WHERE second < ?", (now - 731 * day,)).fetchone()[0]
        assert old <= 9
        assert connection.execute("SELECT count(*) FROM counts").fetchone()[0] < 0.8 * len(times)
        for window in (60, 3000, 3590, 7200, 2.5 * day, 90 * day, 3000 * day):
            counts, seconds = ledger.window(ledger.totals, connection, window, now)
            assert window <= seconds <= 1.13 * window
            assert counts.report()["seen"] == (times >= now - seconds).sum()
            for start, length, own in reports.periods(snapshot, window, None):
                assert own.report()["seen"] == ((start <= times) & (times < start + length)).sum()
        with pytest.raises(es.SieveError, match="take longer"):
            reports.periods(snapshot, day, 1)


@pytest.mark.parametrize(("hits", "trials"), [(0, 10), (3, 10), (10, 10), (41, 10**9)])
def test_intervals_against_scipy(hits, trials):
    expected = stats.binomtest(hits, trials).proportion_ci()
    assert binomial(hits, trials) == pytest.approx(expected, rel=1e-4)
    weighted = [Sum(7.0 * count, 49.0 * count, 7) for count in (hits, trials - hits)]
    assert lowest_share(*weighted) == pytest.approx(expected.low, rel=1e-4)
    garwood = [stats.chi2.ppf(0.025, 2 * hits) / 2 if hits else 0, stats.chi2.ppf(0.975, 2 * hits + 2) / 2]
    assert poisson(hits, 4) == pytest.approx(np.array(garwood) / 4)


def test_a_result_with_nothing_kept_has_the_stored_columns():
    define = {"sum": "x + y", "big": "tags[tags > 1]", "word": "name", "yes": "x > 0"}
    trigger = es.Trigger({"define": define, "store": list(define), "paths": {"p": {"when": "x > 0"}}})
    table = pa.table({"x": [1, -1], "y": [2.0, 3.0], "tags": [[1, 2], []], "name": ["a", "b"]})
    schema = trigger.run(table).kept.schema
    assert "sieve_big" in schema.names
    assert trigger.run(table.slice(1)).kept.schema == trigger.run(table.slice(0, 0)).kept.schema == schema
