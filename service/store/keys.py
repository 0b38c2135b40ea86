"""Idempotency keys. Each is committed with its request's events, and with the answer that a retry gets again."""

import time
from typing import NamedTuple

from ...events.errors import Invalid, Unreadable
from ...events.formats.registry import Format
from ..errors import InFlight
from .database import Database
from .writer import Row, Writer

MAX_KEY_BYTES = 255
_EXPIRED_A_COMMIT = 256
#: The sending of a file may be taken up at any later time, so of the expired keys that start so, this many are kept.
_OF_FILES, _MOST_LASTING = b"file-", 100_000

#: A trigger's number, and a key.
Key = tuple[int, bytes]


class Receipt(NamedTuple):
    """What a request with a key was answered."""

    fingerprint: bytes
    form: str
    answer: bytes

    def again(self, fingerprint: bytes) -> tuple[Format, bytes]:
        if fingerprint != self.fingerprint:
            raise Invalid("this Idempotency-Key was used with another body; give each body a key of its own")
        return Format(self.form), self.answer


class Keys:
    """For the event loop alone."""

    def __init__(self, database: Database, writer: Writer) -> None:
        self._connection = database.connect()
        self._writer, self._in_flight = writer, set[Key]()

    def close(self) -> None:
        self._connection.close()

    def claim(self, key: Key) -> Receipt | None:
        """The receipt of a key that is committed. Without one, the key is the caller's until it calls `release`."""
        if not 0 < len(key[1]) <= MAX_KEY_BYTES:
            raise Unreadable(f"an Idempotency-Key has 1 to {MAX_KEY_BYTES} characters, and this has {len(key[1])}")
        if key in self._in_flight:
            raise InFlight("a request with this Idempotency-Key is still under way; retry to get its answer")
        for table in ("keys", "lasting_keys") if key[1].startswith(_OF_FILES) else ("keys",):
            query = f"SELECT fingerprint, form, answer FROM {table} WHERE trigger = ? AND key = ?"
            if row := self._connection.execute(query, key).fetchone():
                return Receipt(*row)
        self._in_flight.add(key)
        return None

    def release(self, key: Key) -> None:
        self._in_flight.discard(key)

    async def expire(self, lifetime: float) -> bool:
        """Forget some old keys, few enough that no commit waits long. Returns whether there may be more."""
        oldest = self._connection.execute("SELECT id, time FROM keys ORDER BY id LIMIT 1").fetchone()
        if oldest is None or oldest[1] >= (before := time.time() - lifetime):
            return False
        end = oldest[0] + _EXPIRED_A_COMMIT
        expired = "FROM keys WHERE id < ? AND time < ?"
        await self._writer.write(
            (
                f"INSERT INTO lasting_keys SELECT NULL, trigger, key, fingerprint, form, answer {expired} "
                "AND substr(key, 1, ?) = ? AND form = ?",
                (end, before, len(_OF_FILES), _OF_FILES, Format.JSON.value),
            ),
            ("DELETE FROM lasting_keys WHERE id <= (SELECT max(id) FROM lasting_keys) - ?", (_MOST_LASTING,)),
            (f"DELETE {expired}", (end, before)),
        )
        following = self._connection.execute("SELECT time FROM keys WHERE id >= ? LIMIT 1", (end,)).fetchone()
        return following is not None and following[0] < before


def key_row(key: Key, fingerprint: bytes, form: Format, answer: bytes) -> Row:
    return "keys", (None, *key, time.time(), fingerprint, form.value, answer)
