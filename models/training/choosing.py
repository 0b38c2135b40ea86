"""Which columns are features, and of what sort."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...events.arrow.arrays import is_text, parsed, plain, plain_type
from ...events.arrow.columns import FRAME_INDEX, named_like_an_id, numeric_type
from ...events.arrow.layout import Layout
from ...events.errors import Invalid, TooLarge, listing, no_such
from ...events.expressions import syntax
from ...events.formats.csv.numerals import refuse_stray_text, without_absent
from ..inputs import MAX_INPUTS, Reads, category_texts, is_vector
from ..options import Options
from .labels import has_fractions, spellings

#: A category's rarer values, and those seen once, count as one that training never saw.
MAX_LEVELS = 64
_DATE = r"^\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([T ]\d\d?:|\s*$)"


def column_of(table: pa.Table, name: str) -> pa.Array:
    column = table[name]
    return plain(column.chunk(0) if column.num_chunks == 1 else column.combine_chunks())


def choose_features(table: pa.Table, layout: Layout, options: Options) -> tuple[pa.Table, Reads, dict[str, str]]:
    """The table with text that was asked for as numbers converted, the features, and why each other column is none."""
    roles = {getattr(options, role): f"the {role}" for role in ("time", "group", "weight", "label")}
    for name in filter(None, [*roles, *options.exclude, *options.categorical]):
        layout.position(name)
    formulas = [name for name in dict.fromkeys(options.features) if name not in layout.positions]
    for name in formulas:
        try:
            syntax.parse(name)
        except Invalid as error:
            raise Invalid(f"{no_such('column', name, layout.names)} As an expression: {error}") from None
    if options.label in options.features:
        raise Invalid(f'the label "{options.label}" cannot also be a feature')
    left_out, vectors, categories = {}, {}, {}
    for position, name in enumerate(layout.names):
        kind = plain_type(layout.types[position])
        asked = name in options.features or name in options.categorical
        role = None if asked and name != options.label else roles.get(name)
        reason = role or _unwanted(table, name, options)
        may_be_numerals = not reason and is_text(kind) and name not in options.categorical
        numbers = _as_numbers(table, name, asked) if may_be_numerals else None
        size = _length(column_of(table, name)) if not reason and is_vector(kind) else None
        if reason:
            left_out[name] = reason
        elif numbers:
            table = table.set_column(position, name, numbers)
        elif is_text(kind) or name in options.categorical:
            categories[name], covered = _levels(name, column_of(table, name))
            if not categories[name] or (not asked and (covered < 0.5 or len(categories[name]) == covered)):
                del categories[name]
                left_out[name] = "has one value" if covered == 1 else "has too many different values, like an id"
        elif size:
            vectors[name] = size
        elif numeric_type(kind) is None or (not asked and (pa.types.is_temporal(kind) or pa.types.is_null(kind))):
            left_out[name] = "holds lists of differing lengths" if is_vector(kind) else f"holds {kind}"
        if asked and name in left_out and name not in options.exclude:
            raise Invalid(f'column "{name}" cannot be a feature: it {left_out[name].replace("the ", "is the ")}')
    names = [name for name in dict.fromkeys([*options.features, *layout.names]) if name not in left_out]
    if not names:
        raise Invalid(f"no column is left to learn from among {listing(layout.names)}")
    count = len(names) + sum(vectors.values()) - len(vectors)
    if count > MAX_INPUTS:
        raise TooLarge(f"there are {count:,} inputs; the limit is {MAX_INPUTS:,}. Choose some with `features`")
    return table, Reads(features=names, formulas=formulas, vectors=vectors, categories=categories), left_out


def _unwanted(table: pa.Table, name: str, options: Options) -> str | None:
    if name in options.exclude:
        return "excluded"
    if name in options.features or name in options.categorical:
        return None
    if options.features:
        return "not itself among the features asked for"
    if name.startswith("sieve_"):
        return "written by a trigger"
    kind = plain_type(table[name].type)
    if named_like_an_id(name) and not (pa.types.is_floating(kind) and has_fractions(column_of(table, name))):
        return "named like an id"
    if is_text(kind) and _are_times(column_of(table, name)):
        return "holds times"
    return "a data frame's index" if name in FRAME_INDEX else None


def _are_times(texts: pa.Array) -> bool:
    """Dates in text must not become categories, because no live event would have those dates."""
    first = without_absent(texts).drop_null()[:100]
    return 0 < len(first) == pc.match_substring_regex(first, _DATE).true_count


def _as_numbers(table: pa.Table, name: str, asked: bool) -> pa.Array | None:
    """The numbers in a text column that holds only numerals. Numerals with a bad cell among them are refused."""
    cells = pc.utf8_trim_whitespace(column_of(table, name))
    refuse_stray_text(name, cells)
    try:
        numbers = parsed(without_absent(cells), pa.float64())
    except pa.ArrowInvalid:
        return None
    if numbers.null_count < len(numbers) and not asked:
        raise Invalid(
            f'column "{name}" holds numerals as text, such as {cells.filter(numbers.is_valid())[0].as_py()!r:.40}; '
            "name it in `features` to read it as numbers, in `categorical` to read it as categories, or in `exclude`"
        )
    return numbers if numbers.null_count < len(numbers) else None


def _levels(name: str, column: pa.Array) -> tuple[list[str], float]:
    """The commonest values, and the share of events that have one of them."""
    try:
        numbers, texts = spellings(category_texts(column))
    except pa.ArrowException:
        raise Invalid(f'column "{name}" holds {column.type}, which cannot be categories') from None
    counts = np.bincount(numbers)
    common = sorted(np.flatnonzero(counts > 1), key=lambda number: (-counts[number], texts[number]))[:MAX_LEVELS]
    gaps = [""] if "" in texts else []
    return list(dict.fromkeys([*(texts[number] for number in common), *gaps])), counts[common].sum() / len(column)


def _length(lists: pa.Array) -> int | None:
    """The length that all lists share."""
    sizes = pc.list_value_length(lists).drop_null().unique()
    return int(sizes[0].as_py()) if len(sizes) == 1 else None
