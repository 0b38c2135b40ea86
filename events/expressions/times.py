"""Times, as whole nanoseconds since 1970 in UTC."""

import contextlib
import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from ..arrow.arrays import parsed
from ..errors import Invalid, listing
from . import arithmetic
from .compiler.graph import INT, Node
from .durations import seconds_in
from .texts import applied, by_distinct, literal_text, to_float
from .values import LEAST, Kind, TextFunction, Value, as_number, derived, literal

_TIME = pa.timestamp("ns", "UTC")
_HOUR = 3600 * 10**9
_DAY = 24 * _HOUR
#: The nanoseconds in each unit, and its count at the start of 1970.
_UNITS = {"s": (10**9, 0.0), "ms": (10**6, 0.0), "us": (1000, 0.0), "ns": (1, 0.0), "jd": (_DAY, 2440587.5)}
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d)?")
_NANOSECONDS = re.compile(r"[.,]\d{6}(\d{1,3})")  # Which Python drops, and pyarrow keeps.
_EPOCH = datetime.fromtimestamp(0, UTC)


def _nanoseconds(moment: datetime, more: int = 0) -> int | None:
    count = ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // timedelta(microseconds=1) * 1000
    return count + more if abs(count + more) < 2**63 else None


def _from_iso(text: str) -> int | None:
    with contextlib.suppress(ValueError):
        beyond = _NANOSECONDS.search(text)
        return _nanoseconds(datetime.fromisoformat(text), int(beyond[1].ljust(3, "0")) if beyond else 0)
    return None


def parse_times(texts: pa.Array) -> pa.Array:
    """ISO 8601 text, in UTC unless it says otherwise. Any other gives null."""
    for kind in (_TIME, pa.timestamp("ns")):
        with contextlib.suppress(pa.ArrowInvalid):
            return parsed(texts, kind).cast(_TIME)
    return by_distinct(texts, _from_iso, _TIME)


def _parse_as(texts: pa.Array, form: str) -> pa.Array:
    """pyarrow knows fewer directives than Python, and takes 31 February for a day in March. So Python has the rest."""

    def by_python(text: str) -> int | None:
        with contextlib.suppress(ValueError, re.error):
            return _nanoseconds(datetime.strptime(text, form))
        return None

    seconds = pc.strptime(texts, form, "s", error_is_null=True).cast(pa.timestamp("s"))
    within = pc.less(pc.abs(seconds.cast(pa.int64())), 2**63 // 10**9)
    sure = pc.and_(pc.greater(pc.day(seconds), 3), within).fill_null(False)
    rest = by_distinct(pc.if_else(sure, None, texts), by_python, _TIME)
    return pc.if_else(sure, seconds.cast(_TIME, safe=False), rest)


def looks_like_a_time(text: str, with_hours: bool) -> bool:
    match = _DATE.match(text)
    return bool(match and (match[1] or not with_hours) and _from_iso(text) is not None)


def as_time(where: str, value: Value) -> Value:
    if value.is_time or value.kind is Kind.NULL:
        return value
    if value.kind is not Kind.TEXT:
        raise Invalid(
            f'{where} needs a time, or text such as "2026-01-31T12:00:00Z"; for a number, write time(ts, "s")'
        )
    if value.literal is None:
        function = TextFunction(parse_times, _TIME, (), f"{where} is given text that is no ISO 8601 time")
        return applied(where, function, value)  # type: ignore[no-any-return]
    count = _from_iso(str(value.literal))
    if count is None:
        raise Invalid(f'{value.literal!r:.60} is no time; write one such as "2026-01-31T12:00:00Z"')
    return replace(literal(count), is_time=True)


def from_count(where: str, count: Value, nanoseconds: int) -> Value:
    """The time of a whole number of some unit. It is unknown outside the years 1678 to 2261."""
    most = (2**63 - 1) // nanoseconds
    beyond = arithmetic.is_less(literal(most), count) if count.high > most else False
    if count.low < LEAST // nanoseconds:
        beyond = arithmetic.is_less(count, literal(-most)) | beyond
    data = count.data.to(INT) * nanoseconds
    fault = f"{where} is outside the years 1678 to 2261"
    return derived(Kind.WHOLE, data, count.unknown | beyond, [count], fault, low=LEAST, high=2**63 - 1, is_time=True)


def time(where: str, value: Value, form: Value | None = None) -> Value:
    if form is None:
        return as_time(where, value)
    written = literal_text(where, form, '"ms" or "%d/%m/%Y"')
    if written in _UNITS:
        return value if value.is_time else _from_number(where, value, *_UNITS[written])
    if "%" not in written:
        raise Invalid(f'{where} needs a format such as "%d/%m/%Y", or one of the units {listing(_UNITS)}')
    if value.is_time:
        return value
    function = TextFunction(_parse_as, _TIME, (written,), f"{where} is given text of another format")
    return applied(where, function, value)  # type: ignore[no-any-return]


def _from_number(where: str, value: Value, nanoseconds: int, origin: float) -> Value:
    number = to_float(where, value) if value.kind is Kind.TEXT or origin else as_number(where, value)
    if number.kind is Kind.WHOLE:
        return from_count(where, number, nanoseconds)
    # The whole units are converted apart from their fraction, since their product with the unit may not fit a float.
    count: Node = number.data - origin
    units = arithmetic.floor(count)
    fraction = arithmetic.primitive("rint")((count - units) * float(nanoseconds)).to(INT)
    beyond = ~(arithmetic.magnitude(units) < float(2**63 // nanoseconds - 1))
    data = units.to(INT) * nanoseconds + fraction
    fault = f"{where} is outside the years 1678 to 2261"
    return derived(Kind.WHOLE, data, beyond, [number], fault, low=LEAST, high=2**63 - 1, is_time=True)


def duration(where: str, text: Value) -> Value:
    return literal(round(1e9 * seconds_in(literal_text(where, text, '"12h"'))))


def _part(where: str, value: Value, unit: int, first: int, cycle: int) -> Value:
    count = arithmetic.floor_divide(where, as_time(where, value), literal(unit))
    return arithmetic.modulo(where, arithmetic.add(where, count, literal(first)), literal(cycle))


def hour(where: str, value: Value) -> Value:
    return _part(where, value, _HOUR, 0, 24)


def weekday(where: str, value: Value) -> Value:
    """Monday is 0, and 1970 began on a Thursday."""
    return _part(where, value, _DAY, 3, 7)
