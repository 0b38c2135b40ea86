"""The service's log: a JSON object a line, on standard output. No value of an event may reach it."""

import json
import logging
import sqlite3
import sys
import traceback
from datetime import UTC, datetime

from .errors import Conflict, Unavailable

log = logging.getLogger("eventsieve")


def _is_operational(error: BaseException) -> bool:
    """Whether an error is about the machine or the data folder. The text of any other may quote an event."""
    from_the_system = isinstance(error, OSError) and error.errno is not None
    return from_the_system or isinstance(error, Unavailable | Conflict | sqlite3.Error)


def cause(error: BaseException) -> str:
    """What the log may say of an error: its text if that is safe, or else its kind."""
    return str(error) if _is_operational(error) else type(error).__name__


def stack_of(error: BaseException) -> str:
    frames = "".join(traceback.format_tb(error.__traceback__))
    return f"Traceback (most recent call last):\n{frames}{cause(error)}"


def log_failure(message: str, error: BaseException) -> None:
    log.error("%s: %s", message, cause(error), exc_info=None if _is_operational(error) else error)


class _Json(logging.Formatter):
    """More keys come from `extra={"fields": {...}}`."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[1]:
            line["exception"] = stack_of(record.exc_info[1])
        return json.dumps(line)


def start_logging(level: str) -> None:
    """`level` is the service's own; libraries log warnings and worse."""
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(_Json())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    log.setLevel(level.upper())
