"""How much one body of events may hold."""

from dataclasses import dataclass, replace

from .errors import TooLarge

#: The fields within a column count too.
MAX_COLUMNS = 20_000
MAX_NESTING = 32
MAX_SCHEMA_BYTES = 1 << 24


def check_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise TooLarge(f"the events have more than {MAX_COLUMNS:,} columns and fields")


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise TooLarge(f"the events are nested more than {MAX_NESTING} levels deep")


@dataclass(slots=True)
class Allowance:
    """What a body may still expand to. Declared sizes are charged before anything is allocated."""

    max_bytes: int
    max_rows: int
    bytes: int = 0
    rows: int = 0

    def check(self, rows: int, size: int) -> None:
        """Refuse what `charge` would, but spend nothing."""
        replace(self).charge(rows, size)

    def charge(self, rows: int, size: int) -> None:
        self.rows += rows
        self.bytes += size
        if self.rows > self.max_rows:
            raise TooLarge(f"the body holds more than {self.max_rows:,} events; send smaller batches")
        if self.bytes > self.max_bytes:
            raise TooLarge(f"the body decodes to more than {self.max_bytes:,} bytes; send smaller batches")
