"""The numbers that prescales draw on: a hash of an event's id values, whatever type they travel in."""

from collections.abc import Iterable
from functools import lru_cache

import pyarrow as pa

from ...events.arrow.arrays import plain_type
from ...events.arrow.batch import Batch
from ...events.arrow.layout import Layout
from ...events.errors import Invalid
from ...events.expressions.columns import Columns
from ...events.expressions.compiler import graph
from ...events.expressions.compiler.graph import FLOAT, INT, TRUE, ZERO, Node, constant, select
from ...events.expressions.results import Results
from ...events.expressions.values import MOST, Kind, Record, Value, any_of, as_number, derived, is_null
from ...events.formats.hints import Hints
from ...events.kernels.jit import Array
from ..stages.draws import GOLDEN, mix

_FNV_PRIME = 0x100000001B3


def _mixed(node: Node) -> Node:
    return mix.py_func(node)  # type: ignore[attr-defined, no-any-return]


def key_of(words: Iterable[Node]) -> Node:
    key = ZERO
    for word in words:
        key = _mixed(key + word + int(GOLDEN))
    return key


def as_word(value: Value) -> Value:
    """A value as 64 bits. A whole number has the same ones as a float and as text, which formats cannot tell apart."""
    if value.kind is Kind.TEXT:
        data = _text_word(value.data, value.extra)
    elif (value := as_number("an id", value)).kind is Kind.WHOLE:
        data = value.data.to(INT)
    else:
        whole = value.data.to(INT)
        is_whole = whole.to(FLOAT).equals(value.data) & (value.data < 2.0**63)
        data = select(is_whole, whole, graph.bits_as(value.data, INT))
    return derived(Kind.WHOLE, data, value.unknown, [value], high=MOST, unsigned=True)


def _text_word(address: Node, size: Node) -> Node:
    first = graph.load("u1", address, ZERO, size > 0).equals(ord("-")).to(INT)
    at = graph.variable(stop=size)

    def update(digest: Node, number: Node, is_integer: Node) -> list[Node]:
        byte = graph.load("u1", address, at)
        digit = byte - ord("0")
        is_sign = at < first
        return [
            (digest ^ byte) * _FNV_PRIME,
            select(is_sign, number, number * 10 + digit),
            is_integer & (is_sign | digit.below(10)),
        ]

    digest, number, is_integer = graph.fold([graph.Loop(at, ZERO, size)], [constant(int(GOLDEN)), ZERO, TRUE], update)
    is_padded = graph.load("u1", address, first, first < size).equals(ord("0")) & (size > 1)
    is_integer = is_integer & (size - first - 1).below(20) & ~is_padded
    return select(is_integer, select(first.equals(0), number, ZERO - number), _mixed(digest))


def id_word(columns: Columns, name: str) -> Value:
    """Of a column, or of a struct's field."""
    layout = columns.layout
    owner, *fields = name.split(".")
    if name in layout.positions or owner not in layout.positions:
        owner, fields = name, []
    kind = plain_type(layout.types[layout.position(owner)])
    if not fields and (pa.types.is_decimal(kind) or "binary" in str(kind).partition("<")[0]):
        return as_word(columns.as_bytes(name))
    item = columns.get(owner)
    while fields and isinstance(item, Record):
        item = item.field(fields.pop(0))
    if not isinstance(item, Value) or (fields and not is_null(item)):
        raise Invalid(f'column "{owner}" holds {kind}; an id is a number, a time, text or bytes')
    return as_word(item)


def label_hints(ids: list[str], column: str | None) -> Hints:
    """How to read text that gives a label to each of some ids."""
    return Hints(ids=frozenset(ids), named=frozenset({column or "label"}))


def id_keys(batch: Batch, names: list[str]) -> Array:
    """A hash of each event's id; 0 where a part of it is null."""
    (keys,) = _id_keys(batch.layout, tuple(names)).of(batch)
    return keys.fill_null(0).to_numpy(zero_copy_only=False, writable=True)  # type: ignore[no-any-return]


@lru_cache(maxsize=32)
def _id_keys(layout: Layout, names: tuple[str, ...]) -> Results:
    def bind(columns: Columns) -> list[Value]:
        words = [id_word(columns, name) for name in names]
        unknown = any_of([word.unknown for word in words])
        return [Value(Kind.WHOLE, key_of(word.data for word in words), unknown, high=MOST, unsigned=True)]

    return Results(layout, bind)
