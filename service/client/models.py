"""The client's calls for models."""

import os
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from ...events import sources
from ...events.formats import Format
from ...events.hints import Hints
from ...events.output import encode
from ...events.tables import table_of
from ...models.dataset import hints_for
from ...models.features import feature_hints
from ...models.model import Model, load_model
from ...models.options import Options
from .transport import ARROW, Transport, bodies


class Models(Transport):
    def train(self, name: str, events: sources.Source, **options: Any) -> dict[str, Any]:
        """Train a new version of a model on the service, and return its card."""
        chosen = Options.of(**options)
        table = table_of([batch.arrow for batch in sources.batches(events, hints_for(chosen))])
        params, body = chosen.model_dump(exclude_unset=True), encode(table, Format.ARROW_STREAM)
        return self._json("POST", "models", name, params=params, content=body, headers=ARROW, timeout=None)

    def upload(self, name: str, model: Model | str | os.PathLike[str]) -> dict[str, Any]:
        """Store a model, or a model file, as a new version."""
        return self._json(
            "PUT", "models", name, content=(model if isinstance(model, Model) else load_model(model)).to_bytes()
        )

    def download(self, name: str) -> Model:
        return Model.from_bytes(
            self._call("GET", "models", name, headers={"Accept": "application/octet-stream"}).content
        )

    def card(self, name: str) -> dict[str, Any]:
        return self._json("GET", "models", name)

    @staticmethod
    def _hints_of(card: dict[str, Any]) -> Hints:
        """How to read text for a model."""
        return feature_hints(card["features"], card["formulas"])

    def score(self, name: str, events: sources.Source) -> pa.Table:
        return table_of(list(self.score_batches(name, events)))

    def score_batches(
        self, name: str, events: sources.Source, progress: sources.Progress | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Like `score`, a batch at a time, all by one version of the model."""
        card = self.card(name)
        for body in bodies(sources.batches(events, self._hints_of(card), progress)):
            answer = self._call("POST", "models", f"{card['name']}@{card['version']}", "/score", **body)
            yield from pa.ipc.open_stream(answer.content)
