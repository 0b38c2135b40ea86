"""Idempotency keys. Each is committed with its request's events, and with the answer that a retry gets again."""

import json
import time
from typing import NamedTuple

from ...events.errors import Invalid, Unreadable
from ...events.formats.registry import Format
from ..errors import Gone, InFlight
from .database import Database
from .writer import Row, Writer, storable

MAX_KEY_BYTES = 255
_EXPIRED_A_COMMIT = 256
#: The sending of a file may be resumed at any later time, so some expired keys with this prefix are kept.
_OF_FILES = b"file-"
_MOST_LASTING = 100_000
_FIND = "SELECT fingerprint, form, answer, headers FROM keys WHERE trigger = ? AND key = ?"
_FIND_LASTING = "SELECT fingerprint, form, answer FROM lasting_keys WHERE trigger = ? AND key = ?"

#: A trigger's number, and a key.
Key = tuple[int, bytes]
#: An answer's format, its body, and its headers beyond the usual ones.
Answer = tuple[Format, bytes, dict[str, str] | None]


class Receipt(NamedTuple):
    """What a request with a key was answered."""

    fingerprint: bytes
    form: str
    body: bytes
    headers: str | None = None

    def again(self, fingerprint: bytes) -> Answer:
        if fingerprint != self.fingerprint:
            raise Invalid("this Idempotency-Key was used with another body; give each body a key of its own")
        if not self.form:
            raise Gone("this request was stored, but retention has since removed the events of its answer")
        return Format(self.form), self.body, json.loads(self.headers or "{}") | {"idempotent-replayed": "true"}


class Keys:
    """For the event loop alone."""

    def __init__(self, database: Database, writer: Writer) -> None:
        self._connection = database.connect()
        self._writer = writer
        self._in_flight = set[Key]()

    def close(self) -> None:
        self._connection.close()

    def claim(self, key: Key) -> Receipt | None:
        """The receipt of a key that is committed. Without one, the key is the caller's until it calls `release`."""
        if not 0 < len(key[1]) <= MAX_KEY_BYTES:
            raise Unreadable(f"an Idempotency-Key has 1 to {MAX_KEY_BYTES} characters, and this has {len(key[1])}")
        if key in self._in_flight:
            raise InFlight("a request with this Idempotency-Key is still under way; retry to get its answer")
        for query in (_FIND, _FIND_LASTING) if key[1].startswith(_OF_FILES) else (_FIND,):
            if row := self._connection.execute(query, key).fetchone():
                return Receipt(*row)
        self._in_flight.add(key)
        return None

    def release(self, key: Key) -> None:
        self._in_flight.discard(key)

    async def expire(self, lifetime: float) -> bool:
        """Forget some old keys, few enough that no commit waits long. Returns whether there may be more."""
        oldest = self._connection.execute("SELECT id, time FROM keys ORDER BY id LIMIT 1").fetchone()
        before = time.time() - lifetime
        if oldest is None or oldest[1] >= before:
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


def key_row(key: Key, fingerprint: bytes, answer: Answer) -> Row:
    form, body, headers = answer
    return "keys", (None, *key, time.time(), fingerprint, form.value, storable(body), headers and json.dumps(headers))
