"""The client's calls for models."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from ...events.arrow.tables import table_of
from ...events.formats import sources
from ...events.formats.dialect import Dialect
from ...events.formats.output import encode
from ...events.formats.registry import Format
from ...models.cards import announce
from ...models.model import Model, load_model
from ...models.options import Options
from ..inputs import load_hints
from .bodies import ARROW, bodies
from .documents import Documents
from .transport import ServiceError


class Models(Documents):
    def train(
        self, name: str, events: sources.Source, *, progress: Callable[[str, float], None] | None = None, **options: Any
    ) -> dict[str, Any]:
        """Train a new version of a model on the service, and return its card. An interrupt cancels the training."""
        job = self.start_training(name, events, **options)
        pause = 0.02
        try:
            while job["status"] in ("queued", "running"):
                if progress:
                    progress(job["stage"], job["progress"])
                pause = min(1.5 * pause, 0.25)
                time.sleep(pause)
                job = self.job(job["id"])
        except KeyboardInterrupt:
            with contextlib.suppress(ServiceError):
                self.cancel(job["id"])
            raise
        if job["error"]:
            raise ServiceError(job["error"]["detail"], job["error"]["status"])
        announce(job["model"])
        return dict(job["model"])

    def start_training(self, name: str, events: sources.Source, **options: Any) -> dict[str, Any]:
        """Like `train`, but return the job at once."""
        from ...models.training.train import read_table

        chosen = Options.of(**options)
        params = chosen.model_dump(exclude_unset=True)
        body = encode(read_table(events, chosen), Format.ARROW_STREAM)
        headers = ARROW | {"Prefer": "respond-async"}
        return self._json("POST", "models", name, params=params, content=body, headers=headers, timeout=None)

    def upload(self, name: str, model: Model | str | os.PathLike[str]) -> dict[str, Any]:
        """Store a model, or a model file, as a new version."""
        content = (model if isinstance(model, Model) else load_model(model)).to_bytes()
        return self._json("PUT", "models", name, content=content)

    def download(self, name: str) -> Model:
        answer = self._call("GET", "models", name, headers={"Accept": "application/octet-stream"})
        return Model.from_bytes(answer.content)

    def score(self, name: str, events: sources.Source, **dialect: Any) -> pa.Table:
        return table_of(list(self.score_batches(name, events, **dialect)))

    def score_batches(
        self, name: str, events: sources.Source, progress: sources.Progress | None = None, **dialect: Any
    ) -> Iterator[pa.RecordBatch]:
        """Like `score`, a batch at a time, all by one version of the model."""
        facts = self._json("GET", "models", name, "/inputs")
        hints = load_hints(facts["columns"]).using(Dialect.of(**dialect))
        for body in bodies(sources.batches(events, hints, progress)):
            answer = self._call("POST", "models", facts["model"], "/score", repeatable=True, **body)
            yield from pa.ipc.open_stream(answer.content)
