"""Turning a labelled table into arrays to fit: which columns are features, and which class each event has."""

import contextlib
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..events.arrays import is_text, plain, plain_type
from ..events.batch import Batch
from ..events.columns import Numbers, named_like_an_id, numeric_type
from ..events.errors import Invalid, listing, no_such
from ..events.expressions import syntax
from ..events.hints import Hints
from ..events.jit import Array
from ..events.layout import Layout
from ..events.slots import EVERY_ROW, INT64, UINT64, load_floats, load_words
from .features import Features, Inputs
from .options import Options
from .outputs import MAX_LABEL_LENGTH, Label

MAX_CLASSES = 256
#: Squares of larger values, summed over many events, would overflow.
_LARGEST = 1e140


def hints_for(options: Options) -> Hints:
    return Hints(numbers=frozenset(options.features))


@dataclass(frozen=True)
class Dataset:
    #: With a scale of 1.
    features: Features
    #: A row for each event, centred.
    points: Array
    labels: Array
    classes: list[Label]
    positive: int | None
    #: The columns that are not features, each with the reason.
    left_out: dict[str, str]
    #: The features as columns.
    columns: Batch

    @classmethod
    def of(cls, table: pa.Table, options: Options) -> "Dataset":
        if not table.num_rows:
            raise Invalid("there are no events to train on")
        layout = Batch.of(table.to_batches()[0]).layout
        column = plain(table.column(layout.position(options.label)).combine_chunks())
        labels, classes, positive = _classes(column, options)
        names, left_out = _choose_features(table, layout, options)
        formulas = [name for name in names if name not in layout.positions]
        if formulas:
            inputs = Inputs(layout, names, formulas)
            parts = [
                part for batch in table.to_batches() if batch.num_rows for part in Batch.of(batch, layout).slices()
            ]
            table = pa.Table.from_batches([inputs.computed(part, None) for part in parts])
        columns = pa.record_batch([table[name].combine_chunks() for name in names], names)
        centre, residue, points = np.empty(len(names)), np.zeros(len(names)), np.empty((table.num_rows, len(names)))
        for j, name in enumerate(names):
            centre[j], residue[j], points[:, j] = _centred(name, columns[name])
        features = Features(names, centre, residue, np.ones(len(names)), formulas)
        return cls(features, points, labels, classes, positive, left_out, Batch.of(columns))


def _choose_features(table: pa.Table, layout: Layout, options: Options) -> tuple[list[str], dict[str, str]]:
    for name in options.exclude:
        layout.position(name)
    for name in set(options.features).difference(layout.names):
        try:
            syntax.parse(name)
        except Invalid as error:
            raise Invalid(f"{no_such('column', name, layout.names)} As an expression: {error}") from None
    if options.label in options.features:
        raise Invalid(f'the label "{options.label}" cannot also be a feature')
    reasons = {name: reason for name in layout.names if (reason := _reason_to_leave_out(name, table[name], options))}
    names = [name for name in dict.fromkeys(options.features or layout.names) if name not in reasons]
    if not names:
        raise Invalid(f"no numeric column is left to learn from among {listing(layout.names)}")
    return names, reasons


def _reason_to_leave_out(name: str, column: pa.ChunkedArray, options: Options) -> str | None:
    kind = plain_type(column.type)
    if name == options.label:
        return "the label"
    if name in options.exclude:
        return "excluded"
    if options.features:
        return None if name in options.features else "not itself among the features asked for"
    if name.startswith("sieve_"):
        return "written by a trigger"
    if named_like_an_id(name) and not pa.types.is_floating(kind):
        return "named like an id"
    if name in ("", "Unnamed: 0", "__index_level_0__"):
        return "a data frame's index"
    if is_text(kind):
        _refuse_stray_text(name, plain(column.combine_chunks()))
    if numeric_type(kind) is None or pa.types.is_temporal(kind) or pa.types.is_null(kind):
        return f"holds {column.type}"
    return None


def _refuse_stray_text(name: str, cells: pa.Array) -> None:
    """One bad cell makes text of a CSV column of numbers, which must not then be left out in silence."""
    numeric = pc.match_substring_regex(cells, r"^\s*[-+]?[\d.,]*\d([eE][-+]?\d+)?\s*$")
    if numeric.true_count > len(cells) / 2:
        odd = cells.filter(pc.invert(numeric)) if numeric.false_count else cells
        raise Invalid(
            f'column "{name}" looks numeric but holds text, such as {odd[0].as_py()!r:.40}; '
            "mend it, name it in features to read it as numbers, or exclude it"
        )


def _centred(name: str, column: pa.Array) -> tuple[float, float, Array]:
    """A column's middle value, as a float and a residue, and its distances from that."""
    batch = Batch.of(pa.record_batch([column], [name]))
    numbers = Numbers(batch.layout, [name])
    (slot,), _held = numbers.slots(batch)
    values = np.empty(batch.rows)
    load_floats(slot, EVERY_ROW, 0, 0.0, 0.0, values)
    if len(bad := np.flatnonzero(~(np.abs(values) < _LARGEST))):
        raise Invalid(
            f'column "{name}" is null, NaN, infinite or absurdly large in {len(bad):,} of the events, first in row '
            f"{bad[0] + 1:,}; drop or fill those, or exclude the column"
        )
    code, exact = numbers.codes[0], values
    if code in (INT64, UINT64):
        exact = np.empty(batch.rows, np.int64)
        load_words(slot, EVERY_ROW, exact, np.empty(batch.rows, bool))
        exact = exact.view(np.uint64 if code == UINT64 else np.int64)
    middle = np.partition(exact, len(exact) // 2)[len(exact) // 2].item()
    centre, residue = float(middle), float(middle - int(float(middle))) if isinstance(middle, int) else 0.0
    load_floats(slot, EVERY_ROW, 0, centre, residue, values)
    return centre, residue, values


def _classes(column: pa.Array, options: Options) -> tuple[Array, list[Label], int | None]:
    """Each event's class number, the classes, and the positive one, which is the second if there are two."""
    name = options.label
    if not is_text(column.type) and (numeric_type(column.type) is None or pa.types.is_temporal(column.type)):
        raise Invalid(f'the label "{name}" holds {column.type}; it must hold text, numbers or booleans')
    missing = pc.equal(column, "").fill_null(True) if is_text(column.type) else column.is_null(nan_is_null=True)
    if missing.true_count:
        raise Invalid(f'the label "{name}" is missing in {missing.true_count:,} of the events; drop those')
    if not is_text(column.type) and not pa.types.is_boolean(column.type):
        try:
            column = column.cast(pa.int64())
        except pa.ArrowInvalid:
            raise Invalid(f'the label "{name}" holds numbers that are not whole; it must name classes') from None
    distinct = column.unique().sort()
    if len(distinct) > MAX_CLASSES:
        raise Invalid(f'the label "{name}" has {len(distinct):,} different values; the limit is {MAX_CLASSES} classes')
    classes: list[Label] = distinct.to_pylist()
    if max(len(str(label)) for label in classes) > MAX_LABEL_LENGTH:
        raise Invalid(f'the label "{name}" has a value of more than {MAX_LABEL_LENGTH} characters')
    if len(classes) < 2:
        raise Invalid(f'the label "{name}" has only one class, {listing(classes)}; training needs at least two')
    labels, positive = pc.index_in(column, distinct).to_numpy().astype(np.int32), _positive(classes, options)
    if len(classes) == 2 and positive == 0:
        return 1 - labels, classes[::-1], 1
    return labels, classes, positive


def _positive(classes: list[Label], options: Options) -> int | None:
    if options.positive is None:
        if len(classes) > 2:
            return None
        if classes in ([0, 1], [-1, 1]):
            return 1
        raise Invalid(
            f'the label "{options.label}" has the classes {listing(classes)}; name the signal with `positive`'
        )
    wanted: Label | float = options.positive
    if not isinstance(classes[0], str):
        with contextlib.suppress(ValueError):
            wanted = float({"true": 1, "false": 0}.get(options.positive.lower(), options.positive))
    if wanted not in classes:
        raise Invalid(f"positive: {no_such('class', options.positive, map(str, classes))}")
    return next(number for number, label in enumerate(classes) if label == wanted)
