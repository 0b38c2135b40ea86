"""`eventsieve demo`: the whole job on simulated events, through a real service."""

import contextlib
import math
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from rich.console import Group
from rich.live import Live
from rich.text import Text

from ..client.client import Client
from ..client.transport import ServiceError
from . import display
from .simulator import LABEL, Simulator

TRIGGER = "demo"
MENU = """\
id: event
models:
  fast: demo-logistic
  precise: demo-knn
paths:
  signal:
    when: jet1_pt > 80 and fast.score >= 0.5 and precise.score >= 0.9
  high_mass:
    when: delta_eta < 1.3 and jet1_btag > 0
    rank: dijet_mass
    keep: 100/s
  missing_et:
    when: missing_et > 60 and jet1_pt > 100
    prescale: 10
  zero_bias:
    prescale: 2000
"""
_MODELS: dict[str, dict[str, Any]] = {"logistic": {"degree": 1, "C": 1}, "knn": {"k": 15}}
_BATCH = 50_000
#: The truth of kept events comes back as labels this often, in seconds, until so many have been kept.
_LABEL_EVERY = 5
_MOST_LABELS = 1_000_000


def run(
    seconds: float | None, port: int, data: Path | None, url: str | None, token: str | None, rate: float | None
) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    simulator = Simulator(seed=1)
    say = display.out.print
    service = contextlib.nullcontext(url) if url else _service(port, data, token)
    with contextlib.suppress(KeyboardInterrupt), service as url, Client(url, token) as client:
        sample = simulator.events(60_000, signal_share=0.15)
        for kind, options in _MODELS.items():
            with display.status.status(f"Training the {kind} model"):
                card = client.train(f"demo-{kind}", sample, kind=kind, label=LABEL, scale="standard", cv=3, **options)
            say(f"Trained {card['name']} on {card['events']:,} events: ROC AUC {card['validation']['roc_auc']:.4f}")
        client.activate(TRIGGER, MENU)
        hint = "; Ctrl-C stops" if seconds is None else ""
        say(f"\n{MENU}\nStreaming to {url}/v1/triggers/{TRIGGER}/events{hint}")
        say(f"The dashboard is at {url}/\n")
        _stream(client, simulator, seconds, rate)


@contextlib.contextmanager
def _service(port: int, data: Path | None, token: str | None) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="eventsieve-demo-") as scratch:
        options = ["--host", "127.0.0.1", "--port", str(port), "--data", str(data or scratch)]
        command = [sys.executable, "-P", "-m", f"{__package__}.main", "serve", *options]
        quiet = os.environ | {"EVENTSIEVE_LOG_LEVEL": "warning"} | ({"EVENTSIEVE_TOKEN": token} if token else {})
        with subprocess.Popen(command, env=quiet, stderr=subprocess.PIPE, text=True) as server:
            try:
                for line in server.stderr or ():
                    display.status.print(line, end="")
                    if " ready at " in line:
                        break
                else:
                    raise ServiceError("the service did not start")
                threading.Thread(target=sys.stderr.writelines, args=[server.stderr], daemon=True).start()
                yield line.split()[-1]
            finally:
                server.terminate()
                server.wait()


def _stream(client: Client, simulator: Simulator, seconds: float | None, rate: float | None) -> None:
    # Efficiency is counted on the events read back from the store, so it is that of the whole chain.
    sent = found = 0
    unlabelled = []
    before = client.rates(TRIGGER)
    cursor = before["kept"]
    simulator.next_id = before["seen"]
    start = shown = labelled = time.monotonic()
    with Live(console=display.out, auto_refresh=False) as live:
        while True:
            events = simulator.events(min(_BATCH, math.ceil(rate / 10)) if rate else _BATCH)
            client.send(TRIGGER, events)
            if rate:
                time.sleep(max(start + (simulator.next_id - before["seen"]) / rate - time.monotonic(), 0))
            sent += sum(chunk.true_count for chunk in events[LABEL].chunks)
            now = time.monotonic()
            over = seconds is not None and now - start >= seconds
            if now - shown < 0.5 and not over:
                continue
            shown = now
            kept = client.read(TRIGGER, after=cursor)
            if kept.num_rows:
                cursor = kept["sieve_seq"][-1].as_py()
                found += sum(chunk.true_count for chunk in kept[LABEL].chunks)
                if cursor < _MOST_LABELS:
                    unlabelled.append(kept.select(["event", LABEL]))
            if unlabelled and (over or now - labelled >= _LABEL_EVERY):
                client.label(TRIGGER, pa.concat_tables(unlabelled))
                unlabelled = []
                labelled = now
            rates = client.rates(TRIGGER, window=5)
            figures = (
                f"input rate         {rates['seen_hz']:>12,.0f} events/s\n"
                f"kept rate          {rates['kept_hz']:>12,.0f} events/s\n"
                f"reduction          {rates['reduction'] or 0:>12,.0f} to 1\n"
                f"signal efficiency  {found / max(sent, 1):>12.1%} ({found:,} of {sent:,})\n"
            )
            live.update(Group(Text(figures), display.rates_table(TRIGGER, rates)), refresh=True)
            if over:
                return
