"""A model's outputs as values of an expression."""

from collections.abc import Mapping

import numpy as np

from ...events.arrow.batch import Batch
from ...events.expressions.columns import Columns
from ...events.expressions.compiler import graph
from ...events.expressions.compiler.graph import FLOAT, INT, TUPLE
from ...events.expressions.values import Fault, Fields, Kind, Record, Value
from ...events.kernels.jit import Array, brief
from ...models.model import Model
from ...models.scorer import Band
from ..accounting.weights import Verdicts

#: Picking out an event, and putting its score in place, takes about so many nanoseconds.
_PICKING = 8


class Scoring:
    """A model in a menu. It scores an event at most once, and exactly only within the band that the menu looks at."""

    fields = ("score",)

    def __init__(self, alias: str, model: Model, band: Band) -> None:
        self._alias = alias
        self._model = model
        self._band = band
        self._cost = model.cost(band)

    def record(self, columns: Columns) -> Record:
        return Fields(lambda field: self._output(columns, str(field)), self._number("score")).record(self._alias)

    def _number(self, field: str) -> Value:
        data = graph.pick(graph.make("external", TUPLE, detail=self), field, FLOAT)
        return Value(Kind.FLOAT, data, fault=lambda: graph.word(Fault(self._causes)))

    def _output(self, columns: Columns, field: str) -> Value:
        number = self._number(field)
        if field != "label":
            return number
        classes, place = self._model.classes, number.data.to(INT)
        if isinstance(classes[0], str):
            label = columns.texts(list(map(str, classes)), place)
        else:
            label = columns.numbers(np.array(classes, np.int64)).at(place).item
        if isinstance(classes[0], bool):
            label = Value(Kind.TRUTH, label.data.equals(1), label.data.equals(1))
        return label.masked(number.unknown, blame=number)

    def fill(self, batch: Batch, rows: Array | None, fields: Mapping[str, Array]) -> None:
        if rows is not None and len(rows) * (self._cost + _PICKING) >= batch.rows * self._cost:
            rows = None
        outputs = self._model.outputs
        raw = self._model.raw_scores(batch, rows, self._band, fields["score"] if rows is None else None)
        for name, out in fields.items():
            if rows is not None:
                out.fill(np.nan)
                out[rows] = outputs.numbers(raw, name)
            elif name != "score" or outputs.width > 1:
                out[:] = outputs.numbers(raw, name)

    def write_scores(self, batch: Batch, filled: Array, verdicts: Verdicts, bit: int, out: Array) -> None:
        """The exact scores of the kept events that have a bit set in `models`, given those that `fill` wrote."""
        again = np.empty(len(out), np.int64)
        if count := _pick_scores(filled, verdicts.rows, verdicts.models, bit, out, again):
            raw = self._model.raw_scores(batch, verdicts.rows[again[:count]])
            out[again[:count]] = self._model.outputs.numbers(raw, "score")

    def _causes(self, batch: Batch, rows: Array) -> Array:
        return np.asarray(f'model "{self._alias}" cannot score it, as ' + self._model.causes(batch, rows))


@brief
def _pick_scores(filled: Array, rows: Array, models: Array, bit: int, out: Array, again: Array) -> int:
    """Lists in `again` the events whose score is not exact, or was not needed. Returns how many those are."""
    count = 0
    for event in range(len(rows)):
        wanted = (models[event] >> bit) & 1
        out[event] = filled[rows[event]] if wanted and len(filled) else np.nan
        again[count] = event
        count += wanted and not np.isfinite(out[event])
    return count
