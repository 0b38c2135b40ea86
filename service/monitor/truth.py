"""What late labels are for: figures on what a trigger gets right, and training on what it has kept."""

import asyncio
import contextlib
import time
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa

from ...events.arrow.arrays import wrap
from ...events.arrow.batch import Batch
from ...events.arrow.tables import table_of
from ...events.errors import Invalid, TooLarge, no_such
from ...events.formats.output import encode
from ...events.formats.registry import Format
from ...events.kernels.jit import Array
from ...filters.accounting.kept_columns import SEQ, WEIGHT
from ...models.kinds.registry import task_of
from ...models.options import TAKEN_BY, Options
from ..engine import Engine, HostedTrigger
from ..errors import Conflict, NotFound
from ..store.chunks import KEPT, MAX_SEQ
from ..training.jobs import Job, Jobs
from . import labels
from .efficiency import Estimate, stand_ins
from .kept import pages
from .labels import Label, Labels

_NO_LABELS = "no kept event has a label yet"
#: Figures are from the newest so many kept events, which bounds their memory.
_MOST_EVENTS = 4_000_000


class Truth:
    def __init__(self, engine: Engine, jobs: Jobs) -> None:
        self._engine, self._jobs = engine, jobs
        self._labels: dict[str, Labels] = {}
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        #: By trigger, the figures from all its labels, and the `sieve_seq` that they reach to.
        self.latest: dict[str, tuple[dict[str, Any], int]] = {}

    def close(self) -> None:
        for own in self._labels.values():
            own.index.close()

    @contextlib.asynccontextmanager
    async def _turn(self, hosted: HostedTrigger) -> AsyncIterator[Labels]:
        async with self._turns[hosted.name]:
            own, ids = self._labels.get(hosted.name), hosted.trigger.menu.id if hosted.trigger else []
            if own is None or (ids and own.index.ids != ids):
                await (fresh := Labels(self._engine, hosted.name, ids)).restore()
                if own:
                    own.index.close()
                own = self._labels[hosted.name] = fresh
            yield own

    def has_labels(self, hosted: HostedTrigger) -> bool:
        with self._engine.database.reading() as connection:
            return labels.has_labels(connection, hosted.ledger.number)

    async def add(
        self, name: str, table: Iterable[Batch], column: str | None, positive: str | None, random: bool
    ) -> dict[str, Any]:
        hosted = self._engine.hosted(name)
        if not (ids := hosted.active().menu.id):
            raise Invalid(f'the menu of "{name}" has no `id`, so a label cannot name its event; add one')
        posted = await asyncio.to_thread(labels.read, table, ids, column)
        async with self._turn(hosted) as own:
            if own.index.ids != ids:
                raise Conflict("the menu's `id` changed while the labels were read; send them again")
            _signal(hosted, [*own.codes, *posted.classes], positive or own.positive)
            answer = await own.add(posted, random, positive)
            self.latest[name] = await asyncio.to_thread(_figures, hosted, own, None, None, None)
        return answer

    async def efficiency(
        self, name: str, window: float | None = None, menu: str | None = None, positive: str | None = None
    ) -> dict[str, Any]:
        hosted, plain = self._engine.hosted(name), not (window or menu or positive)
        if name not in self.latest and not self.has_labels(hosted):
            return _nothing(_NO_LABELS)
        if not (figures := self.latest.get(name) if plain else None):
            async with self._turn(hosted) as own:
                figures = await asyncio.to_thread(_figures, hosted, own, window, menu, positive)
                if plain:
                    self.latest[name] = figures
        return figures[0] | {"kept_since": hosted.ledger.seqs[KEPT] - figures[1] if figures[1] else 0}

    async def retrain(self, name: str, model: str | None, given: dict[str, Any]) -> Job:
        """Train the next version of a model like its last, on the labelled events. No menu changes."""
        hosted = self._engine.hosted(name)
        aliases = hosted.active().menu.models
        if model is None and len(aliases) != 1:
            raise Invalid(
                "say which model to retrain" + (f": {' or '.join(aliases)}" if aliases else "; the menu uses none")
            )
        version = self._engine.model_version(aliases.get(model, model) if model else next(iter(aliases.values())))
        async with self._turn(hosted) as own:
            rows = own.index.rows
            if not (labelled := rows["label"] > 0).any():
                raise Invalid(f"{_NO_LABELS}, so there is nothing to train on")
            signal = _signal(hosted, own.codes, given.get("positive") or own.positive)
            options = _options(version.card, given, signal if signal in own.codes else None)
            rows = _span(rows, labelled)
            weights = rows["weight"] * stand_ins(rows["group"], rows["label"] > 0, len(own.index.groups))
            rows, weights, classes = rows[weights > 0], weights[weights > 0], list(own.codes)
        table = await self._training_set(name, rows, weights, classes, str(options.label))
        body = np.frombuffer(await asyncio.to_thread(encode, table, Format.ARROW_STREAM), np.uint8)
        return await self._jobs.start(version.name, options, body, Format.ARROW_STREAM)

    async def _training_set(self, name: str, rows: Array, weights: Array, classes: list[Label], label: str) -> pa.Table:
        seqs, batches, size = rows["seq"].copy(), [], 0
        values = pa.array(classes if len(set(map(type, classes))) == 1 else list(map(str, classes)))

        def labelled(page: pa.Table) -> Iterable[pa.RecordBatch]:
            for batch in page.to_batches():
                _, wanted, places = np.intersect1d(np.array(batch[SEQ]), seqs, True, True)
                if len(wanted):
                    events = Batch.of(batch).take(wanted).arrow
                    events = events.drop_columns([name for name in (label, WEIGHT) if name in events.schema.names])
                    events = events.append_column(label, values.take(wrap(rows["label"][places] - 1)))
                    yield events.append_column(WEIGHT, wrap(weights[places]))

        async for page in pages(self._engine, name, int(seqs.min(initial=MAX_SEQ)) - 1, int(seqs.max(initial=0))):
            batches += (more := await asyncio.to_thread(list, labelled(page)))
            if (size := size + sum(batch.nbytes for batch in more)) > (most := self._engine.settings.max_decoded_bytes):
                raise TooLarge(f"the labelled events take more than {most:,} bytes; raise EVENTSIEVE_MAX_DECODED_BYTES")
        if not batches:
            raise Invalid("no labelled event is still stored with a positive weight, so there is nothing to train on")
        return table_of(batches)


def _signal(hosted: HostedTrigger, classes: Iterable[Label], stated: str | None) -> Label:
    models = hosted.trigger.program.models.values() if hosted.trigger else ()
    return labels.signal_among(classes, stated, models)


def _options(card: dict[str, Any], given: dict[str, Any], signal: Label | None) -> Options:
    """Those of the card, as far as they apply to the kind that is wanted."""
    kind = given.get("kind", card["kind"])
    inherited = Options.model_fields.keys() - {"exclude", *(() if kind == card["kind"] else TAKEN_BY)}
    options = {name: value for name, value in card.items() if name in inherited} | given
    positive = None if task_of(kind) == "regression" else signal
    own = {"label": options.get("label") or "label", "weight": WEIGHT, "positive": positive}
    return Options.of(**options | own)


def _span(rows: Array, labelled: Array) -> Array:
    """The rows from the commit of the first labelled event to that of the last. Labels for later ones may yet come."""
    times, first, last = rows["time"], int(labelled.argmax()), len(rows) - 1 - int(labelled[::-1].argmax())
    return rows[bisect_left(times, times[first], hi=first) : bisect_right(times, times[last], lo=last)]


def _nothing(note: str) -> dict[str, Any]:
    return {"menu": None, "labelled": 0, "note": note, "paths": {}}


def _figures(
    hosted: HostedTrigger, own: Labels, window: float | None, menu: str | None, positive: str | None
) -> tuple[dict[str, Any], int]:
    """By default for the newest menu that has labelled events, as a path may mean something else in another."""
    index, groups = own.index, list(own.index.groups)
    if menu and menu not in index.menus:
        raise NotFound(f'trigger "{hosted.name}" has kept events under {no_such("menu", menu, index.menus)}')
    rows, labelled = index.rows, index.rows["label"] > 0
    if window:
        labelled &= rows["time"] >= 1e6 * (time.time() - window)
    if labelled.any():
        menu = menu or groups[rows["group"][labelled][-1]].menu
        labelled &= np.array([group.menu == menu for group in groups])[rows["group"]]
    if not (menu and labelled.any()):
        return _nothing(_NO_LABELS + (" in that window or menu" if window or menu else "")), 0
    if menu not in index.menus:
        return _nothing(f"a worker kept the labelled events under menu {menu}, which was never active here"), 0
    try:
        signal = _signal(hosted, own.codes, positive or own.positive)
    except Invalid as error:  # The menu has since lost the model that told.
        return _nothing(str(error)), 0
    rows = _span(rows, labelled)[-_MOST_EVENTS:]
    rows = rows[np.array([group.menu == menu for group in groups])[rows["group"]]]
    paths = [name for name, path in index.menus[menu].paths.items() if path.enabled and not path.shadow]
    estimate = Estimate(rows, groups, index.menus[menu], own.codes.get(signal, -1))
    first, last = (datetime.fromtimestamp(at / 1e6, UTC).isoformat() for at in rows["time"][[0, -1]].tolist())
    facts = {"menu": menu, "positive": signal, "first": first, "last": last, "basis": estimate.basis}
    absent = None if signal in own.codes else f'no event has the label "{signal}", which is taken to be the signal'
    by_path = {path: estimate.of({path}) for path in paths}
    figures = facts | {"note": estimate.note or absent} | estimate.of(set(paths)) | {"paths": by_path}
    return figures, int(rows["seq"][-1])
