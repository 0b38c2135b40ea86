"""Calling every kernel that a model can use, so that none is compiled during a request."""

import numpy as np
import pyarrow as pa

from ..events.arrow.arrays import wrap
from .basis import KNOTS, Basis, Steps
from .features import Features
from .inputs import Reads
from .kinds.registry import KINDS
from .model import Model
from .neighbours.index import NeighbourIndex
from .pipeline import Pipeline


def warm_up_models() -> list[Model]:
    """Returns a model of each kind, which reads the column `x`."""
    values = np.arange(4.0)
    features = Features.about_zero(["x"])
    NeighbourIndex(values[:, None], features.scale, 1, scan=True).nearest(values[None])
    steps = Steps(knots=np.zeros((1, KNOTS)), mean=np.zeros(1), spread_inverse=np.ones(1), degree=np.array(2))
    Basis(Reads(features=["x"]), steps).apply(np.ones((1, 1)), np.ones((1, 2)))
    models = []
    for kind in KINDS.values():
        reads = Reads(features=["x"], target="x" if kind.task == "regression" else None)
        pipeline = Pipeline(features, None, kind.example(features))
        models.append(Model(reads, pipeline, [0, 1], 1) if kind.task == "classification" else Model(reads, pipeline))
        models[-1].score(pa.table({"x": wrap(values)}))
    return models
