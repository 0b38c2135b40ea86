import gc
import json
import weakref
from pathlib import Path

import adl
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import eventsieve as es
from eventsieve.events.arrow.batch import Batch
from eventsieve.filters.runner import Run

ADL = Path(__file__).parents[2] / "examples" / "adl.yaml"


def kept_by(result, path):
    return [
        event["row"] for event in result.kept.select(["row", "sieve_paths"]).to_pylist() if path in event["sieve_paths"]
    ]


def numbered(table):
    return table.append_column("row", [np.arange(len(table))])


def test_the_adl_tasks_agree_with_awkward():
    table = adl.events(30_000)
    wide = table.cast(
        pa.schema(
            [field.with_type(pa.list_(pa.float64())) if field.type.num_fields else field for field in table.schema]
        )
    )
    result = es.Trigger(ADL).run(numbered(table))
    assert not len(result.errors)
    for task in adl.TASKS:
        wanted = np.flatnonzero(adl.passes(task, wide)).tolist()
        assert len(wanted) > 50
        assert kept_by(result, task) == wanted, task


def test_the_adl_tasks_agree_with_awkward_on_real_events(data):
    table = pq.read_table(data / "cms-nanoaod.parquet")
    result = es.Trigger(ADL).run(numbered(table))
    assert len(result.kept)
    read = table.select(adl.events(1).column_names)
    for task in adl.TASKS:
        assert kept_by(result, task) == np.flatnonzero(adl.passes(task, read)).tolist(), task


def test_a_collection_of_prefixed_columns_is_read_from_json(tmp_path):
    events = [{"Jet_pt": [50, 20], "Jet_eta": [3, 0]}, {"Jet_pt": [50], "Jet_eta": [0]}, {"Jet_pt": [], "Jet_eta": []}]
    trigger = es.Trigger({"paths": {"p": {"when": "any(j.pt > 30 and j.eta < 1 for j in Jet)"}}})
    for chosen, count in [(events, 1), (events[2:], 0), ([{"other": 1}], 0)]:
        (tmp_path / "e.json").write_text(json.dumps(chosen))
        result = trigger.run(tmp_path / "e.json")
        assert (len(result.kept), len(result.errors)) == (count, 0)
        assert not count or "Jet" not in result.kept.column_names


def test_an_id_may_be_a_field_of_a_struct(tmp_path):
    table = pa.table({"meta": [{"id": n} for n in range(500)], "n": range(500)})
    (tmp_path / "e.json").write_text(json.dumps(table.to_pylist()))
    paths = {"p": {"prescale": 7, "description": "One in seven."}}
    wanted = es.Trigger({"id": "n", "paths": paths}).run(table).kept["n"].to_pylist()
    for source in (table, tmp_path / "e.json"):
        kept = es.Trigger({"id": "meta.id", "paths": paths}).run(source).kept
        assert kept["n"].to_pylist() == wanted
        assert "meta.id" not in kept.column_names


def test_columns_that_the_menu_does_not_read_cause_no_compilation():
    trigger = es.Trigger({"paths": {"p": {"when": "x > 1"}}})
    tables = [{"x": [1, 2]}, {"a": [5, 0], "x": [1, 2]}, {"s": ["a", "b"], "x": [1, 2], "b": [5, 0]}, {"x": [1.0, 2.0]}]
    results = [trigger.run(table) for table in tables]
    assert [result.kept["x"].to_pylist() for result in results] == [[2]] * 4
    plans = trigger.runner.plans
    first, *same, other = (plans.of(layout).compiled for layout in plans.layouts)
    assert same == [first, first]
    assert other is not first


@pytest.mark.parametrize("lists", [[[1.0, None]], [list(map(float, range(1000)))], [[1.0, np.nan]]])
def test_a_quick_evaluation_neither_compiles_nor_goes_through_many_pairs(lists):
    trigger = es.Trigger({"paths": {"p": {"when": "sum(first(x) * second(x)) > 0"}}})
    small, awkward = (Batch.of(pa.record_batch({"x": each})) for each in ([[1.0, 2.0]], lists))
    run = Run(trigger.runner)
    assert not run.evaluate_quickly(small)
    run.evaluate([small])
    assert run.evaluate_quickly(small)
    assert not run.evaluate_quickly(awkward)


def test_a_thousand_paths_agree_with_numpy():
    columns = np.random.default_rng(0).standard_normal((10, 40_000))
    cuts = [(n % 10, n // 10 % 10, 3 + n / 1000) for n in range(1000)]
    menu = {"paths": {f"p{n}": {"when": f"x{a} > {cut} and x{b} > -1"} for n, (a, b, cut) in enumerate(cuts)}}
    kept = es.Trigger(menu).run({f"x{n}": column for n, column in enumerate(columns)}).kept
    passes = np.array([(columns[a] > cut) & (columns[b] > -1) for a, b, cut in cuts]).T
    assert kept["sieve_paths"].to_pylist() == [[f"p{n}" for n in np.flatnonzero(row)] for row in passes if row.any()]


def test_a_batch_is_freed_without_the_garbage_collector():
    paths = {"p": {"when": "any(s.lower() == 'a' for s in tags) and x > 0", "rank": "x", "keep": "50%"}}
    trigger = es.Trigger({"define": {"y": "[x for s in tags]"}, "store": ["y"], "paths": paths})
    gc.disable()
    try:
        for _ in range(2):
            values = np.array([1.0, 2.0, np.nan])
            alive = weakref.ref(values)
            assert len(trigger.run(pa.table({"x": values, "tags": [["A"]] * 3})).errors) == 1
            del values
            assert alive() is None
    finally:
        gc.enable()
