"""Regression and the kinds that need no label, against scikit-learn and SciPy."""

import naive
import numpy as np
import pyarrow as pa
import pytest
from naive import blobs, table_of
from running import cli
from scipy import stats
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA, FastICA
from sklearn.linear_model import LinearRegression
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import eventsieve as es

UNLABELLED = ["knn-distance", "pca", "ica", "kmeans", "mixture"]


def mixed(count, seed):
    sources = np.random.default_rng(seed).laplace(size=(count, 5))
    return sources @ np.random.default_rng(99).normal(size=(5, 5)) * [1, 10, 100, 1, 1] + 1000


POINTS, EVENTS = mixed(2000, 0), mixed(5000, 1)
SCALED, FRESH = map(StandardScaler().fit(POINTS).transform, (POINTS, EVENTS))


def train(table=None, **options):
    model = es.train(table or table_of(POINTS), **{"cv": 0} | options)
    return es.Model.from_bytes(model.to_bytes())


def outputs(**options):
    return np.column_stack(train(**options).score(table_of(EVENTS)).columns)


def of_kind(kind):
    target = {"label": "x4"} if kind == "linear" else {}
    return train(kind=kind, **target)


def run(model, events, when):
    return es.Trigger({"models": {"m": "m"}, "paths": {"p": {"when": when}}}, {"m": model}).run(events)


def test_knn_distance():
    expected = NearestNeighbors(n_neighbors=7, algorithm="kd_tree").fit(SCALED).kneighbors(FRESH)[0][:, -1]
    np.testing.assert_allclose(outputs(kind="knn-distance", k=7)[:, 0], expected, rtol=1e-9)


def test_pca():
    pca = PCA(3).fit(SCALED)
    errors = ((FRESH - pca.inverse_transform(pca.transform(FRESH))) ** 2).sum(1)
    np.testing.assert_allclose(
        outputs(kind="pca", components=3), np.column_stack([errors, pca.transform(FRESH)]), atol=1e-8
    )


@pytest.mark.parametrize("count", [5, 3])
def test_ica(count):
    ica, pca = FastICA(count, max_iter=500, random_state=0).fit(SCALED), PCA(count).fit(SCALED)
    sources = ica.transform(FRESH)
    density = stats.hypsecant.logpdf(sources, scale=2 / np.pi).sum(1) + np.log(np.linalg.svd(ica.components_)[1]).sum()
    if count < 5:
        others = FRESH @ PCA().fit(SCALED).components_[count:].T
        density += stats.norm.logpdf(others, scale=pca.noise_variance_**0.5).sum(1)
    np.testing.assert_allclose(outputs(kind="ica", components=count), np.column_stack([-density, sources]), atol=1e-6)


def test_kmeans():
    means = KMeans(5, random_state=0).fit(SCALED)
    expected = np.column_stack([means.transform(FRESH).min(1), means.predict(FRESH)])
    np.testing.assert_allclose(outputs(kind="kmeans", k=5), expected, atol=1e-9)


def test_mixture():
    mixture = GaussianMixture(3, max_iter=300, random_state=0).fit(SCALED)
    expected = np.column_stack([-mixture.score_samples(FRESH), mixture.predict(FRESH)])
    np.testing.assert_allclose(outputs(kind="mixture", k=3), expected, atol=1e-8)


def test_a_mixture_of_many_events_ends_at_the_optimum_of_them_all():
    random = np.random.default_rng(0)
    points = random.normal(size=(30_000, 2)) + 8 * (random.random((30_000, 1)) < 0.3)
    scaled = StandardScaler().fit_transform(points)
    found = es.train(table_of(points), kind="mixture", k=2, cv=0).score(table_of(points))["score"]
    np.testing.assert_allclose(found, -GaussianMixture(2).fit(scaled).score_samples(scaled), atol=1e-3)


@pytest.mark.parametrize("degree", [1, 3])
def test_linear_gives_a_value_and_with_its_target_a_pull(degree):
    random = np.random.default_rng(0)
    points = random.normal(size=(4000, 2))
    target = 50 + points[:, 0] ** degree - points[:, 1] + 0.3 * random.normal(size=4000)
    model = train(table_of(points[:3000], target[:3000]), kind="linear", label="y", degree=degree)
    values = (
        make_pipeline(PolynomialFeatures(degree), LinearRegression()).fit(points[:3000], target[:3000]).predict(points)
    )
    pulls, found = (target - values) / model.card["sigma"], model.score(table_of(points, target))
    np.testing.assert_allclose(np.column_stack(found.columns), np.column_stack([abs(pulls), values, pulls]), atol=1e-6)
    assert model.card["sigma"] == pytest.approx(0.3, rel=0.04)
    assert (
        run(model, table_of(points, target), "x0 > 0 and m.pull < -2").kept.num_rows
        == (pulls[points[:, 0] > 0] < -2).sum()
    )
    bare = table_of(points)
    assert model.score(bare).to_pylist()[0] == {"score": None, "value": found["value"][0].as_py(), "pull": None}
    assert run(model, bare, "m.value > 51").kept.num_rows == (values > 51).sum()
    assert 'its target "y" is absent' in run(model, bare, "m.score > 3").errors["sieve_error"][0].as_py()


@pytest.mark.parametrize("kind", [*UNLABELLED, "linear"])
def test_outputs_do_not_depend_on_the_batch_and_a_bad_value_spoils_one_event(kind):
    model = of_kind(kind)
    naive.check_any_batch(model, table_of(EVENTS))
    events = EVENTS[:100].copy()
    events[[3, 40, 41, 99], 1] = np.nan, np.inf, 1e300, -1e300
    expected = model.score(table_of(EVENTS[:100])).to_pylist()
    for row in (3, 40, 41, 99):
        expected[row] = dict.fromkeys(expected[row])
    assert model.score(table_of(events)).to_pylist() == expected
    causes = run(model, table_of(events), "m.score > 2").errors["sieve_error"].to_pylist()
    assert ['column "x1" is' in cause for cause in causes] == [True] * 4


@pytest.mark.parametrize("kind", [*UNLABELLED, "linear"])
@pytest.mark.parametrize("operator", [">=", ">", "<"])
def test_a_menu_keeps_what_the_scores_say(kind, operator):
    model, events = of_kind(kind), table_of(EVENTS).append_column("n", [range(5000)])
    exact = model.score(events)["score"].to_numpy()
    for cut in np.sort(exact)[[0, 2500, 4950, -1]].tolist():
        kept = run(model, events, f"m.score {operator} {cut!r}").kept
        expected = np.flatnonzero({">=": exact >= cut, ">": exact > cut, "<": exact < cut}[operator])
        assert kept["n"].to_pylist() == expected.tolist()
        assert np.array_equal(kept["sieve_m_score"], exact[expected])


@pytest.mark.parametrize("dims", [3, 40])
def test_the_distance_shortcut_rules_most_events_out_and_none_wrongly(dims):
    random = np.random.default_rng(0)
    model = train(table_of(random.integers(0, 12, (6000, dims)) * 1.0), kind="knn-distance", scale="none")
    events = random.integers(-1, 13, (2000, dims)) * 1.0
    exact = model.score(table_of(events))["score"].to_numpy()
    cut = np.sort(exact)[1900]  # On a lattice, many events tie with it.
    ruled_out = model.scorer.index.surely_within(np.ascontiguousarray((events - model.features.centre).T), cut)
    assert ruled_out.mean() > 0.7
    assert (exact[ruled_out] < cut).all()


def test_other_outputs_are_fields_in_a_menu():
    events = table_of(EVENTS)
    for kind, field, when, test in [("kmeans", "cluster", "== 2", np.equal), ("pca", "component_2", "> 2", np.greater)]:
        model = of_kind(kind)
        assert run(model, events, f"m.{field} {when}").kept.num_rows == test(model.score(events)[field], 2).sum() > 0


@pytest.mark.parametrize("kind", UNLABELLED)
def test_thresholds_keep_their_fraction_of_fresh_events(kind):
    model = train(table_of(mixed(6000, 2)), kind=kind, cv=5, **({"k": 2} if kind == "mixture" else {}))
    fresh = model.score(table_of(mixed(100_000, 3)))["score"].to_numpy()
    rows = model.card["thresholds"]
    assert [round(row["kept_fraction"], 3) for row in rows] == [0.2, 0.1, 0.05, 0.02, 0.01, 0.005, 0.002]
    inside = [
        row["kept_fraction_interval"][0] <= (fresh >= row["threshold"]).mean() <= row["kept_fraction_interval"][1]
        for row in rows
    ]
    assert sum(inside) >= 6


@pytest.mark.parametrize("split", ["group", "time"])
def test_neighbour_thresholds_keep_their_fraction_when_folds_go_by_a_column(split):
    held = []
    for seed in range(8):
        random = np.random.default_rng(seed)
        table = table_of(random.normal(size=(6000, 2))).append_column("key", [np.arange(6000) // 3])
        model = train(table, kind="knn-distance", cv=2, **{split: "key"})
        fresh = model.score(table_of(random.normal(size=(40_000, 2))))["score"].to_numpy()
        for row in model.card["thresholds"]:
            low, high = row["kept_fraction_interval"]
            held.append(low <= (fresh >= row["threshold"]).mean() <= high)
    assert len(held) >= 32
    assert np.mean(held) > 0.85


@pytest.mark.parametrize("kind", UNLABELLED)
def test_a_label_only_measures_a_kind_that_needs_none(kind):
    odd = np.arange(2000) % 50 == 0
    points = POINTS + odd[:, None] * 3 * POINTS.std(0) * np.random.default_rng(0).choice([-1, 1], POINTS.shape)
    options = {"kind": kind, "cv": 3} | ({"k": 1} if kind in ("kmeans", "mixture") else {})
    model = train(table_of(points, odd), label="y", **options)
    assert model.digest == train(table_of(points), **options).digest
    assert model.card["validation"]["roc_auc"] > 0.85


def test_a_mixture_finds_its_number_of_clusters_and_follows_weights():
    points, labels = blobs(3000, 3, 4)
    points += 9 * np.eye(4, 3)[labels]
    assert train(table_of(points), kind="mixture", cv=5).card["k"] == 4
    table = table_of(points).append_column("w", [np.where(labels == 0, 7.0, 1.0)])
    assert train(table, kind="mixture", k=4, weight="w").scorer.weights.max() == pytest.approx(0.7, abs=0.03)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"kind": "pca", "components": 5}, "fewer components than its 5 inputs"),
        ({"kind": "ica", "components": 6}, "only 5 directions"),
        ({"kind": "kmeans", "degree": 2}, "degree applies only to kind=logistic or linear"),
        ({"kind": "auto"}, "needs a label; without one, choose knn-distance"),
        ({"kind": "logistic", "label": "x0"}, "use kind=linear"),
    ],
)
def test_what_cannot_be_fitted_is_refused(options, cause):
    with pytest.raises(es.SieveError, match=cause):
        train(**options)


@pytest.mark.parametrize("kind", [*UNLABELLED, "linear"])
def test_every_interface_gives_the_same_outputs(server, name, tmp_path, kind):
    model, events = of_kind(kind), table_of(EVENTS[:300])
    expected, cut = model.score(events), model.card["thresholds"][1]["threshold"]
    server.client.upload(name, model)
    assert server.client.score(name, events) == expected
    server.client.activate(name, {"models": {"m": name}, "paths": {"p": {"when": f"m.score >= {cut!r}"}}})
    server.client.send(name, events)
    assert server.client.read(name)["sieve_m_score"].to_pylist() == [
        s for s in expected["score"].to_pylist() if s >= cut
    ]
    assert server.client.explain(name, events)["models"]["m"].keys() & {"contributions", "neighbours"}
    if kind == "mixture":
        assert server.client.train(name, table_of(POINTS), kind=kind, cv=0)["k"] == 4
        assert server.client.download(name).digest == model.digest
    if kind == "pca":
        with pa.ipc.new_file(tmp_path / "in.arrow", events.schema) as file:
            file.write_table(table_of(POINTS))
        done = cli("train", "in.arrow", "--kind", kind, "--cv", "0", "-o", "m.sieve", cwd=tmp_path)
        assert "kept fraction" in done.stderr
        assert es.load_model(tmp_path / "m.sieve").digest == model.digest
