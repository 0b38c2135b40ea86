"""Compiling every kernel, or loading it from the cache, before the first request needs it."""

import gc

import numpy as np
import pyarrow as pa

from ..events.arrow.arrays import strings, wrap
from ..events.arrow.batch import Batch
from ..events.formats.hints import Hints
from ..events.formats.json.flat import flat_objects
from ..events.formats.json.shape import as_objects
from ..events.formats.output import encode
from ..events.formats.registry import Format, decode
from ..events.limits import Allowance
from ..filters.runner import Run
from ..filters.trigger import Trigger
from ..models.basis import KNOTS, Basis, Steps
from ..models.features import Features
from ..models.inputs import Reads
from ..models.kinds.clusters import KMeans
from ..models.kinds.knn import Knn
from ..models.kinds.linear import Linear
from ..models.kinds.logistic import Logistic
from ..models.kinds.subspace import Ica
from ..models.model import Model
from ..models.neighbours.index import Index
from ..models.pipeline import Pipeline
from ..models.scorer import Scorer


def warm_up() -> None:
    """Numba leaves a large heap, which every full collection would walk, now and later."""
    gc.disable()
    try:
        _call_every_kernel()
    finally:
        gc.enable()
    gc.collect()
    gc.freeze()


def _call_every_kernel() -> None:
    values, zero, one = np.arange(4.0), np.zeros(1), np.ones(1)
    reads, features = Reads(features=["x"]), Features.about_zero(["x"])
    scorers: dict[str, Scorer] = {
        "line": Logistic(features, one[None], zero),
        "near": Knn(features, 2, values.reshape(-1, 1), np.array([0, 0, 1, 1], np.int32), 1, by_distance=False),
    }
    models = {name: Model(reads, Pipeline(features, None, scorer), [0, 1], 1) for name, scorer in scorers.items()}
    Index(values.reshape(-1, 1), features.scale, 1, scan=True).nearest(values.reshape(1, -1))
    Basis(reads, Steps(knots=np.zeros((1, KNOTS)), mean=zero, spread_inverse=one, degree=np.array(2))).apply(
        one[None].copy(), np.ones((1, 2))
    )

    flat = pa.table({"x": wrap(values), "n": wrap(np.arange(4))})
    paths = {"all": {"when": "n >= 0 and line.score > 0.5 and near.score > 0.5"}, "some": {"prescale": 2}}
    menu = {"models": {name: name for name in models}, "paths": paths}
    for form in (Format.ARROW_STREAM, Format.ARROW_FILE):
        body = np.frombuffer(encode(flat, form), np.uint8).copy()
        Run(Trigger(menu, models).runner).evaluate(decode(body, form, Hints(), Allowance(1 << 20, 4)))
    Batch.of(flat.to_batches()[0]).take(np.arange(2))
    _ = Trigger(menu | {"id": "name"}, models).run(flat.append_column("name", strings("abcd"))).kept
    models["line"].score(flat)
    Model(Reads(features=["x"], target="n"), Pipeline(features, None, Linear(features, one[None], zero, 1))).score(flat)
    for scorer in (KMeans(features, zero, one[None]), Ica(features, zero, one[None], 1)):
        Model(reads, Pipeline(features, None, scorer)).score(flat)
    lists = pa.table({"x": pa.ListArray.from_arrays(wrap(np.arange(5, dtype=np.int32)), wrap(values))})
    nested = {"when": "x[0] > 0 and sum(x[x > 0]) > 0 and not any(first(x) > 0)", "max_rate": "1/s"}
    Trigger({"paths": {"nested": nested}}).run(lists)
    as_objects(b"{}", None)
    flat_objects(b'{"x": "a"}' * 1000, Hints())
    list(decode(np.frombuffer(b"x,name\n1,a", np.uint8), Format.CSV, Hints(), Allowance(1 << 20, 4)))
