"""The commands that talk to a service."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...events.layout import layout_of
from ..client import Client
from . import display
from .sinks import sink


def show(document: object, indent: int | None = 2) -> None:
    print(json.dumps(document, indent=indent))


def send(client: Client, trigger: str, files: list[Path], **options: Any) -> None:
    with display.file_progress() as progress:
        counts = client.send(trigger, files, progress, **options)
    if "resumed" in counts:
        display.status.print(f"Went on after the {counts['resumed']:,} events that an interrupted run had sent")
    show(counts, None)


def tail(pages: Iterator[pa.Table], out: Path | None) -> None:
    with sink(out) as add:
        for page in pages:
            for batch in page.to_batches() or [layout_of(page.schema).no_events]:
                add(batch)
