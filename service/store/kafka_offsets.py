"""How far each partition of the Kafka workers' output is stored."""

from typing import NamedTuple

from .database import Database
from .writer import Row


class StoredOffset(NamedTuple):
    topic_id: str
    partition: int
    #: The next to store; negative before the first.
    offset: int = -1
    dead_letters: int = 0
    #: Offsets that retention deleted before they were stored.
    lost: int = 0
    #: Kept events whose cooldown's key belongs in another partition of the input.
    misplaced: int = 0

    def row(self) -> Row:
        return "offsets", self


def stored_offset(database: Database, topic_id: str, partition: int) -> StoredOffset:
    with database.reading() as connection:
        query = "SELECT * FROM offsets WHERE topic = ? AND partition = ?"
        return StoredOffset(*connection.execute(query, (topic_id, partition)).fetchone() or (topic_id, partition))
