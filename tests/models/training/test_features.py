"""Categories, vectors, gaps, weights and bases, against the scikit-learn pipelines that do the same."""

import naive
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from naive import blobs, table_of
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, QuantileTransformer, StandardScaler

import eventsieve as es
from eventsieve.models.training import fitting

POINTS, LABELS = blobs(900, 4)
EVENTS = 1.5 * blobs(300, 4, seed=1)[0]


def train(table, **options):
    return es.Model.from_bytes(es.train(table, label="y", cv=0, **options).to_bytes())


def scores(model, table):
    return model.score(table)["score"].to_numpy()


def logistic(**options):
    return LogisticRegression(solver="newton-cholesky", tol=1e-12, **options)


def keep(model, table, when="m.score >= 0.5"):
    return es.Trigger({"models": {"m": "m"}, "paths": {"p": {"when": when}}}, {"m": model}).run(table)


def quantiles():
    return QuantileTransformer(n_quantiles=256, subsample=None)


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({"degree": 3}, [StandardScaler(), PolynomialFeatures(3, include_bias=False), logistic()]),
        ({"scale": "quantile"}, [quantiles(), StandardScaler(), logistic()]),
        ({"kind": "knn", "components": 2}, [StandardScaler(), PCA(2), KNeighborsClassifier(15)]),
        ({"balance": True}, [StandardScaler(), logistic(class_weight="balanced")]),
    ],
)
@pytest.mark.parametrize("tied", [False, True])
def test_a_basis_matches_scikit_learn(options, steps, tied):
    points, events = POINTS.copy(), EVENTS.copy()
    if tied:
        points[:, 0], events[:, 0] = points[:, 0].round(), (2 * events[:, 0]).round() / 2
    labels = LABELS * (np.arange(900) % 3 > 0)
    expected = make_pipeline(*steps).fit(points, labels).predict_proba(events)[:, 1]
    np.testing.assert_allclose(
        scores(train(table_of(points, labels), **options), table_of(events)), expected, atol=1e-6
    )


def colours(count, seed, names=("red", "green", "blue")):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": random.normal(size=count), "colour": random.choice(names, count)})
    return frame.assign(y=frame.x + 2 * (frame.colour == "red") + random.logistic(size=count) > 1)


@pytest.mark.parametrize(("kind", "estimator"), [("logistic", logistic()), ("knn", KNeighborsClassifier(15))])
def test_categories_match_one_hot_encoding_in_any_form(kind, estimator):
    known, fresh = colours(600, 0), colours(200, 1, ("red", "green", "mauve"))
    columns = (StandardScaler(), ["x"]), (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["colour"])
    expected = (
        make_pipeline(make_column_transformer(*columns), estimator).fit(known, known.y).predict_proba(fresh)[:, 1]
    )
    model = train(known, kind=kind)
    respelt = fresh.assign(colour=" " + fresh.colour.str.upper())
    for table in (fresh, respelt, fresh.astype({"colour": "category"}), pl.from_pandas(fresh)):
        np.testing.assert_allclose(scores(model, table), expected, atol=1e-6)
    kept = keep(model, fresh.astype({"colour": "category"}), "x > 0 and m.score > 0.51").kept
    np.testing.assert_allclose(kept["sieve_m_score"], expected[(fresh.x > 0) & (expected > 0.51)], atol=1e-6)


def test_a_null_category_is_a_value_only_if_training_saw_one():
    known, fresh = colours(600, 0), pa.table({"x": [0.0, 0.0], "colour": ["red", None]})
    assert 'column "colour" is null' in keep(train(known), fresh).errors["sieve_error"][0].as_py()
    blanked = known.assign(colour=known.colour.where(known.colour != "red"))
    assert scores(train(blanked), fresh)[1] == pytest.approx(scores(train(known), fresh)[0])


def test_numbers_may_be_declared_categories(tmp_path):
    known = colours(600, 0)
    coded = known.assign(colour=known.colour.map({"red": 20, "green": 10, "blue": 30}))
    coded.to_csv(tmp_path / "coded.csv", index=False)
    for source in (coded, tmp_path / "coded.csv"):
        model = train(source, categorical="colour")
        for events in (coded, coded.astype({"colour": float}), tmp_path / "coded.csv"):
            np.testing.assert_allclose(scores(model, events), scores(train(known), known), atol=1e-9)


def test_text_that_cannot_be_categories_is_left_out_or_refused():
    table = table_of(POINTS, LABELS).append_column("note", [[f"n{n}" for n in range(900)]])
    assert "like an id" in train(table).card["left_out"]["note"]
    with pytest.raises(es.SieveError, match=r"numerals as text.*`categorical`"):
        train(table.append_column("code", [["007", "008", "009"] * 300]))


def test_labels_may_be_padded_or_differently_cased():
    spelt = np.array([["no", " no", "NO "], ["yes", "Yes", "yes "]])[LABELS, np.arange(900) % 3]
    model, plain = train(table_of(POINTS, spelt), positive="YES"), train(table_of(POINTS, LABELS))
    assert np.array_equal(scores(model, table_of(EVENTS)), scores(plain, table_of(EVENTS)))


@pytest.mark.parametrize("kind", ["logistic", "knn"])
def test_a_vector_is_its_elements(kind):
    def vectors(points, kind):
        return pa.table({"x0": points[:, 0], "v": pa.array(points[:, 1:].tolist(), kind)})

    fixed = pa.list_(pa.float64(), 3)
    model = train(vectors(POINTS, fixed).append_column("y", [LABELS]), kind=kind)
    expected = scores(train(table_of(POINTS, LABELS), kind=kind), table_of(EVENTS))
    for form in (fixed, pa.large_list(pa.float64())):
        assert np.array_equal(scores(model, vectors(EVENTS, form).slice(7)), expected[7:])
    kept = keep(model, vectors(EVENTS, fixed), "x0 > 0 and m.score > 0.5").kept
    assert np.array_equal(kept["sieve_m_score"], expected[(EVENTS[:, 0] > 0) & (expected > 0.5)])
    odd = pa.table({"x0": [EVENTS[0, 0]] * 4, "v": [None, [1.0], [1.0, None, 2.0], EVENTS[0, 1:].tolist()]})
    assert model.score(odd)["score"].to_pylist() == [None, None, None, expected[0]]
    assert "wrong length" in keep(model, odd).errors["sieve_error"][1].as_py()


def holed(points, seed):
    holes = np.random.default_rng(seed).random(points.shape) < [0.3, 0, 0.1, 0]
    return np.where(holes, np.nan, points)


@pytest.mark.parametrize("gap", [np.nan, -999.0, -999.9])
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_gaps_get_the_median_and_an_indicator(gap, dtype):
    points, events = holed(POINTS, 0).astype(dtype), holed(EVENTS, 1).astype(dtype)
    filled = make_union(make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), MissingIndicator())
    expected = make_pipeline(filled, logistic()).fit(points.astype(float), LABELS).predict_proba(events)[:, 1]
    model = train(table_of(np.nan_to_num(points, nan=gap), LABELS), missing=[] if np.isnan(gap) else gap)
    assert model.card["imputed"] == ["x0", "x2"]
    for table in (table_of(np.nan_to_num(events, nan=gap)), table_of(events), pd.DataFrame(events).add_prefix("x")):
        np.testing.assert_allclose(scores(model, table), expected, atol=1e-5)
    result = keep(model, table_of(np.array([[gap, gap, 0, 0], [np.inf, 0, gap, 0]], dtype)))
    assert [
        '"x1" is null' in cause or '"x0" is infinite' in cause for cause in result.errors["sieve_error"].to_pylist()
    ] == [True] * 2


def test_low_rank_completion_recovers_what_the_median_cannot():
    random = np.random.default_rng(0)
    whole = random.normal(size=(3000, 2)) @ random.normal(size=(2, 10)) + 0.02 * random.normal(size=(3000, 10))
    target, points = whole[:, 0] - whole[:, 3], np.where(random.random(whole.shape) < 0.25, np.nan, whole)
    errors = {}
    for impute in ("median", "low-rank"):
        model = train(table_of(points[:2000], target[:2000]), kind="linear", impute=impute)
        errors[impute] = np.std(model.score(table_of(points[2000:]))["value"].to_numpy() - target[2000:])
    assert errors["low-rank"] < 0.25 * errors["median"]


@pytest.mark.parametrize(
    "options",
    [{"scale": "quantile", "degree": 2}, {"impute": "low-rank"}, {"kind": "knn", "components": 3, "weight": "w"}],
)
def test_a_score_through_a_basis_is_the_same_in_any_batch(options):
    table = table_of(holed(POINTS, 0), LABELS)
    model = train(table.append_column("w", [1 + np.arange(900) / 7]) if "weight" in options else table, **options)
    naive.check_any_batch(model, table_of(holed(blobs(5000, seed=2)[0], 1)))
    for bad in (np.inf, 1e300):
        assert np.isnan(scores(model, table_of(np.array([[0, bad, 0, 0], [np.nan, 0, 0, bad]])))).all()


def test_weights_count_as_in_scikit_learn_and_negative_ones_not_in_the_fit():
    weights = np.random.default_rng(0).exponential(1e-3, 900) * np.where(np.arange(900) % 10, 1, -1)
    table, used = table_of(POINTS, LABELS).append_column("w", [weights]), weights > 0
    scaler = StandardScaler().fit(POINTS[used])
    points, events, relative = (
        scaler.transform(POINTS[used]),
        scaler.transform(EVENTS),
        weights[used] / weights[used].mean(),
    )
    model = train(table, weight="w")
    expected = logistic().fit(points, LABELS[used], relative).predict_proba(events)[:, 1]
    np.testing.assert_allclose(scores(model, table_of(EVENTS)), expected, atol=1e-7)
    assert (model.card["negative_weights"], model.card["left_out"]["w"]) == (90, "the weight")
    nearest = NearestNeighbors(n_neighbors=15).fit(points).kneighbors(events)[1]
    votes = (relative * LABELS[used])[nearest].sum(1) / relative[nearest].sum(1)
    model = train(table, weight="w", kind="knn")
    np.testing.assert_allclose(scores(model, table_of(EVENTS)), votes, atol=1e-12)
    assert keep(model, table_of(EVENTS), "m.score > 0.7").kept.num_rows == (votes > 0.7).sum()


@pytest.mark.parametrize(("classes", "options"), [(2, {}), (3, {}), (2, {"degree": 2, "weight": "w", "C": 100})])
def test_a_fit_finished_from_a_sample_is_the_whole_fit(monkeypatch, classes, options):
    points, labels = blobs(8000, 5, classes)
    table = table_of(np.exp(points), labels).append_column("w", [np.random.default_rng(0).exponential(size=8000)])
    whole = scores(train(table, **options), table)
    monkeypatch.setattr(fitting, "_SAMPLE", 500)
    np.testing.assert_allclose(scores(train(table, **options), table), whole, atol=1e-4)


def test_a_logistic_fit_to_too_many_numbers_takes_a_weighted_sample(monkeypatch):
    points, labels = blobs(20_000, 4)
    rare = (labels == 0) | (np.arange(20_000) % 10 == 0)
    table = table_of(points[rare], labels[rare])
    whole = scores(train(table), table)
    monkeypatch.setattr(fitting, "MAX_CELLS", 32_000)
    assert 0 < np.abs(scores(train(table), table) - whole).mean() < 0.01
