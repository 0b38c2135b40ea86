"""What bad input raises. Each message names the cause and, where there is one, the fix."""

import difflib
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class SieveError(ValueError):
    """Input that eventsieve refuses."""


class Unreadable(SieveError):
    """Bytes that are not a well-formed table, menu or model file."""


class Invalid(SieveError):
    """Well-formed input that cannot be used as asked."""


class TooLarge(SieveError):
    """Input past a stated limit."""


def listing(names: Iterable[object], most: int = 12) -> str:
    quoted = [f'"{name}"' for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" if len(quoted) > most else "")


def no_such(what: str, name: str, known: Iterable[str]) -> str:
    """Say that a name is unknown, and suggest the nearest known one."""
    by_folded = {candidate.strip().casefold(): candidate for candidate in known}
    if near := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f'no {what} "{name}"; did you mean "{by_folded[near[0]]}"?'
    return f'no {what} "{name}"' + (f"; there is {listing(by_folded.values())}" if by_folded else "")


def from_validation(what: str, error: "ValidationError") -> Invalid:
    """Turn pydantic's report into one line that gives each field, its fault and its value."""
    faults = []
    for fault in error.errors()[:5]:
        place = ".".join(str(part) for part in fault["loc"] if part != "[key]")
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            message = "there is no such setting"
        elif isinstance(fault["input"], str | int | float):
            message += f" (got {fault['input']!r:.60})"
        faults.append(f"{place}: {message}" if place else message)
    return Invalid(f"{what}: {'; '.join(faults)}")
