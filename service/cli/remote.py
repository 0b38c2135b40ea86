"""The commands that move events to or from a service."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...events.arrow.layout import layout_of
from ..client.client import Client
from . import display
from .sinks import sink


def send(client: Client, trigger: str, files: list[Path], **options: Any) -> None:
    with display.file_progress() as progress:
        counts = client.send(trigger, files, progress, **options)
    if "resumed" in counts:
        display.status.print(f"Went on after the {counts['resumed']:,} events that an interrupted run had sent")
    display.document(counts, None)


def tail(pages: Iterator[pa.Table], out: Path | None) -> None:
    with sink(out) as add:
        for page in pages:
            for batch in page.to_batches() or [layout_of(page.schema).no_events]:
                add(batch)
