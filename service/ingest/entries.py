"""What a request adds to a trigger's account, and the answer that sums it up."""

import json
from functools import lru_cache
from time import perf_counter_ns

import numpy as np

from ...events.kernels.jit import Array
from ...filters.accounting.counts import (
    ADMIT_NS,
    ERRORS,
    EVALUATE_NS,
    KEPT,
    KEPT_BYTES,
    PATH_KEPT,
    PER_PATH,
    RECEIVE_NS,
    SEEN,
    SEEN_BYTES,
    TOTALS,
)
from ...filters.accounting.kept_columns import PATHS, Legend
from ...filters.outcome import Outcome
from ...filters.trigger import Trigger
from ..store.chunks import Chunk
from ..store.journal import Entry
from ..store.ledger import Ledger


def entry_of(
    ledger: Ledger, trigger: Trigger, outcomes: list[Outcome], chunks: list[Chunk], began: int = 0, received: int = 0
) -> Entry:
    """`began` is when the request came, by `perf_counter_ns`, and `received` the bytes of its body."""
    scheme, counts = trigger.program.scheme, None
    for outcome in outcomes:
        if outcome.counts is not None:
            counts = outcome.counts if counts is None else counts + outcome.counts
    if counts is None:
        counts = np.zeros(scheme.size, np.int64)
    if began:
        waited = perf_counter_ns() - began - counts.item(EVALUATE_NS) - counts.item(ADMIT_NS)
        counts[SEEN_BYTES], counts[RECEIVE_NS] = received, waited if waited > 0 else 0
    if chunks:
        counts[KEPT_BYTES] = sum([c.events.nbytes + c.verdicts.nbytes for c in chunks if c.verdicts is not None])
    return Entry(ledger, scheme, counts, chunks)


def summary(legend: Legend, totals: Array) -> bytes:
    counts = totals[: TOTALS + PER_PATH * len(legend.paths)].tolist()
    return _template(legend) % (*counts[:SEEN_BYTES], *counts[TOTALS + PATH_KEPT :: PER_PATH])


def summaries(legend: Legend, outcomes: list[Outcome], totals: Array, bounds: list[int]) -> list[bytes]:
    """The summary of each request of a batch, whose events lie between two `bounds`."""
    if len(bounds) == 2:
        return [summary(legend, totals)]
    before = np.zeros((len(bounds), SEEN_BYTES + len(legend.paths)), np.int64)
    before[:, SEEN] = left = np.array(bounds)
    for outcome in outcomes:
        if outcome.kept:
            kept, by_path = (
                outcome.kept_rows.searchsorted(left),
                np.zeros((outcome.kept.rows + 1, len(legend.paths)), int),
            )
            (outcome.verdicts[:, PATHS : PATHS + len(legend.paths)] != 0).cumsum(0, out=by_path[1:])
            before[:, KEPT] += kept
            before[:, SEEN_BYTES:] += by_path[kept]
        if outcome.errors:
            before[:, ERRORS] += outcome.error_rows.searchsorted(left)
        left = left - (0 if outcome.counts is None else outcome.counts[SEEN])
    template = _template(legend)
    return [template % tuple(counts) for counts in (before[1:] - before[:-1]).tolist()]


@lru_cache(maxsize=256)
def _template(legend: Legend) -> bytes:
    paths = ",".join(json.dumps(path).replace("%", "%%") + ":%d" for path in legend.paths)
    return f'{{"seen":%d,"kept":%d,"errors":%d,"paths":{{{paths}}},"menu":"{legend.menu}"}}'.encode()
