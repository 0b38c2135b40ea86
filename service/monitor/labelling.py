"""Taking late labels, and using them: for figures on what a trigger gets right, and to train on what it has kept."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from typing import Any

from ...events.arrow.batch import Batch
from ...events.errors import Invalid
from ...events.formats.registry import Format
from ..engine import Engine
from ..errors import Conflict
from ..hosted import HostedTrigger
from ..store.chunks import KEPT
from ..store.labels import has_labels
from ..training.jobs import Job, Jobs
from .efficiency import NO_LABELS, Figures, figures, no_figures
from .labels import TriggerLabels, read_labels
from .retraining import training_options, training_set


class Labelling:
    def __init__(self, engine: Engine, jobs: Jobs) -> None:
        self._engine = engine
        self._jobs = jobs
        self._labels: dict[str, TriggerLabels] = {}
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        #: By trigger, the figures from all its labels.
        self._latest: dict[str, Figures] = {}

    def close(self) -> None:
        for labels in self._labels.values():
            labels.index.close()

    def latest(self, name: str) -> dict[str, Any]:
        return self._latest.get(name, no_figures(NO_LABELS)).report

    @contextlib.asynccontextmanager
    async def _turn(self, hosted: HostedTrigger) -> AsyncIterator[TriggerLabels]:
        async with self._turns[hosted.name]:
            labels = self._labels.get(hosted.name)
            ids = hosted.trigger.menu.id if hosted.trigger else []
            if labels is None or (ids and labels.index.ids != ids):
                fresh = TriggerLabels(hosted, ids)
                await fresh.restore()
                if labels:
                    labels.index.close()
                labels = self._labels[hosted.name] = fresh
            await labels.catch_up()
            yield labels

    async def add(
        self, name: str, table: Iterable[Batch], column: str | None, positive: str | None, random: bool
    ) -> dict[str, Any]:
        hosted = self._engine.hosted(name)
        ids = hosted.active().menu.id
        if not ids:
            raise Invalid(f'the menu of "{name}" has no `id`, so a label cannot name its event; add one')
        posted = await asyncio.to_thread(read_labels, table, ids, column)
        async with self._turn(hosted) as labels:
            if labels.index.ids != ids:
                raise Conflict("the menu's `id` changed while the labels were read; send them again")
            labels.signal(positive, posted.classes)
            answer = await labels.add(self._engine.writer, posted, random, positive)
            self._latest[name] = await asyncio.to_thread(figures, labels)
        return answer

    async def efficiency(
        self, name: str, window: float | None = None, menu: str | None = None, positive: str | None = None
    ) -> dict[str, Any]:
        hosted = self._engine.hosted(name)
        if name not in self._latest and not await asyncio.to_thread(has_labels, hosted.database, hosted.ledger.number):
            return self.latest(name)
        narrowed = window or menu or positive
        found = None if narrowed else self._latest.get(name)
        if found is None:
            async with self._turn(hosted) as labels:
                found = await asyncio.to_thread(figures, labels, window, menu, positive)
                if not narrowed:
                    self._latest[name] = found
        return found.report | {"kept_since": hosted.ledger.seqs[KEPT] - found.last_seq if found.last_seq else 0}

    async def retrain(self, name: str, model: str | None, given: dict[str, Any]) -> Job:
        """Train the next version of a model like its last, on the labelled events. No menu changes."""
        hosted = self._engine.hosted(name)
        aliases = hosted.active().menu.models
        if not model and len(aliases) != 1:
            choice = f": {' or '.join(aliases)}" if aliases else "; the menu uses none"
            raise Invalid(f"say which model to retrain{choice}")
        model = model or next(iter(aliases))
        version = self._engine.catalogue.model_version(aliases.get(model, model))
        most_bytes = self._engine.settings.max_decoded_bytes
        async with self._turn(hosted) as labels:
            options = training_options(labels, version.card, given)
            body = await asyncio.to_thread(training_set, labels, str(options.label), most_bytes)
        return await self._jobs.start(version.name, options, body, Format.ARROW_STREAM)
