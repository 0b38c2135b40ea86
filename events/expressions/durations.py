"""Durations written as text."""

import re

from ..errors import Invalid

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(rf"\s*(\d{{1,15}}(?:\.\d+)?)?\s*({'|'.join(_SECONDS)})\s*")


def seconds_in(text: str) -> float:
    match = _DURATION.fullmatch(text)
    seconds = float(match[1] or 1) * _SECONDS[match[2]] if match else 0
    if not seconds:
        raise Invalid(f"{text!r:.40} is no duration; write one such as 500ms, 30s, 5m, 12h or 2d")
    return seconds
