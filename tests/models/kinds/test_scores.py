"""Scores against scikit-learn and a float64 brute-force search, on ordinary and on awkward input."""

from decimal import Decimal

import naive
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pytest
from naive import blobs, table_of
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import eventsieve as es
from eventsieve.events.arrow.batch import Batch

KINDS = ["logistic", "knn"]
REAL = [("magic.csv", "class", "g"), ("htru2.csv", "Class", 1)]


def train(points, labels, **options):
    return es.train(table_of(points, labels), label="y", cv=0, **options)


def scores(model, table):
    return model.score(table)["score"].to_numpy()


def read(data, file, label, positive):
    table = pa.csv.read_csv(data / file)
    return table, np.column_stack(table.drop_columns(label).columns), table[label].to_numpy() == positive


@pytest.mark.parametrize(("file", "label", "positive"), REAL)
def test_logistic_matches_scikit_learn_on_real_data(data, file, label, positive):
    table, points, truth = read(data, file, label, positive)
    model = es.train(data / file, label=label, positive=positive, C=1, degree=1, scale="standard")
    reference = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-12, max_iter=10_000)).fit(points, truth)
    np.testing.assert_allclose(scores(model, table), reference.predict_proba(points)[:, 1], atol=1e-4, rtol=0)
    assert model.card["validation"]["roc_auc"] == pytest.approx({"class": 0.839, "Class": 0.976}[label], abs=0.003)


@pytest.mark.parametrize(("file", "label", "positive"), REAL)
def test_knn_equals_brute_force_on_real_data(data, file, label, positive):
    table, points, truth = read(data, file, label, positive)
    held = np.arange(len(points)) % 10 == 0
    model = es.train(table.filter(~held), kind="knn", label=label, positive=positive, cv=0)
    found = scores(model, table.filter(held))
    reference = make_pipeline(StandardScaler(), KNeighborsClassifier(15, algorithm="kd_tree"))
    assert np.array_equal(found, naive.knn_scores(model, points[held]))
    assert np.array_equal(found, reference.fit(points[~held], truth[~held]).predict_proba(points[held])[:, 1])


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    ("options", "estimator"),
    [
        ({"kind": "logistic", "C": 0.3}, LogisticRegression(C=0.3, tol=1e-12, max_iter=10_000)),
        ({"kind": "knn", "k": 7}, KNeighborsClassifier(7, algorithm="kd_tree")),
        (
            {"kind": "knn", "k": 20, "vote": "distance"},
            KNeighborsClassifier(20, weights="distance", algorithm="kd_tree"),
        ),
    ],
)
def test_every_output_matches_scikit_learn(classes, options, estimator):
    points, labels = blobs(600, 5, classes)
    events = np.vstack([points[:20], blobs(200, 5, seed=1)[0]])
    found = train(points, labels, **options).score(table_of(events))
    reference = make_pipeline(StandardScaler(), estimator).fit(points, labels)
    expected = reference.predict_proba(events)
    assert found["label"].to_pylist() == reference.predict(events).tolist()
    np.testing.assert_allclose(found["score"], expected[:, 1] if classes == 2 else expected.max(1), atol=1e-5)
    if classes > 2:
        np.testing.assert_allclose(np.column_stack([found[f"p_{c}"] for c in range(classes)]), expected, atol=1e-5)
        chosen = scores(train(points, labels, positive=2, **options), table_of(events))
        np.testing.assert_allclose(chosen, expected[:, 2], atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("offset", [10_000, 2_460_000.5, 1_700_000_000_123_456_789, -(2**62)])
def test_a_large_offset_changes_no_score(kind, offset):
    random = np.random.default_rng(0)
    points, events = random.integers(0, 30, (300, 2)), random.integers(0, 30, (200, 2))
    labels = (points.sum(1) + random.integers(0, 20, 300) > 40).astype(int)
    expected = scores(train(points, labels, kind=kind), table_of(events))
    assert np.array_equal(scores(train(points + offset, labels, kind=kind), table_of(events + offset)), expected)


def test_times_are_features_whatever_their_unit():
    seconds = 1_700_000_000 + np.arange(100)
    table = pa.table({"t": pa.array(seconds, pa.timestamp("s")), "y": np.arange(100) >= 50})
    model = es.train(table, label="y", features="t", cv=0)
    in_microseconds = pa.table({"t": table["t"].cast(pa.timestamp("us"))})
    assert np.array_equal(scores(model, in_microseconds), scores(model, table))
    assert model.score(table)["label"] == table["y"]


@pytest.mark.parametrize("options", [{"kind": "logistic"}, {"kind": "knn"}, {"kind": "knn", "vote": "distance"}])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_score_is_the_same_alone_and_in_any_batch(options, dtype):
    model, events = train(*blobs(dims=9), **options), table_of(blobs(5000, 9, seed=1)[0].astype(dtype))
    together = scores(model, events)
    for row in (0, 1, 17, 1023, 2048, 4999):
        assert scores(model, events.slice(row, 1))[0] == together[row]
    assert np.array_equal(scores(model, pa.Table.from_batches(events.to_batches(777))), together)
    with_a_null = pa.concat_tables([events, events.slice(0, 1).set_column(2, "x2", pa.nulls(1, dtype))])
    assert np.array_equal(scores(model, with_a_null.combine_chunks())[:-1], together)


def plain_logistic(weights):
    estimator = LogisticRegression().fit(*blobs(dims=len(weights)))
    estimator.coef_[0], estimator.intercept_[0] = weights, 0
    return es.from_sklearn(estimator, table_of([weights]).column_names)


def test_the_sigmoid_is_within_four_ulp():
    random = np.random.default_rng(0)
    logits = np.concatenate([random.normal(size=4000) * 5, random.uniform(-708, 50, 4000), [0, 1e-300, -1e-17, 1e29]])
    expected = np.array([float(1 / (1 + (-Decimal(z)).exp())) for z in logits])
    model = plain_logistic([1.0])
    assert (np.abs(scores(model, table_of(logits[:, None])) - expected) <= 4 * np.spacing(expected)).all()
    assert scores(model, table_of([[0.0], [-711.0], [-1e29], [38.0], [800.0]])).tolist() == [0.5, 0, 0, 1, 1]


@pytest.mark.parametrize("dims", [1, 4, 7, 8, 13, 28])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_logistic_score_is_the_same_alone_and_in_any_list_of_rows(dims, dtype):
    random = np.random.default_rng(0)
    weights, points = random.normal(size=dims), random.normal(size=(9000, dims)).astype(dtype)
    model, batch = plain_logistic(weights), Batch.of(table_of(points).to_batches()[0])
    together = model.raw_scores(batch).copy()
    np.testing.assert_allclose(together[:, 0], expit(points @ weights), rtol=1e-12)
    for count in (1, 3, 67, 9000):
        rows = np.sort(random.choice(9000, count, replace=False))
        assert np.array_equal(model.raw_scores(batch, rows), together[rows])
        assert np.array_equal(model.raw_scores(Batch.of(batch.arrow.slice(9000 - count))), together[-count:])


@pytest.mark.parametrize("offset", [0, 1e4, 1e7])
@pytest.mark.parametrize("operator", [">=", "<"])
def test_the_float32_screen_changes_no_decision(offset, operator):
    random = np.random.default_rng(0)
    points, labels = blobs(2000, 17)
    model, events = train(points + offset, labels), (blobs(30_000, 17, seed=1)[0] + offset).astype("float32")
    events[random.integers(30_000, size=9), random.integers(17, size=9)] = [np.nan, np.inf, 3e38] * 2 + [-3e38] * 3
    table = table_of(events).append_column("n", [range(30_000)])
    table = table.set_column(3, "x3", pa.array(events[:, 3].copy(), mask=random.random(30_000) < 0.01)).slice(5)
    exact = scores(model, table)
    for threshold in np.nanquantile(exact, [0.001, 0.02, 0.5, 0.98, 0.999], method="nearest").tolist():
        menu = {"models": {"m": "m"}, "paths": {"p": {"when": f"m.score {operator} {threshold!r}"}}}
        result = es.Trigger(menu, {"m": model}).run(table)
        assert result.kept["n"] == table["n"].filter(exact >= threshold if operator == ">=" else exact < threshold)
        assert result.errors["n"] == table["n"].filter(np.isnan(exact))


def test_ties_do_not_follow_a_file_sorted_by_class():
    points, labels = np.repeat(np.arange(200.0), 40)[:, None], np.tile(np.repeat([0, 1], 20), 200)
    order = np.argsort(labels, kind="stable")
    model, events = train(points[order], labels[order], kind="knn"), np.arange(0, 200, 0.5)[:, None]
    found = scores(model, table_of(events))
    assert np.array_equal(found, naive.knn_scores(model, events))
    assert found.mean() == pytest.approx(0.5, abs=0.04)


def test_thousands_of_duplicates_are_not_searched():
    points = np.vstack([np.zeros((20_000, 3)), blobs(100, 3)[0]])
    model = train(points, np.arange(len(points)) % 2, kind="knn")
    assert np.array_equal(scores(model, table_of(points[-150:])), naive.knn_scores(model, points[-150:]))
    assert len(model.scorer.index.ids) == 115


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("operator", [">=", ">", "<=", "<", "==", "!="])
def test_a_score_on_the_threshold_obeys_the_operator(kind, operator):
    model, events = train(*blobs(), kind=kind), table_of(blobs(800, seed=1)[0] * 3).append_column("n", [range(800)])
    exact = scores(model, events)
    compare = {">=": np.greater_equal, ">": np.greater, "<=": np.less_equal, "<": np.less, "==": np.equal}
    for threshold in [0.0, 1.0, *np.sort(exact)[[0, 100, 400, 700, -1]].tolist()]:
        menu = {"models": {"m": "m"}, "paths": {"p": {"when": f"m.score {operator} {threshold!r}"}}}
        kept = es.Trigger(menu, {"m": model}).run(events).kept
        expected = np.flatnonzero(compare.get(operator, np.not_equal)(exact, threshold))
        assert kept["n"].to_pylist() == expected.tolist()
        assert np.array_equal(kept["sieve_m_score"], exact[expected])


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (table_of(*blobs(10)), {"kind": "knn", "k": 11}, "k is 11, but there are only 10"),
        (table_of(blobs(10)[0], [1] * 10), {}, "only one class"),
        (table_of(*blobs(10)).slice(0, 0), {}, "no events"),
        (pa.table({"x": [1, 2], "y": ["g", "h"]}), {}, '"g", "h"; name the signal with `positive`'),
        (pa.table({"x": [1, 2], "y": ["g", "h"]}), {"positive": "gg"}, 'did you mean "g"'),
        (pa.table({"x": [1, np.inf], "y": [0, 1]}), {}, 'column "x" is infinite'),
        (pa.table({"x": [1, 2], "y": [0, None]}), {}, "missing in 1"),
        (pa.table({"x": [1, 2], "y": [0.5, 1]}), {}, "not whole"),
        (pa.table({"x": ["1", "2", "oops"], "z": [1, 2, 3], "y": [0, 1, 1]}), {}, "looks numeric but holds text"),
        (pa.table({"x": ["a", "b"], "y": [0, 1]}), {}, "no column is left"),
        (table_of(*blobs()), {"features": ["x0", "x01"]}, 'no column "x01"; did you mean'),
        (table_of(*blobs()), {"k": 3}, "k applies only to kind=knn"),
        (table_of(*blobs()), {"depth": 3}, "depth: there is no such setting"),
    ],
)
def test_training_is_refused_with_the_cause(table, options, cause):
    with pytest.raises(es.SieveError, match=cause):
        es.train(table, label="y", **options)


@pytest.mark.parametrize("kind", KINDS)
def test_badly_scaled_constant_and_separable_data_give_a_finite_model(kind):
    random, labels = np.random.default_rng(0), np.arange(400) % 2
    points = np.column_stack(
        [1e9 + random.normal(size=400), 1e-3 * (labels + random.random(400) / 9), np.full(400, 0.1)]
    )
    model = train(points, labels, kind=kind)
    assert np.array_equal(scores(model, table_of(points)) > 0.5, labels)
    assert not any("converge" in warning for warning in model.card["warnings"])


@pytest.mark.parametrize("kind", KINDS)
def test_columns_bind_by_name_in_any_numeric_type(kind):
    points = np.random.default_rng(0).integers(0, 100, (300, 2))
    model, floats = train(points * 1.0, points[:, 0] > points[:, 1], kind=kind), table_of(points * 1.0)
    expected = scores(model, floats)
    names = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float16", "float32"]
    columns = [floats["x0"].cast(name) for name in names]
    columns += [
        floats["x0"].dictionary_encode(),
        pc.run_end_encode(floats["x0"]),
        [Decimal(int(x)) for x in points[:, 0]],
    ]
    for column in columns:
        assert np.array_equal(
            scores(model, pa.table({"x1": floats["x1"], "extra": ["a"] * 300, "x0": column})), expected
        )
    with pytest.raises(es.SieveError, match='no column "x1"; did you mean "X1"'):
        model.score(floats.rename_columns(["x0", "X1"]))
    with pytest.raises(es.SieveError, match='column "x1" holds string'):
        model.score(floats.set_column(1, "x1", floats["x1"].cast("string")))


@pytest.mark.parametrize(
    ("classes", "positive"), [(["h", "g"], "g"), ([False, True], None), ([0, 1], None), ([-1, 1], None), ([1, 0], 0)]
)
def test_labels_of_every_kind_train_the_same_model(classes, positive):
    points, labels = blobs()
    found = train(points, np.array(classes)[labels], positive=positive).score(table_of(points))
    np.testing.assert_allclose(found["score"], scores(train(points, labels), table_of(points)), atol=1e-12)
    assert found["label"].to_pylist() == [classes[score > 0.5] for score in found["score"].to_pylist()]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, None, 1e300, -1e300])
def test_one_bad_value_sends_only_its_event_to_the_error_stream(kind, bad):
    model, clean = train(*blobs(), kind=kind), table_of(blobs(100, seed=1)[0]).append_column("n", [range(100)])
    values = clean["x2"].to_pylist()
    values[40] = bad
    events = clean.set_column(2, "x2", pa.array(values))
    expected = model.score(clean).to_pylist()
    expected[40] = {"score": None, "label": None}
    assert model.score(events).to_pylist() == expected
    result = es.Trigger({"models": {"m": "m"}, "paths": {"p": {"when": "m.score >= 0.8"}}}, {"m": model}).run(events)
    assert result.errors["n"].to_pylist() == [40]
    assert 'path "p": model "m" cannot score it, as column "x2" is' in result.errors["sieve_error"][0].as_py()
    assert result.kept["n"].to_pylist() == [n for n, row in enumerate(expected) if (row["score"] or 0) >= 0.8]


@pytest.mark.parametrize("kind", KINDS)
def test_a_feature_may_be_an_expression(kind):
    points, labels = blobs(dims=3)
    nested = pa.table({"jets": points[:, :2].tolist(), "s": [{"x": x} for x in np.exp(points[:, 2])], "y": labels})
    model = es.train(nested, kind=kind, label="y", features=["jets[0]", "jets[-1]", "log(s.x)"], cv=0)
    model, expected = es.Model.from_bytes(model.to_bytes()), scores(train(points, labels, kind=kind), table_of(points))
    np.testing.assert_allclose(scores(model, nested), expected, atol=1e-9)
    kept = (
        es.Trigger({"models": {"m": "m"}, "paths": {"p": {"when": "y == 1 and m.score > 0.75"}}}, {"m": model})
        .run(nested)
        .kept
    )
    np.testing.assert_allclose(kept["sieve_m_score"], expected[(labels == 1) & (expected > 0.75)], atol=1e-9)


def test_default_features_leave_out_what_the_card_says():
    table = table_of(*blobs(dims=2))
    for column in ("EventId", "run", "sieve_weight", "extra"):
        table = table.append_column(column, [range(400)])
    card = es.train(table.append_column("note", [["a"] * 400]), label="y", exclude=["extra"]).card
    assert card["features"] == ["x0", "x1"]
    assert set(card["left_out"]) == {"y", "EventId", "run", "sieve_weight", "extra", "note"}
