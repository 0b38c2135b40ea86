"""Sorting one event's list in LLVM, by Shell's method. Most lists are so short that it is one insertion sort."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from numba.core import cgutils

from .instructions import I64, load, store

_SHORT = 16


@contextlib.contextmanager
def _while(builder: Any, condition: Callable[[], Any]) -> Iterator[Any]:
    """Gives the block after the loop."""
    test, body, end = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    builder.cbranch(condition(), body, end)
    builder.position_at_end(body)
    yield end
    builder.branch(test)
    builder.position_at_end(end)


def sort(builder: Any, address: Any, count: Any, row_bytes: int, key_at: int, dtype: str, descending: bool) -> None:
    """Put the number of the nth row in order at the start of row n. Equal keys keep their order, and none is NaN."""
    compare = builder.fcmp_ordered if dtype == "f8" else builder.icmp_signed

    def row(number: Any) -> Any:
        return builder.add(address, builder.mul(number, I64(row_bytes)))

    def key(number: Any) -> Any:
        return load(builder, dtype, builder.add(row(number), I64(key_at)), I64(0))

    def precedes(first: Any, second: Any) -> Any:
        tied = builder.and_(compare("==", key(first), key(second)), builder.icmp_signed("<", first, second))
        return builder.or_(compare(">" if descending else "<", key(first), key(second)), tied)

    with cgutils.for_range(builder, count) as loop:
        store(builder, loop.index, row(loop.index), I64(0))
    last_gap = cgutils.alloca_once_value(builder, count)
    place = cgutils.alloca_once(builder, I64)
    with _while(builder, lambda: builder.icmp_signed(">", builder.load(last_gap), I64(1))):
        before = builder.load(last_gap)
        smaller = builder.or_(builder.udiv(before, I64(3)), I64(1))
        gap = builder.select(builder.icmp_signed("<", before, I64(_SHORT)), I64(1), smaller)
        builder.store(gap, last_gap)
        with cgutils.for_range(builder, count, gap) as loop:
            moving = load(builder, "i8", row(loop.index), I64(0))
            builder.store(loop.index, place)
            with _while(builder, lambda: builder.icmp_signed(">=", builder.load(place), gap)) as end:
                earlier = builder.sub(builder.load(place), gap)
                other = load(builder, "i8", row(earlier), I64(0))
                with builder.if_then(precedes(other, moving)):
                    builder.branch(end)
                store(builder, other, row(builder.load(place)), I64(0))
                builder.store(earlier, place)
            store(builder, moving, row(builder.load(place)), I64(0))
