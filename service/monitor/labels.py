"""Late labels: reading a table of them, joining it to the kept events, and storing the result."""

import asyncio
import contextlib
import json
import sqlite3
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...events.arrow.arrays import plain
from ...events.arrow.batch import Batch
from ...events.arrow.columns import FRAME_INDEX
from ...events.errors import Invalid, listing
from ...events.formats.hints import INEXACT
from ...events.formats.json.writer import json_values
from ...events.kernels.jit import Array
from ...filters.evaluation.ids import id_keys
from ...models.model import Model
from ..engine import Engine
from .kept import Index

Label = bool | int | str
_MOST_CLASSES, _EXAMPLES = 1000, 20


class Posted(NamedTuple):
    """A table of labels."""

    ids: list[Batch]
    keys: Array
    codes: Array
    classes: list[Label]


def read(batches: Iterable[Batch], ids: list[str], column: str | None) -> Posted:
    """The labels are in `column`; by default in the one named label, or else the only one that is no id."""
    parts, keys, codes = [], [np.empty(0, np.uint64)], [np.empty(0, np.int32)]
    classes: dict[Label | None, int] = {None: 0}
    for batch in (batch for batch in batches if batch.rows):
        keys.append(id_keys(batch, ids))
        others = [name for name in batch.layout.names if name not in (*ids, *FRAME_INDEX)]
        if not column and "label" not in others and len(others) != 1:
            found = f"; say which of {listing(others)} holds them" if others else ", beside the ids"
            raise Invalid(f'the labels need a column named "label"{found}')
        name = column or ("label" if "label" in others else others[0])
        values, places = _distinct(plain(batch.arrow.column(batch.layout.position(name))))
        own = [classes.setdefault(_label(value, name), len(classes)) for value in values]
        codes.append(np.array(own, np.int32)[places])
        if len(classes) > _MOST_CLASSES + 1:
            raise Invalid(f'column "{name}" has more than {_MOST_CLASSES:,} different values; a label names a class')
        parts.append(Batch.of(batch.arrow.select(ids)))
    return Posted(parts, np.concatenate(keys), np.concatenate(codes), [c for c in classes if c is not None])


def _distinct(column: pa.Array) -> tuple[list[Any], Array]:
    """Some values, and the place of each row's among them."""
    with contextlib.suppress(pa.ArrowNotImplementedError):
        if not pa.types.is_null(column.type):
            encoded = column.dictionary_encode("encode")
            return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    return column.to_pylist(), np.arange(len(column))


def _label(value: Any, column: str) -> Label | None:
    if isinstance(value, str):
        return value.strip() or None
    if value is None or value != value:
        return None
    if isinstance(value, int | float) and abs(value) < INEXACT and value == int(value):
        return value if isinstance(value, bool) else int(value)
    raise Invalid(f'column "{column}" holds {value!r:.40}; a label is text, a whole number, true or false')


def has_labels(connection: sqlite3.Connection, trigger: int) -> bool:
    return bool(connection.execute("SELECT 1 FROM labels WHERE trigger = ?", (trigger,)).fetchone())


class Labels:
    """A trigger's labels. Callers take turns."""

    def __init__(self, engine: Engine, name: str, ids: list[str]) -> None:
        self._engine, self._number, self.index = engine, engine.hosted(name).ledger.number, Index(engine, name, ids)
        #: The code of each class in the index, by its first spelling.
        self.codes: dict[Label, int] = {}
        #: The class that was last said to be the signal.
        self.positive: str | None = None

    async def restore(self) -> None:
        await self.index.catch_up()
        await asyncio.to_thread(self._restore)

    def _restore(self) -> None:
        with self._engine.database.reading() as connection:
            query = "SELECT seqs, codes, classes, random, positive FROM labels WHERE trigger = ? ORDER BY id"
            stored = connection.execute(query, (self._number,)) if has_labels(connection, self._number) else ()
            known = np.ascontiguousarray(self.index.rows["seq"])
            for seqs, codes, classes, random, positive in stored:
                places, found = _find(known, np.frombuffer(seqs, "<i8"))
                self._apply(places[found], np.frombuffer(codes, "<i4")[found], json.loads(classes), random, positive)

    def _apply(self, places: Array, codes: Array, classes: list[Label], random: bool, positive: str | None) -> None:
        spellings = {_name(label): label for label in self.codes}
        classes = [spellings.setdefault(_name(label), label) for label in classes]
        own = np.array([0, *(self.codes.setdefault(label, len(self.codes) + 1) for label in classes)], np.int32)
        rows, self.positive = self.index.rows, positive or self.positive
        rows["label"][places] = own[codes]
        rows["random"][places] = (rows["random"][places] | bool(random)) & (codes > 0)  # A correction changes no draw.

    async def add(self, posted: Posted, random: bool, positive: str | None) -> dict[str, Any]:
        await self.index.catch_up()
        places, codes, unknown = await asyncio.to_thread(self._join, posted)
        if len(places):
            blobs = self.index.rows["seq"][places].astype("<i8").tobytes(), codes.astype("<i4").tobytes()
            row = self._number, *blobs, json.dumps(posted.classes), random, positive
            await self._engine.writer.write(("INSERT INTO labels VALUES (NULL, ?, ?, ?, ?, ?, ?)", row))
            self._apply(places, codes, posted.classes, random, positive)
        examples = _ids_at(posted.ids, unknown[:_EXAMPLES])
        return {"received": len(posted.keys), "labelled": len(places), "unknown": len(unknown), "unknown_ids": examples}

    def _join(self, posted: Posted) -> tuple[Array, Array, Array]:
        """The places in the index that get a label, their codes, and the rows of the table that name no kept event."""
        keys, from_the_end, own = np.unique(posted.keys[::-1], return_index=True, return_inverse=True)
        where, found = _find(keys, self.index.rows["key"])
        (places,) = (found & (self.index.rows["key"] != 0)).nonzero()
        unknown = np.flatnonzero(np.bincount(where[places], minlength=len(keys))[own[::-1]] == 0)
        return places, posted.codes[::-1][from_the_end[where[places]]], unknown


def _find(ascending: Array, wanted: Array) -> tuple[Array, Array]:
    if not len(ascending):
        return np.zeros(len(wanted), np.int64), np.zeros(len(wanted), bool)
    places = ascending.searchsorted(wanted).clip(max=len(ascending) - 1)
    return places, ascending[places] == wanted


def _ids_at(parts: list[Batch], rows: Array) -> list[dict[str, Any]]:
    starts, ids = np.cumsum([0, *(part.rows for part in parts)]), []
    for row, part in zip(rows.tolist(), starts.searchsorted(rows, "right") - 1, strict=True):
        event = parts[part].arrow.slice(row - starts[part], 1)
        ids.append({field.name: json_values(event[field.name], field)[0] for field in event.schema})
    return ids


def _name(label: Label) -> str:
    """What is the same however a format spells a class."""
    name = str(label).casefold()
    return {"true": "1", "false": "0"}.get(name, name)


def signal_among(classes: Iterable[Label], stated: str | None, models: Iterable[Model]) -> Label:
    """The class that is wanted: the stated one, else the positive one of a model with such classes, else true or 1."""
    by_name = {_name(label): label for label in classes}
    for model in models:
        if not stated and model.positive is not None and by_name.keys() <= set(map(_name, model.classes)):
            stated = str(model.classes[model.positive])
    if not stated and not by_name.keys() <= {"1", "0", "-1"}:
        raise Invalid(f"the labels are {listing(map(str, by_name.values()))}; say which is the signal with `positive`")
    return by_name.get(_name(stated or 1), stated or 1)
