"""Times and durations written as text, in nanoseconds."""

import contextlib
import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

from ..arrow.arrays import flags, parsed, unwrap
from ..errors import Invalid
from .values import Values

SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(rf"\s*(\d{{1,15}}(?:\.\d+)?)?\s*({'|'.join(SECONDS)})\s*")
_NANOSECONDS = re.compile(r"[.,]\d{6}(\d{1,3})")  # Which Python drops, and pyarrow keeps.
_EPOCH = datetime.fromtimestamp(0, UTC)


def seconds_in(text: str) -> float:
    if not (match := _DURATION.fullmatch(text)) or not (seconds := float(match[1] or 1) * SECONDS[match[2]]):
        raise Invalid(f"{text!r:.40} is no duration; write one such as 500ms, 30s, 5m, 12h or 2d")
    return seconds


def _nanoseconds(text: str) -> int | None:
    """An ISO 8601 time, in UTC unless it says otherwise."""
    with contextlib.suppress(ValueError):
        moment = datetime.fromisoformat(text)
        count = ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // timedelta(microseconds=1) * 1000
        count += int(beyond[1].ljust(3, "0")) if (beyond := _NANOSECONDS.search(text)) else 0
        return count if abs(count) < 2**63 else None
    return None


def parse_times(texts: pa.Array) -> Values:
    """Unknown wherever a text is not a time."""
    for kind in (pa.timestamp("ns", "UTC"), pa.timestamp("ns")):
        with contextlib.suppress(pa.ArrowInvalid):
            times = parsed(texts, kind).cast(pa.int64())
            break
    else:
        times = pa.array([_nanoseconds(text or "") for text in texts.to_pylist()], pa.int64())
    values = unwrap(times, np.int64)
    missing = flags(times.is_null()) if times.null_count else None
    return Values(values.copy() if missing is None else values * ~missing, missing)
