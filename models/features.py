"""A model's features: columns or expressions, with the centre and scale stored at training."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..events.batch import Batch
from ..events.columns import Numbers
from ..events.expressions import syntax
from ..events.expressions.binding import Binder
from ..events.expressions.reading import hints_from
from ..events.expressions.results import as_arrow
from ..events.expressions.values import Frame, Kind
from ..events.hints import Hints
from ..events.jit import Array, kernel
from ..events.layout import Layout
from ..events.slots import EVERY_ROW, load_floats


@dataclass(frozen=True)
class Features:
    """Feature j is `(column - centre[j] - residue[j]) * scale[j]`.

    The centre is a value from the training data, so that subtracting it loses nothing however large an offset the
    column has. The residue is what a float64 cannot hold of a 64-bit integer centre.
    """

    names: list[str]
    centre: Array
    residue: Array
    scale: Array
    #: The names that are expressions, and not columns.
    formulas: Sequence[str] = ()

    def centred(self, slots: Array, rows: Array, start: int, count: int) -> Array:
        """The unscaled features of some events, a row for each feature."""
        out = np.empty((len(self.names), count))
        _load(slots, rows, start, self.centre, self.residue, out)
        return out


def feature_hints(names: Sequence[str], formulas: Sequence[str]) -> Hints:
    uses = (use for formula in formulas for use in syntax.names(syntax.parse(formula)))
    return Hints.for_numbers(set(names).difference(formulas)) | hints_from(uses)


class Inputs:
    """Features bound to a layout."""

    def __init__(self, layout: Layout, names: Sequence[str], formulas: Sequence[str]) -> None:
        self._names, self._numbers = names, None if formulas else Numbers(layout, names)
        binder, self._nodes = Binder(layout), []
        for name in names if formulas else ():
            tree = syntax.parse(name if name in formulas else f"col({name!r})")
            node = binder.scalar(tree)
            self._nodes.append(node if node.kind is Kind.INTEGER else binder.number(tree))

    def computed(self, batch: Batch, rows: Array | None) -> pa.RecordBatch:
        """With formulas: the features of some rows, as columns."""
        frame = Frame(batch)
        return pa.RecordBatch.from_arrays([as_arrow(node, frame, rows) for node in self._nodes], list(self._names))

    def slots(self, batch: Batch, rows: Array | None) -> tuple[Array, Array, object]:
        """The features' slots, where in them some rows are, and what the caller must hold while it uses them."""
        if self._numbers:
            slots, held = self._numbers.slots(batch)
            return slots, EVERY_ROW if rows is None else rows, held
        columns = Batch.of(self.computed(batch, rows))
        slots, held = Numbers(columns.layout, self._names).slots(columns)
        return slots, EVERY_ROW, held


@kernel
def _load(slots: Array, rows: Array, start: int, centre: Array, residue: Array, out: Array) -> None:
    for j in range(len(out)):
        load_floats(slots[j], rows, start, centre[j], residue[j], out[j])
