"""The answers that sum up what became of a request's events."""

import json
from functools import lru_cache

import numpy as np

from ...filters.accounting.counts import Counts, Scheme
from ...filters.result import Result


def summary(counts: Counts) -> bytes:
    return _template(counts.scheme) % (counts.seen, counts.kept, counts.errors, *counts.by_path("kept").tolist())


def count_headers(counts: Counts) -> dict[str, str]:
    """For an answer whose body is the kept events, and so cannot tell rejected events from undecided ones."""
    return {"sieve-seen": str(counts.seen), "sieve-kept": str(counts.kept), "sieve-errors": str(counts.errors)}


def summaries(result: Result, sizes: list[int]) -> list[bytes]:
    """The summary of each request of a batch, given how many events each has."""
    if len(sizes) == 1:
        return [summary(result.total)]
    scheme = result.total.scheme
    table = np.zeros((len(sizes), 3 + len(scheme.paths)), np.int64)
    seen, kept, errors = table.T[:3]
    by_path = table[:, 3:]
    seen[:] = sizes
    ends = seen.cumsum()
    for outcome in result.outcomes:
        if outcome.kept:
            verdicts = outcome.verdicts
            requests = ends.searchsorted(verdicts.rows, "right")
            np.add.at(kept, requests, 1)
            np.add.at(by_path, (requests.repeat(np.diff(verdicts.starts)), verdicts.paths), 1)
        if outcome.errors:
            np.add.at(errors, ends.searchsorted(outcome.error_rows, "right"), 1)
        ends -= outcome.counts.seen
    template = _template(scheme)
    return [template % tuple(counts) for counts in table.tolist()]


@lru_cache(maxsize=256)
def _template(scheme: Scheme) -> bytes:
    paths = ",".join(json.dumps(path).replace("%", "%%") + ":%d" for path in scheme.paths)
    return f'{{"seen":%d,"kept":%d,"errors":%d,"paths":{{{paths}}},"menu":"{scheme.menu_hash}"}}'.encode()
