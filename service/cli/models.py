"""Training and scoring from the command line."""

import json
from pathlib import Path
from typing import Any

from ...models import training
from ...models.model import load_model
from ..client import Client
from . import display
from .sinks import sink


def train(
    files: list[Path], options: dict[str, Any], out: Path | None, name: str | None, url: str | None, token: str | None
) -> None:
    with display.bars() as bars:
        task = bars.add_task("training", total=None)
        model = training.train(
            files, progress=lambda done, total: bars.update(task, completed=done, total=total), **options
        )
    if out:
        model.save(out)
    print(json.dumps(Client(url, token).upload(name, model) if name else model.card, indent=2))


def score(model: str, files: list[Path], out: Path | None, url: str | None, token: str | None) -> None:
    with sink(out, files) as add, display.file_progress() as progress:
        if Path(model).is_file() or model.endswith(".sieve"):
            batches = load_model(model).score_batches(files, progress)
        else:
            batches = Client(url, token).score_batches(model, files, progress)
        for batch in batches:
            add(batch)
