"""An index of a trigger's kept events, for labels to be joined to. It is built from the store when first needed."""

import asyncio
import contextlib
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...events.arrow.arrays import strings
from ...events.arrow.batch import Batch
from ...events.errors import Invalid
from ...events.kernels.jit import Array
from ...filters.accounting.kept_columns import DEPTH, MENU, PATH_WEIGHTS, PATHS, REPEAT, SEQ, TIME, WEIGHT
from ...filters.evaluation.ids import id_keys
from ...filters.menu.schema import Menu
from ..hosted import HostedTrigger
from ..store.chunks import KEPT
from ..store.pages import PageQuery

ROW = np.dtype(
    [
        ("seq", "i8"),
        ("time", "i8"),
        ("key", "u8"),  # The hash of its ids, or 0 if it has none.
        ("weight", "f8"),
        ("incoming", "f8"),  # The weight that it came with.
        ("zero_bias", "f8"),  # Its weight in the zero-bias sample, or 0.
        ("group", "i4"),
        ("label", "i4"),  # The code of its class, or 0.
        ("random", "?"),  # Whether it was chosen at random to be labelled.
        ("repeat", "?"),
    ],
    align=True,
)
PAGE = 100_000
_SEPARATOR = strings(["\0"])[0]


class Group(NamedTuple):
    """The events that exactly these paths kept."""

    menu: str
    paths: tuple[str, ...]
    #: Whether a replay kept them with weight 0, as they belong to the stream that an earlier menu sampled.
    replayed: bool = False


class KeptIndex:
    """A row for each event, in order. The rows lie in a nameless file, which the system pages in and out."""

    def __init__(self, hosted: HostedTrigger, ids: list[str]) -> None:
        self._hosted = hosted
        self._file = tempfile.TemporaryFile(dir=hosted.database.folder)  # noqa: SIM115
        self.ids = ids
        self.rows: Array = np.empty(0, ROW)
        self.groups: dict[Group, int] = {}
        self.menus: dict[str, Menu] = {}

    def close(self) -> None:
        with contextlib.suppress(OSError):  # It may still hold what a full disk refused.
            self._file.close()

    async def catch_up(self) -> None:
        """A page at a time, so that it can be cancelled."""
        after = int(self.rows["seq"][-1]) if len(self.rows) else 0
        pages = self._hosted.pages(KEPT, PageQuery(after, PAGE, repeats=True), self._hosted.ledger.seqs[KEPT])
        while await asyncio.to_thread(self._append_next, pages):
            pass

    def _append_next(self, pages: Iterator[pa.Table]) -> bool:
        page = next(pages, None)
        if page is None:
            return False
        if not self.menus.keys() >= set(page[MENU].unique().to_pylist()):
            self.menus = self._hosted.past_menus()
        wanted = {*self.ids, DEPTH, MENU, PATHS, PATH_WEIGHTS, REPEAT, SEQ, TIME, WEIGHT}
        batches = page.select([name for name in page.column_names if name in wanted]).to_batches()
        rows = np.concatenate([self._rows_of(batch) for batch in batches if batch.num_rows])
        self._file.seek(self.rows.nbytes)
        self._file.write(rows.tobytes())
        self._file.flush()
        self.rows = np.asarray(np.memmap(self._file, ROW, "r+", shape=len(self.rows) + len(rows)))
        return True

    def _rows_of(self, events: pa.RecordBatch) -> Array:
        names = events.schema.names
        rows = np.zeros(events.num_rows, ROW)
        rows["seq"] = np.array(events[SEQ])
        rows["time"] = np.array(events[TIME].cast(pa.int64()))
        rows["weight"] = np.array(events[WEIGHT])
        rows["incoming"] = 1
        if REPEAT in names:
            rows["repeat"] = np.array(events[REPEAT].is_valid())
        with contextlib.suppress(Invalid):  # Under an earlier menu they needed no such ids, so no label can name them.
            rows["key"] = id_keys(Batch.of(events), self.ids)
        starts = np.array(events[PATH_WEIGHTS].offsets)[:-1]
        weights = np.array(events[PATH_WEIGHTS].values)
        replayed = (rows["weight"] == 0) & (weights[starts] != 0)
        joined = pc.binary_join_element_wise(events[MENU], pc.binary_join(events[PATHS], _SEPARATOR), _SEPARATOR)
        _, firsts, kinds = np.unique(2 * np.array(joined.dictionary_encode().indices) + replayed, True, True)
        for kind, first in enumerate(firsts.tolist()):
            group = Group(events[MENU][first].as_py(), tuple(events[PATHS][first].as_py()), bool(replayed[first]))
            members = kinds == kind
            rows["group"][members] = self.groups.setdefault(group, len(self.groups))
            menu = self.menus.get(group.menu)
            if menu is None:  # A worker may have a menu of its own.
                continue
            by_path = {path: weights[starts[members] + place] for place, path in enumerate(group.paths)}
            if not group.replayed:
                rows["zero_bias"][members] = by_path.get(menu.zero_bias_path() or "", 0)
            if menu.weight or (DEPTH in names and events[DEPTH][first].is_valid):
                # This is too high only if every path that kept an event was drawing for a budget.
                undrawn = [own / menu.paths[path].prescale for path, own in by_path.items()]
                rows["incoming"][members] = np.min(undrawn, 0)
        return rows
