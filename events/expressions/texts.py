"""Functions of text. Those that only look at bytes are compiled; the others are pyarrow's, on whole columns."""

import contextlib
import ipaddress
import re
import socket
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..arrow.arrays import strings
from ..errors import Invalid
from .compiler import graph
from .compiler.graph import FALSE, INT, TRUE, ZERO, Node, constant, maximum, minimum, select
from .values import Kind, TextFunction, Value, as_float, as_kind, derived, truth

#: Up to so many bytes of a literal are compared in place, and more by the C library.
_SHORT = 64
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_NETWORK = re.compile(r"[\da-fA-F.:]+/\d{1,3}")
#: IPv4 addresses are taken as these addresses of IPv6.
_IPV4 = bytes(10) + b"\xff\xff"
_ADDRESS = pa.struct({"high": pa.uint64(), "low": pa.uint64()})


def as_text(where: str, value: Value) -> Value:
    value = as_kind(value, Kind.TEXT)
    if value.kind is not Kind.TEXT:
        raise Invalid(f"{where} needs text, and is given {value.kind.value}")
    return value


def literal_text(where: str, value: Value, example: str) -> str:
    if not isinstance(value.literal, str):
        raise Invalid(f"{where} needs text in quotes, such as {example}")
    return value.literal


def applied(where: str, function: TextFunction, value: Value) -> Any:
    return as_text(where, value).derive(function)  # type: ignore[misc]


def by_distinct(texts: pa.Array, function: Callable[[str], Any], kind: pa.DataType) -> pa.Array:
    """A Python function of each different text."""
    encoded = texts.dictionary_encode()
    return pa.array(list(map(function, encoded.dictionary.to_pylist())), kind).take(encoded.indices)


def _matches_at(address: Node, allowed: Node, part: Value) -> Node:
    """Whether the bytes at an address are those of a text. It reads them only if that is `allowed`."""
    if part.literal is None or len(wanted := str(part.literal).encode()) > _SHORT:
        size = select(allowed, maximum(part.extra, 0), 0)
        return allowed & graph.call("memcmp", INT, address, part.data, size).equals(0)
    width = min(1 << max(len(wanted).bit_length() - 1, 0), 8)
    equal = allowed
    for start in range(0, len(wanted), width):
        start = min(start, len(wanted) - width)
        piece = graph.word(int.from_bytes(wanted[start : start + width], "little", signed=True))
        equal = equal & graph.load(f"i{width}", address + start, ZERO, allowed).equals(piece)
    return equal


def are_equal(left: Value, right: Value) -> Node:
    text, part = (right, left) if left.literal is not None else (left, right)
    return _matches_at(text.data, text.extra.equals(part.extra), part)


def order(left: Value, right: Value) -> Node:
    """Negative if the left comes first. UTF-8 sorts as its code points do."""
    common = graph.call("memcmp", INT, left.data, right.data, maximum(minimum(left.extra, right.extra), 0))
    return select(common.equals(0), left.extra - right.extra, common)


def starts_with(where: str, text: Value, part: Value) -> Value:
    text, part = as_text(where, text), as_text(where, part)
    return truth(_matches_at(text.data, part.extra <= text.extra, part), [text, part])


def ends_with(where: str, text: Value, part: Value) -> Value:
    text, part = as_text(where, text), as_text(where, part)
    return truth(_matches_at(text.data + text.extra - part.extra, part.extra <= text.extra, part), [text, part])


def contains(where: str, text: Value, part: Value) -> Value:
    """Null text holds nothing, as a null list does: a column of nulls does not say which it is."""
    part = as_text(where, part)
    size = maximum(part.extra, 0)
    found = graph.call("memmem", INT, text.data, maximum(text.extra, 0), part.data, size)
    holds = truth(~found.equals(0) | size.equals(0), [part])
    return derived(Kind.TRUTH, holds.data & ~text.unknown, holds.extra & ~text.unknown, [holds])


def length(where: str, text: Value) -> Value:
    """Null text has none, as a null list has none."""
    count = applied(where, TextFunction(pc.utf8_length, pa.int64()), text)
    return derived(Kind.WHOLE, select(count.unknown, 0, count.data), text.absent, [text], high=2**62)


def lower(where: str, text: Value) -> Value:
    return applied(where, TextFunction(pc.utf8_lower, pa.large_string()), text)  # type: ignore[no-any-return]


def _numbers(texts: pa.Array) -> pa.Array:
    texts = pc.utf8_trim_whitespace(texts)
    return pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, pa.nulls(len(texts), texts.type)).cast("double")


def to_float(where: str, value: Value) -> Value:
    if value.kind is Kind.TEXT:
        value = applied(
            where, TextFunction(_numbers, pa.float64(), (), f"{where} is given text that is no number"), value
        )
    return as_float(where, value)


def _condition(result: Value) -> Value:
    """What a function gave, false where the text is absent."""
    return truth(FALSE if result.kind is Kind.NULL else result.data, [result])


def matches(where: str, text: Value, pattern: Value) -> Value:
    """RE2 takes linear time."""
    regex = literal_text(where, pattern, '"^error [0-9]+"')
    try:
        pc.match_substring_regex(strings([""]), regex)
    except pa.ArrowException as error:
        raise Invalid(f"{where} has a pattern that RE2 cannot use: {error}") from None
    return _condition(applied(where, TextFunction(pc.match_substring_regex, pa.bool_(), (regex,)), text))


def _among(texts: pa.Array, choices: tuple[str, ...]) -> pa.Array:
    return pc.if_else(
        texts.is_valid(), pc.is_in(texts, strings(choices).cast(texts.type)), pa.nulls(len(texts), "bool")
    )


def is_among(where: str, text: Value, choices: tuple[str, ...]) -> Value:
    return _condition(applied(where, TextFunction(_among, pa.bool_(), (choices,)), text))


def refuse_networks(where: str, choices: tuple[str, ...]) -> None:
    for choice in filter(_NETWORK.fullmatch, choices):
        with contextlib.suppress(ipaddress.AddressValueError, ipaddress.NetmaskValueError):
            (ipaddress.IPv6Network if ":" in choice else ipaddress.IPv4Network)(choice, strict=False)
            raise Invalid(
                f'{where} compares text; for an address in a network write in_network(ip, "{choice}"), '
                "or use == for that very text"
            )


def _packed(text: str) -> bytes | None:
    with contextlib.suppress(OSError, ValueError):
        return (
            socket.inet_pton(socket.AF_INET6, text) if ":" in text else _IPV4 + socket.inet_pton(socket.AF_INET, text)
        )
    return None


def _addresses(texts: pa.Array) -> pa.Array:
    packed = by_distinct(texts, _packed, pa.binary(16))
    halves = (
        np.frombuffer(packed.buffers()[1] or b"", ">u8", 2 * len(packed)).reshape(-1, 2).T.astype(np.uint64, order="C")
    )
    return pa.StructArray.from_arrays(list(halves), fields=list(_ADDRESS), mask=packed.is_null())


def in_network(where: str, text: Value, network: Value) -> Value:
    written = literal_text(where, network, '"10.0.0.0/8"')
    try:
        wanted = ipaddress.ip_network(written, strict=False)
    except ValueError:
        raise Invalid(f'{where} needs a network such as "10.0.0.0/8" or "2001:db8::/32"') from None
    address = applied(
        where, TextFunction(_addresses, _ADDRESS, (), f"{where} is given text that is no IP address"), text
    )
    if isinstance(address, Value):
        return _condition(address)
    start = int.from_bytes(_packed(str(wanted.network_address)) or b"")
    mask = -1 << (wanted.max_prefixlen - wanted.prefixlen)
    halves = [address.field("high"), address.field("low")]
    inside = TRUE
    for half, shift in zip(halves, (64, 0), strict=True):
        inside = inside & (as_kind(half, Kind.WHOLE).data & constant(mask >> shift)).equals(constant(start >> shift))
    return truth(inside, halves[:1])
