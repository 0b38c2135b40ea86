"""Late labels: reading a table of them, joining it to the kept events, and storing the result."""

import asyncio
import contextlib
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
from ..hosted import HostedTrigger
from ..store.labels import Label, StoredLabels, stored_labels
from ..store.writer import Writer
from .kept_index import KeptIndex

_MOST_CLASSES = 1000
_EXAMPLES = 20


class Posted(NamedTuple):
    """A table of labels."""

    ids: list[Batch]
    keys: Array
    codes: Array
    classes: list[Label]


def read_labels(batches: Iterable[Batch], ids: list[str], column: str | None) -> Posted:
    """The labels are in `column`; by default in the one named label, or else the only one that is no id."""
    parts = []
    keys = [np.empty(0, np.uint64)]
    codes = [np.empty(0, np.int32)]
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


class TriggerLabels:
    """A trigger's labels, in the index of its kept events. Callers take turns."""

    def __init__(self, hosted: HostedTrigger, ids: list[str]) -> None:
        self.hosted = hosted
        self.index = KeptIndex(hosted, ids)
        #: The code of each class in the index, by its first spelling.
        self.codes: dict[Label, int] = {}
        #: The class that was last said to be the signal.
        self._positive: str | None = None

    async def restore(self) -> None:
        await self.index.catch_up()
        await asyncio.to_thread(self._restore)

    def _restore(self) -> None:
        known = np.ascontiguousarray(self.index.rows["seq"])
        for stored in stored_labels(self.hosted.database, self.hosted.ledger.number):
            places, found = _find(known, stored.seqs)
            self._apply(places[found], stored._replace(codes=stored.codes[found]))
        self._label_repeats(0)

    async def catch_up(self) -> None:
        start = len(self.index.rows)
        await self.index.catch_up()
        await asyncio.to_thread(self._label_repeats, start)

    def _label_repeats(self, start: int) -> None:
        """A repeat that was stored after its event was labelled has that label too."""
        rows = self.index.rows
        new = rows[start:]
        repeats = start + np.flatnonzero(new["repeat"] & (new["label"] == 0) & (new["key"] != 0))
        if len(repeats):
            newest_first = np.flatnonzero(rows["label"])[::-1]
            keys, firsts = np.unique(rows["key"][newest_first], return_index=True)
            places, found = _find(keys, rows["key"][repeats])
            rows["label"][repeats[found]] = rows["label"][newest_first[firsts[places[found]]]]

    def _apply(self, places: Array, stored: StoredLabels) -> None:
        spellings = {_folded(label): label for label in self.codes}
        classes = [spellings.setdefault(_folded(label), label) for label in stored.classes]
        own = np.array([0, *(self.codes.setdefault(label, len(self.codes) + 1) for label in classes)], np.int32)
        self._positive = stored.positive or self._positive
        rows = self.index.rows
        rows["label"][places] = own[stored.codes]
        # A correction does not change whether an event was chosen at random.
        rows["random"][places] = (rows["random"][places] | stored.random) & (stored.codes > 0)

    async def add(self, writer: Writer, posted: Posted, random: bool, positive: str | None) -> dict[str, Any]:
        places, seqs, codes, answer = await asyncio.to_thread(self._join, posted)
        if len(places):
            stored = StoredLabels(seqs, codes, posted.classes, random, positive)
            await writer.write(await asyncio.to_thread(stored.statement, self.hosted.ledger.number))
            await asyncio.to_thread(self._apply, places, stored)
        return answer

    def _join(self, posted: Posted) -> tuple[Array, Array, Array, dict[str, Any]]:
        """The places in the index that get a label, their `sieve_seq` and codes, and the answer to the request."""
        rows = self.index.rows
        keys, from_the_end, own = np.unique(posted.keys[::-1], return_index=True, return_inverse=True)
        where, found = _find(keys, rows["key"])
        places = np.flatnonzero(found & (rows["key"] != 0))
        unknown = np.flatnonzero(np.bincount(where[places], minlength=len(keys))[own[::-1]] == 0)
        answer = {
            "received": len(posted.keys),
            "labelled": int(np.count_nonzero(~rows["repeat"][places])),
            "unknown": len(unknown),
            "unknown_ids": _ids_at(posted.ids, unknown[:_EXAMPLES]),
        }
        return places, rows["seq"][places], posted.codes[::-1][from_the_end[where[places]]], answer

    def signal(self, stated: str | None, more_classes: Iterable[Label] = ()) -> Label:
        """The class that is wanted: the stated one, else that of a model with such classes, else true or 1."""
        stated = stated or self._positive
        by_name = {_folded(label): label for label in (*self.codes, *more_classes)}
        trigger = self.hosted.trigger
        for model in trigger.program.models.values() if trigger else ():
            if not stated and model.positive is not None and by_name.keys() <= set(map(_folded, model.classes)):
                stated = str(model.classes[model.positive])
        if not stated and not by_name.keys() <= {"1", "0", "-1"}:
            names = listing(map(str, by_name.values()))
            raise Invalid(f"the labels are {names}; say which is the signal with `positive`")
        return by_name.get(_folded(stated or 1), stated or 1)


def _find(ascending: Array, wanted: Array) -> tuple[Array, Array]:
    if not len(ascending):
        return np.zeros(len(wanted), np.int64), np.zeros(len(wanted), bool)
    places = ascending.searchsorted(wanted).clip(max=len(ascending) - 1)
    return places, ascending[places] == wanted


def _ids_at(parts: list[Batch], rows: Array) -> list[dict[str, Any]]:
    starts = np.cumsum([0, *(part.rows for part in parts)])
    ids = []
    for row, part in zip(rows.tolist(), starts.searchsorted(rows, "right") - 1, strict=True):
        event = parts[part].arrow.slice(row - starts[part], 1)
        ids.append({field.name: json_values(event[field.name], field)[0] for field in event.schema})
    return ids


def _folded(label: Label) -> str:
    """What is the same however a format spells a class."""
    name = str(label).casefold()
    return {"true": "1", "false": "0"}.get(name, name)
