"""Each event's class."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...events.arrow.arrays import is_text, strings
from ...events.arrow.columns import numeric_type
from ...events.errors import Invalid, listing
from ...events.kernels.jit import Array
from ..classes import MAX_LABEL_LENGTH, Label, folded, positive_class
from ..inputs import category_texts
from ..options import Options

MAX_CLASSES = 256


class ClassCodes(NamedTuple):
    #: Each event's class, by its place in `classes`.
    codes: Array
    classes: list[Label]
    #: The second, if there are two.
    positive: int | None


def is_continuous(column: pa.Array) -> bool:
    """Whether a column holds numbers that cannot name classes."""
    if not pa.types.is_floating(column.type) and not pa.types.is_integer(column.type):
        return False
    return has_fractions(column) or len(np.unique(column.drop_null().to_numpy())) > MAX_CLASSES


def has_fractions(numbers: pa.Array) -> bool:
    values = numbers.drop_null().to_numpy()
    return bool((values[np.isfinite(values)] % 1).any())


def spellings(texts: pa.Array) -> tuple[Array, list[str]]:
    """Each text's number, and the distinct texts. Those that differ only in padding or case take the commonest form."""
    encoded = texts.dictionary_encode()
    places = encoded.indices.to_numpy()
    given = encoded.dictionary.to_pylist()
    counts = Counter[str]()
    for text, count in zip(given, np.bincount(places, minlength=len(given)).tolist(), strict=True):
        counts[text.strip()] += count
    commonest = {folded(text): text for text, _ in counts.most_common()[::-1]}
    numbers = {key: number for number, key in enumerate(commonest)}
    return np.array([numbers[folded(text)] for text in given])[places], list(commonest.values())


def labels_of(column: pa.Array, options: Options) -> ClassCodes:
    name = options.label
    if is_text(column.type):
        column = _respelt(category_texts(column))
    elif numeric_type(column.type) is None or pa.types.is_temporal(column.type):
        raise Invalid(f'the label "{name}" holds {column.type}; it must hold text, numbers or booleans')
    missing = pc.equal(column, "") if is_text(column.type) else column.is_null(nan_is_null=True)
    if missing.true_count:
        raise Invalid(f'the label "{name}" is missing in {missing.true_count:,} of the events; drop those')
    if not is_text(column.type) and not pa.types.is_boolean(column.type):
        try:
            column = column.cast(pa.int64())
        except pa.ArrowInvalid:
            raise Invalid(
                f'the label "{name}" holds numbers that are not whole, so it names no classes; '
                "to predict it, use kind=linear"
            ) from None
    distinct = column.unique().sort()
    if len(distinct) > MAX_CLASSES:
        raise Invalid(f'the label "{name}" has {len(distinct):,} different values; the limit is {MAX_CLASSES} classes')
    classes: list[Label] = distinct.to_pylist()
    if max(len(str(label)) for label in classes) > MAX_LABEL_LENGTH:
        raise Invalid(f'the label "{name}" has a value of more than {MAX_LABEL_LENGTH} characters')
    if len(classes) < 2:
        raise Invalid(f'the label "{name}" has only one class, {listing(classes)}; training needs at least two')
    codes = pc.index_in(column, distinct).to_numpy().astype(np.int32)
    positive = positive_class(f'the label "{name}"', classes, options.positive)
    if len(classes) == 2 and positive == 0:
        return ClassCodes(1 - codes, classes[::-1], 1)
    return ClassCodes(codes, classes, positive)


def _respelt(texts: pa.Array) -> pa.Array:
    numbers, distinct = spellings(texts)
    if len(distinct) != 2 and all(len(text) == 1 for text in distinct):  # Letters, whose case tells them apart.
        return pc.utf8_trim_whitespace(texts)
    return strings(distinct).take(numbers)
