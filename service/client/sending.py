"""Sending events to a trigger, each exactly once, and later their labels."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...events.arrow.batch import Batch
from ...events.errors import Invalid, SieveError
from ...events.formats import sources
from ...events.formats.dialect import Dialect
from ...events.formats.hints import Hints
from ...filters.evaluation.ids import label_hints
from ..inputs import load_hints
from . import send_progress
from .bodies import bodies
from .send_progress import SendProgress
from .transport import Transport

_EXAMPLES = 20


class Sending(Transport):
    def send(
        self,
        name: str,
        events: sources.Source,
        progress: sources.Progress | None = None,
        *,
        input_rate: float | None = None,
        key: str | None = None,
        resume: bool = True,
        delimiter: str | None = None,
        decimal: str | None = None,
        header: bool | None = None,
    ) -> dict[str, Any]:
        """Send events to a trigger, and return the counts once the kept ones are on disk.

        They go in requests of about 16 MB, each all or nothing, and stored once however often it is retried. If a call
        with files is interrupted, the next one goes on where it stopped, unless `resume` is False; the counts then
        include the `resumed` events that had arrived before. Calls with the same `key` and events store them once.

        With a Kafka address it returns once the events are in the trigger's topic, and counts only those `seen`.
        """
        dialect = Dialect.of(delimiter=delimiter, decimal=decimal, header=header)
        hints = Hints()
        created = None
        if key is not None and not (key.isascii() and key.isprintable() and 0 < len(key.strip()) == len(key) <= 200):
            raise Invalid("a key has 1 to 200 printable ASCII characters, and no space at either end")
        if not sources.is_table(events):
            facts = self._kafka.inputs(name) if self._kafka else self._json("GET", "triggers", name, "/inputs")
            hints = load_hints(facts["columns"]).using(dialect)
            created = facts["created"]
            if facts["needs_input_rate"] and not input_rate and sources.has_files(events):
                raise Invalid(f'the menu of "{name}" has budgets or cooldowns but no `time`; state the input rate')
        parts = [(events, None)] if key else _parts(events, name, created)
        sends: list[SendProgress] = []
        resumed = 0
        try:
            for source, place in parts:
                with send_progress.opened(place, resume) as sent:
                    sends.append(sent)
                    sent.run = key or sent.run
                    run = sent.run if key or place else None
                    if self._kafka and run:
                        sent.aim_at(self._kafka.topic_id(name))
                    left = iter(()) if sent.finished else sources.batches(source, hints, progress)
                    if self._kafka:
                        resumed += _produce(self._kafka.send(name, left, input_rate, run), sent)
                    else:
                        resumed += self._post(name, left, input_rate, sent)
                    sent.finished = True
                    sent.save()
        except SieveError as error:
            seen = sum(sent.totals["seen"] for sent in sends)
            if seen:
                again = "; sending the same files again goes on from there" if parts[0][1] else ""
                error.args = (f"{error} (the first {seen:,} events were accepted{again})",)
            raise
        for (_, place), sent in zip(parts, sends, strict=True):
            send_progress.discard(place, sent)
        summary = _summary(sends)
        return ({"seen": summary["seen"]} if self._kafka else summary) | ({"resumed": resumed} if resumed else {})

    def label(
        self,
        name: str,
        labels: sources.Source,
        *,
        label: str | None = None,
        positive: object = None,
        random: bool = False,
        **dialect: Any,
    ) -> dict[str, Any]:
        """Label kept events from a table, or files, of the menu's ids and a column `label`.

        `random` says that the events were chosen at random, so that they may stand for those without a label.
        Text files take the options `delimiter`, `decimal` and `header`.
        """
        ids = [] if sources.is_table(labels) else self._json("GET", "triggers", name).get("id", [])
        params = {"label": label, "positive": None if positive is None else str(positive), "random": random}
        total: dict[str, Any] = {"received": 0, "labelled": 0, "unknown": 0, "unknown_ids": []}
        for body in bodies(sources.batches(labels, label_hints(ids, label).using(Dialect.of(**dialect)))):
            answer = self._json(
                "POST", "triggers", name, "/labels", params=params, timeout=None, repeatable=True, **body
            )
            total = {key: value + answer[key] for key, value in total.items()}
        return total | {"unknown_ids": total["unknown_ids"][:_EXAMPLES]}

    def _post(self, name: str, batches: Iterator[Batch], input_rate: float | None, sent: SendProgress) -> int:
        """Returns how many events had arrived before."""
        rate = {} if input_rate is None else {"Sieve-Input-Rate": str(input_rate)}
        before = sent.totals["seen"]
        for body in bodies(batches, before):
            body["headers"] |= rate | {"Idempotency-Key": sent.key}
            sent.add(self._json("POST", "triggers", name, "/events", repeatable=True, **body))
        return before


def _produce(transactions: Iterator[int], sent: SendProgress) -> int:
    sent.totals["seen"] = before = next(transactions)
    for events in transactions:
        sent.totals["seen"] += events
    return before


def _parts(events: sources.Source, *destination: object) -> list[tuple[sources.Source, Path | None]]:
    """Each file with the place of its progress; any other source is one part, with none."""
    files = events if isinstance(events, list | tuple) else [events]
    if not files or not all(isinstance(file, str | os.PathLike) for file in files):
        return [(events, None)]
    parts: list[tuple[sources.Source, Path | None]] = []
    times = Counter[Path]()
    for file in map(Path, files):
        times[file.resolve()] += 1
        parts.append((file, send_progress.place_of(file, times[file.resolve()], *destination)))
    return parts


def _summary(sends: list[SendProgress]) -> dict[str, Any]:
    paths = Counter[str]()
    for sent in sends:
        paths.update(sent.paths)
    totals = {count: sum(sent.totals[count] for sent in sends) for count in ("seen", "kept", "errors")}
    return totals | {"paths": dict(paths), "menu": sends[-1].menu}
