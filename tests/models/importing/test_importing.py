"""Models from scikit-learn and from ONNX files give the answers of their makers."""

import lightgbm
import naive
import numpy as np
import onnx
import onnxmltools
import pandas as pd
import pytest
from naive import blobs, table_of
from onnx import TensorProto, helper, numpy_helper
from onnxmltools.convert.common.data_types import FloatTensorType
from running import cli
from scipy.special import softmax
from skl2onnx import to_onnx
from skl2onnx.helpers.onnx_helper import select_model_inputs_outputs
from sklearn import preprocessing
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

import eventsieve as es

NAMES = ["x0", "x1", "x2", "x3"]
EVENTS = (blobs(2000, seed=1)[0] * [1, 5, 1, 1] + 3).astype("float32")


def training(classes=2):
    points, labels = blobs(600, 4, classes)
    return pd.DataFrame(points * [1, 5, 1, 1] + 3, columns=NAMES), np.array(["b", "a", "c"])[labels]


@pytest.mark.parametrize(("classes", "positive"), [(2, "a"), (2, "b"), (3, "c")])
@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(fit_intercept=False),
        make_pipeline(preprocessing.StandardScaler(), LogisticRegression()),
        make_pipeline(preprocessing.RobustScaler(), preprocessing.MinMaxScaler((-1, 2)), KNeighborsClassifier(9)),
        make_pipeline(preprocessing.MaxAbsScaler(), KNeighborsClassifier(weights="distance")),
        GridSearchCV(
            make_pipeline(preprocessing.StandardScaler(with_mean=False), LogisticRegression()),
            {"logisticregression__C": [0.1, 1]},
        ),
    ],
)
def test_a_classifier_converts(estimator, classes, positive):
    frame = pd.DataFrame(EVENTS.astype(float), columns=NAMES)
    found = es.from_sklearn(estimator.fit(*training(classes)), positive=positive).score(frame[NAMES[::-1]])
    np.testing.assert_allclose(found["score"], estimator.predict_proba(frame)[:, "abc".index(positive)], atol=1e-9)
    assert found["label"].to_pylist() == estimator.predict(frame).tolist()


@pytest.mark.parametrize("regressor", [LinearRegression(), RidgeCV(), Lasso(0.01)])
def test_a_regression_converts(regressor):
    points = training()[0].to_numpy()
    estimator = make_pipeline(preprocessing.StandardScaler(), regressor).fit(points[:, :3], points[:, 3])
    values = estimator.predict(EVENTS[:, :3].astype(float))
    np.testing.assert_allclose(es.from_sklearn(estimator, NAMES[:3]).score(table_of(EVENTS))["value"], values)
    pulls = es.from_sklearn(estimator, NAMES[:3], label="x3", sigma=2).score(table_of(EVENTS))["pull"]
    np.testing.assert_allclose(pulls, (EVENTS[:, 3] - values) / 2, atol=1e-9)


@pytest.mark.parametrize(
    ("estimator", "options", "cause"),
    [
        (DecisionTreeClassifier(), {}, "export it as ONNX"),
        (make_pipeline(preprocessing.Normalizer(), LogisticRegression()), {}, "cannot convert a Normalizer"),
        (KNeighborsClassifier(p=1), {"positive": "a"}, "only Euclidean"),
        (LogisticRegression(), {}, "name the signal"),
        (LogisticRegression(), {"features": ["x0"]}, "4 input columns"),
    ],
)
def test_what_would_score_differently_is_refused(estimator, options, cause):
    with pytest.raises(es.SieveError, match=cause):
        es.from_sklearn(estimator.fit(*training()), **options)


@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        KNeighborsClassifier(),
        make_pipeline("passthrough", preprocessing.StandardScaler(), GridSearchCV(LogisticRegression(), {"C": [1, 2]})),
    ],
)
def test_features_in_another_order_than_the_data_frames_bind_by_name(estimator):
    frame = pd.DataFrame(EVENTS.astype(float), columns=NAMES)
    expected = estimator.fit(*training()).predict_proba(frame)[:, 0]
    for features, events in [(NAMES[::-1], frame), (None, frame), (["a", "x1", "c", "d"], None)]:
        events = frame.set_axis(features, axis=1) if events is None else events
        found = es.from_sklearn(estimator, features, positive="a").score(events)["score"]
        np.testing.assert_allclose(found, expected, atol=1e-9)
    with pytest.raises(es.SieveError, match='"x1", "x0" in another place'):
        es.from_sklearn(estimator, ["x1", "x0", "x2", "new"], positive="a")


@pytest.mark.parametrize("classes", [2, 3])
def test_a_sparsified_model_converts(classes):
    frame = pd.DataFrame(EVENTS.astype(float), columns=NAMES)
    estimator = LogisticRegression().fit(*training(classes)).sparsify()
    found = es.from_sklearn(estimator, positive="a").score(frame)["score"]
    np.testing.assert_allclose(found, estimator.predict_proba(frame)[:, 0], atol=1e-9)


def test_a_subclass_that_predicts_otherwise_is_refused():
    class Tempered(LogisticRegression):
        def decision_function(self, points):
            return super().decision_function(points) / 2

    with pytest.raises(es.SieveError, match="does not predict what its coefficients say"):
        es.from_sklearn(Tempered().fit(*training()), positive="a")


POSITIVE_EVENTS = np.abs(EVENTS[:200]) + 1
#: scikit-learn warns of short fits, and the exporter of what it uses of its dependencies.
exports = pytest.mark.filterwarnings("ignore")


def exported(estimator, classes, **options):
    points, labels = blobs(300, 4, len(classes))
    points = (np.abs(points + 3) + 1).astype("float32")
    estimator.fit(points, np.array(classes)[labels])
    last = estimator[-1] if hasattr(estimator, "steps") else estimator
    return to_onnx(estimator, points[:1], options={id(last): options}, target_opset={"": 17, "ai.onnx.ml": 3})


@exports
@pytest.mark.parametrize("zipmap", [False, True])
@pytest.mark.parametrize("classes", [[1, 2], [0, 1], ["signal", "noise"], [3, 1, 2], ["c", "a", "b"]])
@pytest.mark.parametrize(
    "estimator",
    [
        MLPClassifier(8, max_iter=50, random_state=0),
        GaussianNB(),
        make_pipeline(preprocessing.PowerTransformer("box-cox"), LogisticRegression()),
        make_pipeline(preprocessing.PowerTransformer("box-cox"), GaussianNB()),
        RandomForestClassifier(5, random_state=0),
        OneVsRestClassifier(LogisticRegression()),
        BaggingClassifier(LogisticRegression(), 2, random_state=0),
        VotingClassifier([("a", LogisticRegression()), ("b", GaussianNB())], voting="soft", flatten_transform=False),
    ],
)
def test_an_exported_classifier_scores_the_named_class(estimator, classes, zipmap):
    graph = exported(estimator, classes, zipmap=zipmap).SerializeToString()
    expected = estimator.predict_proba(POSITIVE_EVENTS)
    for column, positive in enumerate(estimator.classes_.tolist()):
        found = es.from_onnx(graph, NAMES, positive=positive).score(table_of(POSITIVE_EVENTS))
        np.testing.assert_allclose(found["score"], expected[:, column], atol=1e-3)
        assert np.mean(found["label"].to_numpy() == estimator.predict(POSITIVE_EVENTS)) > 0.99


@exports
def test_classes_may_stand_in_any_order_in_a_graph():
    estimator = GaussianNB()
    graph = exported(estimator, [1, 2], zipmap=False)
    (classes,) = (tensor for tensor in graph.graph.initializer if tensor.name == "classes")
    classes.CopyFrom(numpy_helper.from_array(np.array([7, 0], np.int32), "classes"))
    found = es.from_onnx(graph.SerializeToString(), NAMES, positive=0).score(table_of(POSITIVE_EVENTS))
    np.testing.assert_allclose(found["score"], estimator.predict_proba(POSITIVE_EVENTS)[:, 1], atol=1e-4)


@exports
@pytest.mark.parametrize("estimator", [GaussianNB(), OneVsRestClassifier(LogisticRegression())])
def test_an_export_without_its_labels_needs_a_column_named(estimator):
    whole = exported(estimator, [1, 2], zipmap=False)
    graph = select_model_inputs_outputs(whole, "probabilities")
    graph.graph.output[0].CopyFrom(whole.graph.output[1])
    for positive in (None, 1):
        with pytest.raises(es.SieveError, match="does not say which class"):
            es.from_onnx(graph.SerializeToString(), NAMES, positive=positive)
    found = es.from_onnx(graph.SerializeToString(), NAMES, positive="output_0").score(table_of(POSITIVE_EVENTS))
    np.testing.assert_allclose(found["score"], estimator.predict_proba(POSITIVE_EVENTS)[:, 0], atol=1e-4)


@exports
@pytest.mark.parametrize(
    ("estimator", "options", "positive"),
    [
        (SVC(), {"zipmap": False}, 1),
        (LinearSVC(), {}, 0),
        (LogisticRegression(), {"zipmap": False, "raw_scores": True}, 1),
        (LogisticRegression(), {"zipmap": "columns"}, None),
    ],
)
def test_a_class_without_a_probability_is_refused(estimator, options, positive):
    with pytest.raises(es.SieveError, match="does not give a probability for each class"):
        es.from_onnx(exported(estimator, [0, 1], **options).SerializeToString(), NAMES, positive=positive)


def boosted(estimator, labels):
    points = training()[0].to_numpy("float32", copy=True)
    points[::7, 2] = np.nan
    estimator.set_params(n_estimators=30, verbose=-1, n_jobs=1).fit(pd.DataFrame(points, columns=NAMES), labels)
    return estimator, onnxmltools.convert_lightgbm(
        estimator, initial_types=[("x", FloatTensorType([None, 4]))]
    ).SerializeToString()


@pytest.mark.parametrize(("classes", "positive"), [(2, "a"), (2, "b"), (3, "c")])
def test_a_lightgbm_export_scores_as_lightgbm_does(classes, positive):
    trees, graph = boosted(lightgbm.LGBMClassifier(), training(classes)[1])
    events = pd.DataFrame(np.where(np.arange(8000).reshape(-1, 4) % 37, EVENTS, np.nan), columns=NAMES)
    model = es.Model.from_bytes(es.from_onnx(graph, NAMES, positive=positive).to_bytes())
    found = model.score(events)
    np.testing.assert_allclose(found["score"], trees.predict_proba(events)[:, "abc".index(positive)], atol=1e-5)
    assert found["label"].to_pylist() == trees.predict(events).tolist()
    naive.check_any_batch(model, table_of(EVENTS))


def test_boosted_trees_run_behind_a_preselection_on_the_service(server, name, tmp_path):
    trees, graph = boosted(lightgbm.LGBMRegressor(), training()[0].x0)
    answer = server.http.put(f"/v1/models/{name}", params={"features": NAMES}, content=graph)
    assert (answer.status_code, answer.json()["kind"]) == (201, "onnx")
    server.client.activate(name, {"models": {"m": name}, "paths": {"p": {"when": "x1 > 5 and m.score > 3.5"}}})
    server.client.send(name, table_of(EVENTS))
    values = trees.predict(pd.DataFrame(EVENTS, columns=NAMES))
    np.testing.assert_allclose(
        server.client.read(name)["sieve_m_score"], values[(EVENTS[:, 1] > 5) & (values > 3.5)], atol=1e-5
    )
    (tmp_path / "trees.onnx").write_bytes(graph)
    cli("import", "trees.onnx", *(f"--features={column}" for column in NAMES), "-o", "m.sieve", cwd=tmp_path)
    assert es.load_model(tmp_path / "m.sieve").digest == server.client.download(name).digest
    assert "with `features`" in server.http.put(f"/v1/models/{name}", content=graph).json()["detail"]


LAYERS = [np.random.default_rng(0).normal(size=shape).astype("float32") for shape in [(4, 300), (300, 2)]]


def network():
    nodes = [
        helper.make_node("MatMul", ["x", "w0"], ["a"]),
        helper.make_node("Relu", ["a"], ["b"]),
        helper.make_node("MatMul", ["b", "w1"], ["y"]),
    ]
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, size])] for name, size in [("x", 4), ("y", 2)]]
    weights = [numpy_helper.from_array(layer, f"w{n}") for n, layer in enumerate(LAYERS)]
    return helper.make_model(
        helper.make_graph(nodes, "network", *ends, weights), ir_version=10, opset_imports=[helper.make_opsetid("", 17)]
    )


def test_a_network_exported_for_one_event_scores_any_batch():
    model = es.from_onnx(network().SerializeToString(), NAMES, positive=1)
    expected = np.maximum(EVENTS @ LAYERS[0], 0) @ LAYERS[1]
    np.testing.assert_allclose(
        np.column_stack(model.score(table_of(EVENTS)).columns), expected[:, [1, 0, 1]], atol=1e-3
    )
    naive.check_any_batch(model, table_of(EVENTS))
    assert model.score(table_of([[np.nan, 0, 0, 0], [0, np.inf, 0, 0]]))["score"].null_count == 2


def test_the_classes_of_a_network_are_its_column_numbers():
    graph = network()
    graph.graph.node[-1].output[0] = "logits"
    graph.graph.node.append(helper.make_node("Softmax", ["logits"], ["y"]))
    expected = softmax(np.maximum(EVENTS @ LAYERS[0], 0) @ LAYERS[1], 1)
    for positive, column in [(None, 1), (0, 0)]:
        found = es.from_onnx(graph.SerializeToString(), NAMES, positive=positive).score(table_of(EVENTS))
        np.testing.assert_allclose(found["score"], expected[:, column], atol=1e-3)
        assert found["label"].to_pylist() == expected.argmax(1).tolist()


def test_a_model_that_reaches_for_another_file_is_refused(server, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(network(), "split.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    split = onnx.load("split.onnx", load_external_data=False)
    nested, custom = network(), network()
    nested.graph.node.append(helper.make_node("If", ["x"], ["z"], then_branch=split.graph, else_branch=split.graph))
    custom.graph.node[1].domain = "com.microsoft"
    for graph, cause in [(split, "another file"), (nested, "another file"), (custom, "only standard operators")]:
        answer = server.http.put(
            f"/v1/models/{name}", params={"features": NAMES, "positive": 1}, content=graph.SerializeToString()
        )
        assert answer.status_code == 422
        assert cause in answer.json()["detail"]
    wrapped = es.from_onnx(network().SerializeToString(), NAMES, positive=1)
    wrapped.scorer.graph = split.SerializeToString()
    with pytest.raises(es.SieveError, match="another file"):
        es.Model.from_bytes(wrapped.to_bytes())
