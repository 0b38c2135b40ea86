"""The commands that talk to a service."""

import contextlib
import json
import time
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from rich.live import Live

from ...events.layout import layout_of
from ..client import Client as Client
from . import display
from .sinks import sink


def show(document: object) -> None:
    print(json.dumps(document, indent=2))


def send(client: Client, trigger: str, files: list[Path], rate: float | None) -> None:
    with display.file_progress() as progress:
        counts = client.send(trigger, files, progress, input_rate=rate)
    print(json.dumps(counts))


def tail(pages: Iterator[pa.Table], out: Path | None) -> None:
    with sink(out) as add:
        for page in pages:
            for batch in page.to_batches() or [layout_of(page.schema).no_events]:
                add(batch)


def rates(client: Client, trigger: str, window: float | None, watch: bool, as_json: bool) -> None:
    with (
        Live(console=display.out, auto_refresh=False, redirect_stdout=False)
        if watch
        else contextlib.nullcontext() as live
    ):
        while True:
            report = client.rates(trigger, window)
            if as_json:
                print(json.dumps(report), flush=True)
            elif live and display.out.is_terminal:
                live.update(display.rates_table(trigger, report), refresh=True)
            else:
                display.out.print(display.rates_table(trigger, report))
            if not watch:
                return
            time.sleep(1)
