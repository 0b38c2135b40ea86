"""Showing what a trigger is doing."""

import contextlib
import json
import time

from rich.live import Live

from ..client import Client as Client
from . import display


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
