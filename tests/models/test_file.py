import io
import json
import zipfile

import numpy as np
import pytest
from naive import blobs, table_of

import eventsieve as es

TABLE = table_of(*blobs(classes=3))


@pytest.mark.parametrize("kind", ["logistic", "knn"])
def test_a_saved_model_scores_as_before(kind, tmp_path):
    model = es.train(TABLE, label="y", kind=kind)
    model.save(tmp_path / "m.sieve")
    loaded = es.load_model(tmp_path / "m.sieve")
    assert loaded.score(TABLE) == model.score(TABLE)
    assert (loaded.card, loaded.digest) == (model.card, model.digest)


def npy(array):
    sink = io.BytesIO()
    np.save(sink, array)
    return sink.getvalue()


@pytest.mark.parametrize(
    ("member", "change", "cause"),
    [
        ("model.json", lambda old: json.dumps(json.loads(old) | {"format": 2}), "format 2.*upgrade"),
        ("model.json", lambda old: json.dumps(json.loads(old) | {"positive": 7}), "positive class"),
        ("model.json", lambda old: "[]", "not a sound model"),
        ("labels.npy", lambda old: npy(np.full(400, 3)), "labels do not match"),
        ("k.npy", lambda old: npy(np.array(401)), "points do not match"),
        ("scale.npy", lambda old: npy(np.ones(3)), "scaling does not match"),
        ("scale.npy", lambda old: npy(np.full(4, np.nan)), "NaN"),
        ("points.npy", lambda old: npy(np.array([{}])), "plain numbers"),
        ("points.npy", lambda old: old.replace(b"(400, 4), }     ", b"(400000000, 4),}"), "plain numbers"),
    ],
)
def test_an_unsound_file_is_refused(member, change, cause):
    sink = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(es.train(TABLE, label="y", kind="knn", cv=0).to_bytes())) as old:
        contents = {name: old.read(name) for name in old.namelist()}
    with zipfile.ZipFile(sink, "w") as new:
        for name, content in contents.items():
            new.writestr(name, change(content) if name == member else content)
    with pytest.raises(es.SieveError, match=cause):
        es.Model.from_bytes(sink.getvalue())
