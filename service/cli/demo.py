"""`eventsieve demo`: the whole job on simulated events, through a real service."""

import contextlib
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from rich.console import Group
from rich.live import Live
from rich.text import Text

from ..client import Client, ServiceError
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
  zero_bias:
    prescale: 10000
"""
_BATCH = 50_000


def run(seconds: float | None, port: int, data: Path | None) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    simulator, say = Simulator(seed=1), display.out.print
    with contextlib.suppress(KeyboardInterrupt), _service(port, data) as url, Client(url) as client:
        sample = simulator.events(60_000, signal_share=0.15)
        for kind in ("logistic", "knn"):
            with display.status.status(f"Training the {kind} model"):
                card = client.train(f"demo-{kind}", sample, kind=kind, label=LABEL, cv=3)
            say(f"Trained {card['name']} on {card['events']:,} events: ROC AUC {card['validation']['roc_auc']:.4f}")
        client.activate(TRIGGER, MENU)
        say(
            f"\n{MENU}\nStreaming to {url}/v1/triggers/{TRIGGER}/events" + ("; Ctrl-C stops" if seconds is None else "")
        )
        _stream(client, simulator, seconds)


@contextlib.contextmanager
def _service(port: int, data: Path | None) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="eventsieve-demo-") as scratch:
        options = ["--host", "127.0.0.1", "--port", str(port), "--data", str(data or scratch)]
        command = [sys.executable, "-P", "-m", f"{__package__}.main", "serve", *options]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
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


def _stream(client: Client, simulator: Simulator, seconds: float | None) -> None:
    # Efficiency is counted on the events read back from the store, so it is that of the whole chain.
    cursor, sent, found = client.rates(TRIGGER)["kept"], 0, 0
    start = shown = time.monotonic()
    with Live(console=display.out, auto_refresh=False) as live:
        while True:
            events = simulator.events(_BATCH)
            client.send(TRIGGER, events)
            sent += sum(chunk.true_count for chunk in events[LABEL].chunks)
            now = time.monotonic()
            over = seconds is not None and now - start >= seconds
            if now - shown < 0.5 and not over:
                continue
            kept, shown = client.read(TRIGGER, after=cursor), now
            if kept.num_rows:
                cursor = kept["sieve_seq"][-1].as_py()
                found += sum(chunk.true_count for chunk in kept[LABEL].chunks)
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
