"""Model selection, and whether the figures on a card are honest."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from naive import blobs, table_of
from running import cli
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneOut, StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import eventsieve as es
from eventsieve.models.options import Options
from eventsieve.models.training import measures, splits
from eventsieve.models.training.dataset import Dataset

PLAIN = {"scale": "standard", "degree": 1, "C": 1}


def card(table, **options):
    return es.train(table, label="y", **options).card


def ring(count, seed):
    random = np.random.default_rng(seed)
    points = random.normal(size=(count, 2))
    return table_of(points, (points**2).sum(1) + random.logistic(size=count) > 3)


def test_the_figures_are_scikit_learns_on_the_same_folds():
    points, labels = blobs(1500, 3)
    weights = np.random.default_rng(0).exponential(size=1500)
    table = table_of(points, labels).append_column("w", [weights])
    found, scores = card(table, weight="w", **PLAIN)["validation"], np.empty(1500)
    for inside, outside in splits.folds(Dataset.of(table, Options(label="y", weight="w")), np.arange(1500)):
        assert abs(labels[outside].sum() - labels.sum() / 5) < 1
        scaler, fit = StandardScaler().fit(points[inside]), LogisticRegression(C=1.25, tol=1e-10)
        fit.fit(scaler.transform(points[inside]), labels[inside], weights[inside] / weights.mean())
        scores[outside] = fit.predict_proba(scaler.transform(points[outside]))[:, 1]
    for name, metric in [
        ("roc_auc", metrics.roc_auc_score),
        ("pr_auc", metrics.average_precision_score),
        ("log_loss", metrics.log_loss),
    ]:
        assert found[name] == pytest.approx(metric(labels, scores, sample_weight=weights), abs=1e-5)
    matrix = metrics.confusion_matrix(labels, scores > 0.5, sample_weight=weights / weights.mean())
    np.testing.assert_allclose([list(row.values()) for row in found["confusion"].values()], matrix, rtol=1e-5)
    for point in found["working_points"]:
        passed = scores >= point["threshold"] - 1e-6
        assert point["signal_efficiency"] == pytest.approx(np.average(passed, weights=weights * labels))
        assert point["reduction"] == pytest.approx(1 / np.average(passed, weights=weights))


def test_an_interval_of_equal_weights_is_clopper_and_pearsons():
    for hits in (0, 7, 50):
        expected = stats.binomtest(hits, 50).proportion_ci()
        assert measures.share_of(np.arange(50) < hits, np.full(50, 0.3), None)[1] == pytest.approx(list(expected))


def test_leaving_one_out_is_scikit_learns():
    points, labels = blobs(120, 3)
    guesses = cross_val_predict(
        make_pipeline(StandardScaler(), KNeighborsClassifier(5)), points, labels, cv=LeaveOneOut()
    )
    found = card(table_of(points, labels), kind="knn", k=5, scale="standard", cv="loo")["validation"]
    assert (found["method"], found["accuracy"]) == ("leave-one-out", pytest.approx((guesses == labels).mean()))
    assert card(ring(3000, 0), kind="knn", cv="loo")["k"] > 7
    with pytest.raises(es.SieveError, match="3,000 fits"):
        card(ring(3000, 0), cv="loo")


@pytest.mark.parametrize(("cv", "choosing", "reporting"), [(5, 1000, 1000), ("holdout", 1600, 400)])
def test_open_options_are_chosen_on_events_that_report_nothing(cv, choosing, reporting):
    found = card(ring(2000, 0), cv=cv)
    assert (found["degree"], found["search"]["events"], found["validation"]["events"]) == (2, choosing, reporting)
    assert card(table_of(*blobs(2000)), cv=cv)["degree"] == 1
    fixed = card(ring(2000, 0), cv=cv, degree=1, C=0.5)
    assert (fixed["degree"], fixed["C"], fixed["search"]["chosen"]) == (1, 0.5, ["scale"])


def test_auto_takes_the_family_that_fits():
    points = np.random.default_rng(0).random((3000, 2))
    assert card(table_of(points, (8 * points).astype(int).sum(1) % 2), kind="auto")["kind"] == "knn"
    assert card(table_of(*blobs(1000)), kind="auto")["kind"] == "logistic"
    curved = card(
        table_of(points[:, :1], points[:, 1] / 9 + (2 * points[:, 0] - 1) ** 3), kind="auto", scale="standard"
    )
    assert (curved["kind"], curved["degree"]) == ("linear", 3)


def test_the_time_limit_ends_the_search_and_the_card_says_so():
    found = card(ring(1000, 0), kind="auto", time_limit=1e-9)
    assert len(found["search"]["best_of_each"]) == 1
    assert "the time ran out" in found["warnings"][0]


@pytest.mark.parametrize(
    ("options", "count", "runs"),
    [
        ({"kind": "auto", "degree": 2}, 200, 24),
        ({"kind": "knn", "cv": "holdout"}, 400, 24),
        ({"cv": "loo", **PLAIN, "C": 1e-3}, 40, 16),
    ],
)
def test_random_labels_score_a_half_whatever_was_searched(options, count, runs):
    pulls = []
    for seed in range(runs):
        random = np.random.default_rng(seed)
        found = card(table_of(random.normal(size=(count, 4)), random.integers(2, size=count)), **options)["validation"]
        pulls.append((found["roc_auc"] - 0.5) / found["roc_auc_error"])
    assert abs(np.mean(pulls)) < 2.5 / runs**0.5
    assert 0.5 < np.std(pulls) < 1.35


@pytest.mark.parametrize(
    "options",
    [
        {"scale": "standard", "degree": 2},
        {"kind": "knn", "k": 101, "scale": "standard"},
        {**PLAIN, "degree": 2, "C": 0.001},
    ],
)
def test_working_points_hold_on_fresh_events(options):
    fresh, held = ring(100_000, 100), []
    for seed in range(10):
        model = es.train(ring(3000, seed), label="y", **options)
        scores, signal = model.score(fresh)["score"].to_numpy(), fresh["y"].to_numpy()
        for point in model.card["validation"]["working_points"]:
            for name, among in [("signal_efficiency", signal), ("background_acceptance", ~signal)]:
                low, high = point[f"{name}_interval"]
                held.append(low <= (scores[among] >= point["threshold"]).mean() <= high)
    assert len(held) >= 80
    assert np.mean(held) > 0.9


def test_splitting_by_group_stops_copies_from_vouching_for_each_other():
    random, groups = np.random.default_rng(0), np.repeat(np.arange(200), 10)
    points = random.normal(size=(200, 3))[groups] + 0.01 * random.normal(size=(2000, 3))
    table = table_of(points, random.integers(2, size=200)[groups]).append_column("star", [groups.astype(str)])
    assert card(table, kind="knn", exclude="star")["validation"]["roc_auc"] > 0.95
    found = card(table, kind="knn", group="star")["validation"]
    assert abs(found["roc_auc"] - 0.5) < 2 * found["roc_auc_error"]
    assert found["roc_auc_error"] > 0.04


@pytest.mark.parametrize("cv", [4, "holdout"])
def test_splitting_by_time_trains_only_on_the_past(cv):
    times = np.random.default_rng(1).integers(50, size=400)
    table = table_of(*blobs()).append_column("t", pa.array(times * 1000, pa.timestamp("s")).cast("string"))
    data = Dataset.of(table, Options(label="y", time="t", cv=cv))
    folds, choosing = splits.folds(data, np.arange(400)), splits.choosing(data)
    assert [times[inside].max() < times[outside].min() for inside, outside in folds] == [True] * (4 if cv == 4 else 1)
    assert times[choosing].max() < times[~choosing].min()
    assert card(table, time="t", cv=cv)["validation"]["method"].endswith('by time "t"')


def test_the_card_flags_leaks_ids_wide_neighbourhoods_and_divergence(caplog):
    random, (points, labels) = np.random.default_rng(0), blobs(1000)
    extra = {
        "band": np.where(labels, 5.0, random.choice([0, 10], 1000)) + random.random(1000),
        "outcome": np.array(["a", "b", "c"])[labels * random.integers(1, 3, 1000)],
        "serial": random.permutation(1000),
    }
    table = pa.table(table_of(points, labels).to_pydict() | extra)
    assert [warning[:18] for warning in card(table, cv=0)["warnings"]] == [
        'LEAK: "band" alone',
        'LEAK: "outcome" al',
        '"serial" looks lik',
    ]
    assert 'LEAK: "band"' in caplog.text
    assert card(table_of(points, labels), kind="knn", cv=0)["warnings"] == []
    assert "not local" in card(table_of(*blobs(1000, 50)), kind="knn", cv=0)["warnings"][0]
    assert "did not converge" in es.train(table_of(random.normal(size=(500, 12))), kind="ica", cv=0).card["warnings"][0]


def test_partial_correlations_find_a_chain():
    steps = np.random.default_rng(0).normal(size=(4000, 4))
    edges = es.train(table_of(steps.cumsum(1)), kind="pca", cv=0).study["correlations"]
    assert sorted(edge["between"] for edge in edges) == [["x0", "x1"], ["x1", "x2"], ["x2", "x3"]]


def outer_folds(data, file, label, positive):
    table = pa.csv.read_csv(data / file)
    truth = table[label].to_numpy() == positive
    for inside, outside in StratifiedKFold(5, shuffle=True, random_state=0).split(truth, truth):
        model = es.train(table.take(inside), kind="auto", label=label, positive=positive)
        yield metrics.roc_auc_score(truth[outside], model.score(table.take(outside))["score"])


@pytest.mark.parametrize(
    ("file", "label", "positive", "least"), [("magic.csv", "class", "g", 0.925), ("htru2.csv", "Class", 1, 0.975)]
)
def test_auto_reaches_its_auc_on_outer_folds(data, file, label, positive, least):
    assert np.mean(list(outer_folds(data, file, label, positive))) >= least


def test_the_atlas_files_train_in_one_command_that_names_the_leak(data, tmp_path):
    files = data / "atlas-signal.csv", data / "atlas-background.csv"
    command = (
        "train",
        *files,
        "--label=Label",
        "--positive=s",
        "--weight=Weight",
        "--missing=-999",
        "-o",
        tmp_path / "m.sieve",
    )
    done = cli(*command, "--degree=1")
    assert done.stderr.splitlines()[-1].startswith('warning: LEAK: "KaggleWeight"')
    assert list(json.loads(done.stdout))[:2] == ["kind", "warnings"]
    found = json.loads(cli(*command, "--exclude=KaggleWeight").stdout)
    assert 0.86 < found["validation"]["roc_auc"] < 0.93
    assert not any("LEAK" in warning for warning in found["warnings"])


@pytest.mark.parametrize(
    ("file", "options", "figure", "least"),
    [
        ("bank.csv", {"label": "y", "positive": "yes", "degree": 1}, "roc_auc", 0.9),
        ("shuttle.txt", {"label": "c9", "kind": "knn"}, "accuracy", 0.995),
        ("casp.csv", {"label": "RMSD", "kind": "linear"}, "r2", 0.35),
    ],
)
def test_other_public_files_train(data, file, options, figure, least):
    model = es.train(data / file, **options)
    assert model.card["validation"][figure] > least
    assert model.card["warnings"] == []
    assert model.score(data / file)["score"].null_count == 0
