"""Stored labels: a row for each request that labelled some events."""

import json
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...events.kernels.jit import Array
from .database import Database
from .writer import Statement

Label = bool | int | str


class StoredLabels(NamedTuple):
    seqs: Array
    #: Places in `classes`, counted from 1; 0 takes a label back.
    codes: Array
    classes: list[Label]
    random: bool
    positive: str | None

    def statement(self, trigger: int) -> Statement:
        blobs = self.seqs.astype("<i8").tobytes(), self.codes.astype("<i4").tobytes()
        row = trigger, *blobs, json.dumps(self.classes), self.random, self.positive
        return "INSERT INTO labels VALUES (NULL, ?, ?, ?, ?, ?, ?)", row


def stored_labels(database: Database, trigger: int) -> Iterator[StoredLabels]:
    query = "SELECT seqs, codes, classes, random, positive FROM labels WHERE trigger = ? ORDER BY id"
    with database.reading() as connection:
        for seqs, codes, classes, random, positive in connection.execute(query, (trigger,)):
            arrays = np.frombuffer(seqs, "<i8"), np.frombuffer(codes, "<i4")
            yield StoredLabels(*arrays, json.loads(classes), bool(random), positive)


def has_labels(database: Database, trigger: int) -> bool:
    with database.reading() as connection:
        return bool(connection.execute("SELECT 1 FROM labels WHERE trigger = ?", (trigger,)).fetchone())
