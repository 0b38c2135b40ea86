"""What a request adds to a trigger's account, and the answer that sums it up."""

import json
from functools import lru_cache

import numpy as np

from ..events.jit import Array
from ..filters.counts import PATH_KEPT, PER_PATH, TOTALS
from ..filters.legend import Legend
from ..filters.outcome import Outcome
from ..filters.trigger import Trigger
from .store.chunks import Chunk
from .store.journal import Entry
from .store.ledger import Ledger


def entry_of(
    ledger: Ledger, trigger: Trigger, outcomes: list[Outcome], chunks: list[Chunk], began: int = 0, received: int = 0
) -> Entry:
    """`began` is when the request came, by `perf_counter_ns`, and `received` the bytes of its body."""
    paths, counts = trigger.program.legend.paths, None
    for outcome in outcomes:
        if outcome.counts is not None:
            counts = outcome.counts if counts is None else counts + outcome.counts
    return Entry(
        ledger, paths, np.zeros(TOTALS + PER_PATH * len(paths), np.int64) if counts is None else counts, chunks
    )


def summary(legend: Legend, totals: Array) -> bytes:
    counts = totals.tolist()
    return _template(legend) % (*counts[:TOTALS], *counts[TOTALS + PATH_KEPT :: PER_PATH])


@lru_cache(maxsize=256)
def _template(legend: Legend) -> bytes:
    paths = ",".join(json.dumps(path).replace("%", "%%") + ":%d" for path in legend.paths)
    return f'{{"seen":%d,"kept":%d,"errors":%d,"paths":{{{paths}}},"menu":"{legend.menu}"}}'.encode()
