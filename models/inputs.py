"""What a model reads of an event: numbers, expressions, vectors and categories, each as pointers."""

from functools import cached_property
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict, Field

from ..events.arrow.arrays import is_text, plain, plain_type, strings, wrap
from ..events.arrow.batch import Batch
from ..events.arrow.column_pointers import EVERY_ROW
from ..events.arrow.columns import Numbers, as_numbers, numeric_type
from ..events.arrow.layout import Layout
from ..events.errors import Invalid
from ..events.expressions import syntax
from ..events.expressions.binding import Binder
from ..events.expressions.columns import Columns
from ..events.expressions.reading import hints_from
from ..events.expressions.results import Results
from ..events.expressions.values import Kind, Value
from ..events.formats.hints import Hints
from ..events.kernels.jit import Array
from .classes import folded
from .features import pointers_over

MAX_INPUTS = 4096
#: The code of a category that training did not see, or saw too rarely.
OTHER = -1


class Reads(BaseModel):
    """A model's features by name. A card has the same keys."""

    model_config = ConfigDict(frozen=True)

    features: list[str] = Field(min_length=1)
    #: The features that are expressions, and not columns.
    formulas: list[str] = []
    #: Those that are lists of one length.
    vectors: dict[str, Annotated[int, Field(ge=1, le=MAX_INPUTS)]] = {}
    #: Those that are categories, with their values; "" stands for null.
    categories: dict[str, list[str]] = {}
    #: The column that a regression predicts, which events may lack.
    target: str | None = None

    @cached_property
    def numbers(self) -> list[str]:
        return [name for name in self.features if name not in self.vectors and name not in self.categories]

    @cached_property
    def names(self) -> list[str]:
        """A name for each pointer."""
        elements = [f"{name}[{i}]" for name, size in self.vectors.items() for i in range(size)]
        return [*self.numbers, *elements, *self.categories]

    @cached_property
    def hints(self) -> Hints:
        """How to read text for them."""
        uses = (use for formula in self.formulas for use in syntax.names(syntax.parse(formula)))
        others = Hints(
            needed=frozenset([*self.vectors, *self.categories]),
            numbers=frozenset([self.target] if self.target else []),
            texts=frozenset(self.categories),
        )
        return Hints.for_numbers(set(self.numbers).difference(self.formulas)) | hints_from(uses) | others


class Inputs:
    """`Reads` bound to a layout."""

    def __init__(self, reads: Reads, layout: Layout) -> None:
        self._reads = reads
        self._numbers = Numbers(layout, reads.numbers) if reads.numbers and not reads.formulas else None
        self._in_place = self._numbers if len(reads.numbers) == len(reads.features) else None
        self._formulas = Results(layout, self._bind) if reads.formulas else None
        self._encoders: list[_Vector | _Category] = [
            *(_Vector(layout, name, size) for name, size in reads.vectors.items()),
            *(_Category(layout, name, levels) for name, levels in reads.categories.items()),
        ]
        self.target = Numbers(layout, [reads.target]) if reads.target and reads.target in layout.positions else None

    def _bind(self, columns: Columns) -> list[Value]:
        """Whole numbers stay whole, since one that a float would round is refused."""
        binder, reads = Binder(columns), self._reads
        trees = [syntax.parse(name) if name in reads.formulas else syntax.quoted(name) for name in reads.numbers]
        return [
            binder.scalar(tree) if binder.scalar(tree).kind is Kind.WHOLE else binder.number(tree) for tree in trees
        ]

    def pointers(self, batch: Batch, rows: Array | None) -> tuple[Array, Array, object]:
        """The pointers, where in them some rows are, and what the caller must hold while it uses them."""
        if self._in_place:
            pointers, held = self._in_place.pointers(batch)
            return pointers, EVERY_ROW if rows is None else rows, held
        blocks = [encoder.block(batch, rows) for encoder in self._encoders]
        parts = [pointers_over(block) for block in blocks]
        held = None
        if self._reads.numbers:
            numbers = Batch.of(self._number_columns(batch, rows))
            pointers, held = Numbers(numbers.layout, self._reads.numbers).pointers(numbers)
            parts.insert(0, pointers)
        return np.concatenate(parts), EVERY_ROW, (held, blocks)

    def _number_columns(self, batch: Batch, rows: Array | None) -> pa.RecordBatch:
        names = self._reads.numbers
        if self._formulas:
            return pa.RecordBatch.from_arrays([_taken(column, rows) for column in self._formulas.of(batch)], names)
        columns = [_taken(plain(batch.arrow.column(batch.layout.position(name))), rows) for name in names]
        return pa.RecordBatch.from_arrays(columns, names)


def _taken(column: pa.Array, rows: Array | None) -> pa.Array:
    return column if rows is None else column.take(wrap(rows))


def is_vector(kind: pa.DataType) -> bool:
    """Whether a column holds lists of numbers."""
    kind = plain_type(kind)
    is_list = pa.types.is_fixed_size_list(kind) or pa.types.is_list(kind) or pa.types.is_large_list(kind)
    return bool(is_list) and numeric_type(kind.value_type) is not None


class _Vector:
    def __init__(self, layout: Layout, name: str, size: int) -> None:
        self._name = name
        self._position = layout.position(name)
        self._size = size
        kind = layout.types[self._position]
        if not is_vector(kind) and not pa.types.is_null(kind):
            raise Invalid(f'column "{name}" holds {kind}, where lists of {size} numbers are needed')

    def block(self, batch: Batch, rows: Array | None) -> Array:
        """A null list is NaN throughout. One of another length is infinite, which no model imputes or scores."""
        lists = _taken(plain(batch.arrow.column(self._position)), rows)
        if pa.types.is_null(lists.type):
            return np.full((self._size, len(lists)), np.nan)
        sizes = pc.list_value_length(lists).to_numpy(zero_copy_only=False)
        whole = sizes == self._size
        values = (lists if whole.all() else lists.take(wrap(whole.nonzero()[0]))).flatten()
        if not pa.types.is_float32(values.type):
            values = as_numbers(self._name, values, numeric_type(values.type)).cast(pa.float64(), safe=False)
        columns = values.to_numpy(zero_copy_only=False).reshape(-1, self._size).T
        if whole.all():
            return np.array(columns, order="C")
        block = np.tile(np.where(np.isnan(sizes), np.nan, np.inf), (self._size, 1))
        block[:, whole] = columns
        return block


def category_texts(column: pa.Array) -> pa.Array:
    """The values as text, with "" for null."""
    column = plain(column)
    if pa.types.is_floating(column.type):
        column = pc.if_else(column.is_nan(), pa.nulls(len(column), column.type), column)
    texts = column if is_text(column.type) else column.cast(pa.string())
    return texts.fill_null("") if texts.null_count else texts


class _Category:
    def __init__(self, layout: Layout, name: str, levels: list[str]) -> None:
        self._position = layout.position(name)
        kind = plain_type(layout.types[self._position])
        if not is_text(kind) and numeric_type(kind) is None:
            raise Invalid(f'column "{name}" holds {kind}, where categories are needed')
        self._levels = strings(levels)
        self._codes = {"": np.nan} | {folded(level): float(code) for code, level in enumerate(levels)}

    def block(self, batch: Batch, rows: Array | None) -> Array:
        """Each event's code. A null is NaN, unless training saw nulls."""
        column = batch.arrow.column(self._position)
        if pa.types.is_dictionary(column.type) and not column.null_count and len(column.dictionary) <= len(column):
            indices = column.indices.to_numpy()
            return self._look_up(category_texts(column.dictionary))[None, indices if rows is None else indices[rows]]
        return self._look_up(category_texts(_taken(plain(column), rows)))[None]

    def _look_up(self, texts: pa.Array) -> Array:
        found = pc.index_in(texts, self._levels)
        codes: Array = found.to_numpy(zero_copy_only=False).astype(np.float32)
        if found.null_count:
            rest = texts.filter(found.is_null()).dictionary_encode()
            others = np.array([self._codes.get(folded(text), OTHER) for text in rest.dictionary.to_pylist()])
            codes[np.isnan(codes)] = others[rest.indices.to_numpy()]
        return codes
