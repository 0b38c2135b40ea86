"""A model's outputs as nodes of an expression."""

import numpy as np

from ...events.arrow.layout import Layout
from ...events.expressions.nodes import Node
from ...events.expressions.values import Frame, Kind, Rows, Values
from ...events.kernels.jit import Array
from ...models.model import Model
from ...models.scorer import Band


class Scoring:
    """A model in a menu. It scores an event at most once, and exactly only within the band that the menu looks at."""

    def __init__(self, alias: str, model: Model, band: Band, layout: Layout) -> None:
        model.bind(layout)
        self.alias, self.model, self._band = alias, model, band

    def shares(self, frame: Frame, rows: Rows) -> Array:
        return frame.once(self, rows, self._compute).data  # type: ignore[no-any-return]

    def _compute(self, frame: Frame, rows: Rows) -> Values:
        return Values(self.model.raw_scores(frame.batch, rows, self._band))

    def exact_scores(self, frame: Frame, rows: Array) -> Array:
        shares = self.shares(frame, rows)
        if len(beyond := np.isinf(shares[:, 0]).nonzero()[0]):
            shares = shares.copy()
            shares[beyond] = self.model.raw_scores(frame.batch, rows[beyond])
        return self.model.outputs.numbers(shares, "score")


class Output(Node):
    costly = True

    def __init__(self, scoring: Scoring, field: str) -> None:
        self._scoring, self._field = scoring, field
        label = scoring.model.classes[0] if field == "label" else 0.0
        self.kind = Kind.TEXT if isinstance(label, str) else Kind.TRUTH if isinstance(label, bool) else Kind.FLOAT

    def evaluate(self, frame: Frame, rows: Rows) -> Values:
        model, shares = self._scoring.model, self._scoring.shares(frame, rows)
        if self._field != "label":
            return Values(model.outputs.numbers(shares, self._field))
        labels = model.outputs.batch(shares).arrow["label"]
        if self.kind is Kind.TEXT:
            return Values(labels)
        numbers = np.array(labels.cast("float64", safe=False))
        return Values(np.nan_to_num(2 * numbers, nan=1).astype(np.uint8) if self.kind is Kind.TRUTH else numbers)

    def causes(self, frame: Frame, rows: Array) -> Array:
        causes = self._scoring.model.causes(frame.batch, rows)
        return np.asarray(f'model "{self._scoring.alias}" cannot score it, as ' + causes)
