"""An index of a trigger's kept events, for labels to be joined to. It is built from the store when first needed."""

import asyncio
import contextlib
import errno
import tempfile
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...events.arrow.arrays import strings
from ...events.arrow.batch import Batch
from ...events.errors import Invalid
from ...events.kernels.jit import Array
from ...filters.accounting.kept_columns import DEPTH, MENU, SEQ, TIME, WEIGHT
from ...filters.evaluation.ids import id_keys
from ...filters.menu.loading import load_menu
from ...filters.menu.schema import Menu
from ..engine import Engine
from ..errors import DiskFull, Unavailable
from ..store.chunks import KEPT

#: `blind` is the weight in the zero-bias sample, or 0. `label` counts from 1; `random` says how it was chosen for one.
ROW = np.dtype(
    [
        *((name, "i8") for name in ("seq", "time")),
        ("key", "u8"),
        *((name, "f8") for name in ("weight", "incoming", "blind")),
        *((name, "i4") for name in ("group", "label")),
        ("random", "?"),
    ],
    align=True,
)
_PAGE = 100_000
_SEPARATOR = strings(["\0"])[0]


class Group(NamedTuple):
    """The events that exactly these paths kept."""

    menu: str
    paths: tuple[str, ...]


async def pages(engine: Engine, name: str, after: int, end: int) -> AsyncIterator[pa.Table]:
    """The kept events up to a `sieve_seq`, or a few beyond."""
    while after < end:
        page, after = await engine.page(name, KEPT, after, _PAGE, None, 0)
        if not page.num_rows:
            return
        yield page


class Index:
    """A row for each event, in order. The rows lie in a nameless file, which the system pages in and out."""

    def __init__(self, engine: Engine, name: str, ids: list[str]) -> None:
        self._engine, self._name, self.ids = engine, name, ids
        self._file = tempfile.TemporaryFile(dir=engine.database.folder)  # noqa: SIM115
        self.rows: Array = np.empty(0, ROW)
        self.groups: dict[Group, int] = {}
        self.menus: dict[str, Menu] = {}

    def close(self) -> None:
        with contextlib.suppress(OSError):  # It may still hold what a full disk refused.
            self._file.close()

    async def catch_up(self) -> None:
        after = int(self.rows["seq"][-1]) if len(self.rows) else 0
        async for page in pages(self._engine, self._name, after, self._engine.hosted(self._name).ledger.seqs[KEPT]):
            if not self.menus.keys() >= set(page[MENU].unique().to_pylist()):
                past = self._engine.history(self._name)
                self.menus = {entry["menu"]: load_menu(entry["document"]) for entry in past if entry["document"]}
            await asyncio.to_thread(self._append, page)

    def _append(self, page: pa.Table) -> None:
        wanted = {*self.ids, *(menu.weight for menu in self.menus.values()), DEPTH, MENU, SEQ, TIME, WEIGHT}
        wanted |= {"sieve_paths", "sieve_path_weights"}
        batches = page.select([name for name in page.column_names if name in wanted]).to_batches()
        rows = np.concatenate([self._rows_of(batch) for batch in batches if batch.num_rows])
        try:
            self._file.seek(self.rows.nbytes)
            self._file.write(rows.tobytes())
            self._file.flush()
        except OSError as error:
            if error.errno == errno.ENOSPC:
                raise DiskFull from None
            raise Unavailable(f"cannot write to the data folder ({error.strerror}); retry later") from None
        self.rows = np.asarray(np.memmap(self._file, ROW, "r+", shape=len(self.rows) + len(rows)))

    def _rows_of(self, events: pa.RecordBatch) -> Array:
        rows, paths = np.zeros(events.num_rows, ROW), events["sieve_paths"]
        rows["seq"], rows["time"] = np.array(events[SEQ]), np.array(events[TIME].cast(pa.int64()))
        rows["weight"], rows["incoming"] = np.array(events[WEIGHT]), 1
        try:
            rows["key"] = id_keys(Batch.of(events), self.ids)
        except Invalid:  # Under an earlier menu they needed no such ids, so no label can name them.
            rows["key"] = 0
        names = pc.binary_join_element_wise(events[MENU], pc.binary_join(paths, _SEPARATOR), _SEPARATOR)
        _, firsts, kinds = np.unique(np.array(names.dictionary_encode().indices), True, True)
        starts, weights = np.array(paths.offsets), np.array(events["sieve_path_weights"].values)
        for kind, first in enumerate(firsts.tolist()):
            group, members = Group(events[MENU][first].as_py(), tuple(paths[first].as_py())), kinds == kind
            rows["group"][members] = self.groups.setdefault(group, len(self.groups))
            own = {path: weights[starts[:-1][members] + place] for place, path in enumerate(group.paths)}
            if not (menu := self.menus.get(group.menu)):  # A worker may have a menu of its own.
                continue
            rows["blind"][members] = own.get(menu.zero_bias_path() or "", 0)
            if menu.weight or (DEPTH in events.schema.names and events[DEPTH][first].is_valid):
                rows["incoming"][members] = _incoming(menu, own)
        return rows


def _incoming(menu: Menu, weights: Mapping[str, Array]) -> Array:
    """The weight that events came with. It is too high only if every path that kept one was drawing for a budget."""
    return np.asarray(np.min([own / menu.paths[path].prescale for path, own in weights.items()], 0))
