import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from naive import blobs, table_of

import eventsieve as es
from eventsieve.events.kernels.threads import cpu_quota, spread


def events(count):
    return pa.table({"n": np.arange(count), "x": np.random.default_rng(0).random(count)})


def test_kept_events_come_out_whole_with_their_paths_and_counts():
    table = pa.table({"x": [1.0, 5.0, 9.0, None], "tags": [["a"], [], ["b", "c"], None]})
    result = es.Trigger("paths:\n  mid: {when: x > 2}\n  high: {when: x > 8}\n  no: {when: x < 0}").run(table)
    assert result.kept.drop_columns("sieve_menu").to_pylist() == [
        {"x": 5.0, "tags": [], "sieve_paths": ["mid"], "sieve_weight": 1.0, "sieve_path_weights": [1.0]},
        {
            "x": 9.0,
            "tags": ["b", "c"],
            "sieve_paths": ["mid", "high"],
            "sieve_weight": 1.0,
            "sieve_path_weights": [1, 1],
        },
    ]
    assert result.counts == {
        "seen": 4,
        "kept": 2,
        "errors": 1,
        "reduction": 2.0,
        "menu": result.kept["sieve_menu"][0].as_py(),
        "paths": {
            "mid": {"passed": 2, "kept": 2, "pure": 1, "unknown": 1},
            "high": {"passed": 1, "kept": 1, "pure": 0, "unknown": 1},
            "no": {"passed": 0, "kept": 0, "pure": 0, "unknown": 1},
        },
    }


def test_an_undecided_path_leaves_the_others_to_decide():
    table = pa.table({"a": [1, 1, None], "b": [None, None, 1], "c": [None, 1, 1]})
    paths = {
        "p": {"when": "(a > 0 or b > 0) and c > 0"},
        "q": {"when": "b > 0", "unknown": "reject"},
        "r": {"when": "a > 0", "unknown": "reject"},
    }
    result = es.Trigger({"paths": paths}).run(table)
    assert result.kept["sieve_paths"].to_pylist() == [["r"], ["p", "r"], ["p", "q"]]
    assert result.errors["sieve_error"].to_pylist() == [
        'path "p": column "c" is null or NaN; mend the event, or set `unknown: reject` on the path'
    ]
    assert result.counts["paths"]["q"]["unknown"] == 2


def test_a_cascade_scores_only_survivors_and_each_once(monkeypatch):
    table = table_of(*blobs(2000))
    model, scored = es.train(table, label="y", kind="knn", cv=0), []
    exact, raw = model.score(table)["score"].to_numpy(), model.raw_scores
    monkeypatch.setattr(model, "raw_scores", lambda batch, rows, *more: scored.extend(rows) or raw(batch, rows, *more))
    paths = {
        "a": {"when": "x0 > 1 and m.score > 0.5"},
        "b": {"when": "x1 > 1 and m.score > 0.7"},
        "c": {"when": "x2 > 2"},
    }
    kept = es.Trigger({"models": {"m": "m"}, "paths": paths}, {"m": model}).run(table).kept
    x0, x1, x2 = (table[f"x{j}"].to_numpy() for j in range(3))
    assert sorted(scored) == np.flatnonzero((x0 > 1) | (x1 > 1)).tolist()
    by_model = ((x0 > 1) & (exact > 0.5)) | ((x1 > 1) & (exact > 0.7))
    np.testing.assert_array_equal(
        kept["sieve_m_score"].to_numpy(), np.where(by_model, exact, np.nan)[by_model | (x2 > 2)]
    )


@pytest.mark.parametrize("kind", ["logistic", "knn"])
def test_a_score_that_a_shortcut_skipped_is_exact_on_a_kept_event(kind):
    table = table_of(*blobs(2000))
    model = es.train(table, label="y", kind=kind, cv=0)
    kept = (
        es.Trigger({"models": {"m": "m"}, "paths": {"p": {"when": "not m.score >= 0.9"}}}, {"m": model}).run(table).kept
    )
    assert kept.num_rows > 500
    assert kept["sieve_m_score"].to_pylist() == model.score(kept)["score"].to_pylist()


@pytest.mark.parametrize("classes", [["h", "g"], [0, 7], [False, True]])
def test_a_label_can_be_cut_on(classes):
    points, labels = blobs()
    table = table_of(points, np.array(classes)[labels])
    model = es.train(table, label="y", positive=classes[1], cv=0)
    result = es.Trigger(
        {"models": {"m": "m"}, "paths": {"p": {"when": f"m.label == {classes[1]!r}"}}}, {"m": model}
    ).run(table)
    assert result.counts["kept"] == model.score(table)["label"].to_pylist().count(classes[1]) > 0


@pytest.mark.parametrize("identity", [{"id": "n"}, {}])
def test_a_prescale_keeps_the_same_events_under_any_batching(identity):
    table, menu = events(300_000), {"paths": {"p": {"prescale": 100}}} | identity
    whole = es.Trigger(menu).run(table).kept
    assert abs(whole.num_rows - 3000) < 4 * 3000**0.5
    assert set(whole["sieve_weight"].to_pylist()) == {100.0}
    trigger = es.Trigger(menu)
    assert pa.concat_tables(trigger.run(batch).kept for batch in table.to_batches(7001)) == whole
    assert es.Trigger(menu | {"seed": 1}).run(table).kept["n"] != whole["n"]


def test_a_prescale_goes_by_the_value_of_an_id_whatever_its_type():
    trigger, ids = es.Trigger({"id": "n", "paths": {"p": {"prescale": 5}}}), pa.array(range(-500, 500))
    chosen = [
        trigger.run({"n": ids.cast(kind)}).kept["n"].cast("int64") for kind in ("int64", "int16", "float64", "string")
    ]
    assert chosen[0] == chosen[1] == chosen[2] == chosen[3]
    large = pa.array(range(2**64 - 1000, 2**64), "uint64")
    assert 150 < trigger.run({"n": large}).counts["kept"] < 250
    assert 150 < trigger.run({"n": [f"ZTF{n}" for n in range(1000)]}).counts["kept"] < 250
    assert 'column "n" is null' in trigger.run({"n": [1, None]}).errors["sieve_error"][0].as_py()


@pytest.mark.parametrize("identity", [{"id": "n"}, {}])
def test_weights_are_unbiased_over_overlapping_paths_and_chained_triggers(identity):
    table = events(400_000).append_column("w", [np.full(400_000, 0.5)])
    paths = {"all": {"prescale": 4}, "half": {"when": "x > 0.5", "prescale": 2}, "top": {"when": "x > 0.99"}}
    for hop in range(3):
        table = es.Trigger({"weight": "w", "paths": paths} | identity).run(table).kept
        weights, x = table["sieve_weight"].to_numpy(), table["x"].to_numpy()
        assert abs(weights.sum() - 200_000) < 4 * np.sqrt((weights**2).sum())
        own = (
            table["sieve_path_weights"]
            .combine_chunks()
            .flatten()
            .filter(pa.compute.equal(table["sieve_paths"].combine_chunks().flatten(), "all"))
            .to_numpy()
        )
        assert abs(own.sum() - 200_000) < 4 * np.sqrt((own**2).sum())
        expected = np.select([x > 0.99, x > 0.5], [1, 1 / (1 - 0.75 * 0.5)], 4) ** (hop + 1) * 0.5
        np.testing.assert_allclose(weights, expected, rtol=1e-12)
    assert set(table["sieve_depth"].to_pylist()) == {3}


def test_a_failed_run_leaves_the_stream_where_it_was():
    menu = {"paths": {"p": {"when": "x >= 0", "prescale": 10}}}
    trigger = es.Trigger(menu)
    with pytest.raises(es.SieveError, match='no column "x"'):
        trigger.run([events(1000)] * 5 + [pa.table({"z": [1]})])
    assert trigger.run(events(1000)).kept == es.Trigger(menu).run(events(1000)).kept


def test_no_events_give_zero_counts_and_the_same_columns():
    trigger = es.Trigger({"paths": {"p": {"when": "x > 0.5"}}})
    result = trigger.run(events(0))
    assert (result.counts["seen"], result.counts["reduction"]) == (0, None)
    assert result.kept.schema == trigger.run(events(100)).kept.schema
    assert result.errors.column_names == ["n", "x", "sieve_error", "sieve_replay"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, dict])
def test_any_table_that_exports_arrow_will_do(frame):
    kept = es.Trigger({"paths": {"p": {"when": "x > 1"}}}).run(frame({"x": [1, 2], "s": ["a", "b" * 20]})).kept
    assert kept["s"].to_pylist() == ["b" * 20]


@pytest.mark.parametrize(
    ("menu", "cause"),
    [
        ("paths: {}", "paths: .*at least 1"),
        ("paths: {p: {prescale: 0}}", r"paths.p.prescale: .*greater than or equal to 1"),
        ("paths: {p: {wen: x > 1}}", "paths.p.wen: there is no such setting"),
        ("paths:\n  p: {when: x > 1}\n  p: {when: x > 2}", '"p" is given twice'),
        ('{"paths": {"p": {}, "p": {}}}', '"p" is given twice'),
        ("paths: [", "neither YAML nor JSON"),
        ("just words", "a menu is a mapping"),
        ("models: {m: gone}\npaths: {p: {}}", 'no model "gone"'),
        ("schema: {x: real}\npaths: {p: {}}", "schema.x: the type must be"),
    ],
)
def test_a_bad_menu_is_refused_with_the_cause(menu, cause):
    with pytest.raises(es.SieveError, match=cause):
        es.Trigger(menu)


@pytest.mark.parametrize(("text", "cores"), [("max 100000", None), ("150000 100000", 2), ("50000 100000", 1)])
def test_the_pool_follows_the_cpu_quota(tmp_path, text, cores):
    (tmp_path / "cpu.max").write_text(text)
    assert cpu_quota(tmp_path) == cores


def test_spreading_nests_and_keeps_order():
    assert spread(lambda i: sum(spread(lambda j: i * j, range(20))), range(20)) == [190 * i for i in range(20)]


def test_an_event_with_no_weight_is_an_error_event():
    trigger = es.Trigger({"weight": "w", "paths": {"p": {"when": "x > 0"}}})
    result = trigger.run({"x": [1, 1, 1, -1], "w": [2.0, None, np.inf, None]})
    assert result.kept["sieve_weight"].to_pylist() == [2]
    null, infinite = result.errors["sieve_error"].to_pylist()
    assert 'column "w" is null' in null
    assert "its weight is infinite" in infinite


@pytest.mark.parametrize("null", ["null", "~", ""])
def test_a_null_in_yaml_leaves_a_key_unset(null):
    text = f"id: {null}\ntime: {null}\nweight: {null}\npaths:\n  null: {null}\n  q:\n    max_rate: {null}\n"
    assert es.Trigger(text).menu.document() == {"paths": {"null": {}, "q": {}}}
    assert es.Trigger("weight: 'null'\npaths: {p: {}}").menu.weight == "null"
    with pytest.raises(es.SieveError, match="when"):
        es.Trigger(f"paths:\n  p:\n    when: {null}\n")
