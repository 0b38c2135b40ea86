"""Times each feature through Python, the command line and HTTP, on a small input, a large one and ten times that."""

import argparse
import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

os.environ |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")

import httpx
import payments
from common import GENERATOR, note
from payments import MENU
from servers import Eventsieve

import eventsieve as es

SIZES = 1000, 100_000, 1_000_000
#: It keeps every event, so that the work on stored events has as many.
EVERYTHING = MENU | {"paths": {"likely": MENU["paths"]["likely"], "zero_bias": {"prescale": 1}}}


class Desk:
    """A service, and files of one size. `stored` names a trigger that has kept them all."""

    def __init__(self, server, size):
        self.server, self.client, self.folder, self.table = (
            server,
            server.client,
            server.folder,
            payments.payments(size),
        )
        self.session, self._numbers = server.enter_context(httpx.Client(base_url=server.url)), itertools.count()
        self.stored = self.trigger(EVERYTHING)
        self.client.send(self.stored, self.table)
        self.client.archive(self.stored)

    def file(self, ending="parquet"):
        return payments.saved(self.table, self.folder, ending)

    def trigger(self, menu=MENU):
        self.client.activate(name := f"t{len(self.table)}-{next(self._numbers)}", menu)
        return name

    def cli(self, *arguments):
        command = [Path(sys.executable).with_name("eventsieve"), *map(str, arguments)]
        env = os.environ | {"EVENTSIEVE_URL": self.server.url}
        return lambda: subprocess.run(command, cwd=self.folder, env=env, check=True, capture_output=True)

    def http(self, method, path, file=None, **options):
        body = file and file.read_bytes()
        return lambda: self.session.request(
            method, f"/v1/{path}", content=body, timeout=None, **options
        ).raise_for_status()

    def pages(self, media_type):
        def read():
            cursor, headers = 0, {"Accept": media_type}
            while cursor < len(self.table):
                page = {"after": cursor, "limit": 100_000}
                answer = self.http("GET", f"triggers/{self.stored}/events", params=page, headers=headers)()
                cursor = int(answer.headers["Sieve-Cursor"])

        return read


def features(desk):
    """Each one's name, and how Python, the command line and HTTP do it."""
    client, cli, http, file, stored = desk.client, desk.cli, desk.http, desk.file(), desk.stored
    models, route = {"fraud": payments.model()}, f"triggers/{desk.stored}"
    for kind in ("logistic", "knn", "auto", "knn-distance", "mixture"):
        options = {"kind": kind} | ({"exclude": "label"} if kind in ("knn-distance", "mixture") else {"label": "label"})
        flags = [f"--{name}={value}" for name, value in options.items()]
        others = cli("train", file, *flags, "-o", "out.sieve"), http("POST", "models/out", file, params=options)
        if len(desk.table) <= 100_000:  # More would add minutes, and the benchmark of training has a million.
            yield f"Train, {kind}", lambda options=options: es.train(file, **options), *others
    yield (
        "Score Parquet",
        lambda: payments.model().score(file),
        cli("score", "fraud.sieve", file, "-o", "out.parquet"),
        http("POST", "models/fraud/score", file),
    )
    for ending in ("arrow", "parquet", "csv", "jsonl"):
        path = desk.file(ending)
        yield (
            f"Filter .{ending}",
            lambda path=path: es.Trigger(MENU, models).run(path).kept,
            cli("filter", "menu.json", path, "-o", "out.parquet"),
            http("POST", f"triggers/{desk.trigger()}/events", path),
        )
    name = desk.trigger()
    yield "Send Parquet", lambda: client.send(name, file), cli("send", desk.trigger(), file), None
    arrow = "application/vnd.apache.arrow.stream"
    yield "Read as Arrow", lambda: client.read(stored), cli("tail", stored, "-o", "out.arrows"), desk.pages(arrow)
    yield "Read as CSV", None, cli("tail", stored, "-o", "out.csv"), desk.pages("text/csv")
    yield "Read as JSON Lines", None, cli("tail", stored), desk.pages("application/x-ndjson")
    yield "Backtest a file", lambda: es.Trigger(MENU, models).backtest(file), cli("backtest", "menu.json", file), None
    yield (
        "Backtest a trigger",
        lambda: client.backtest(stored, MENU),
        cli("backtest", "menu.json", "--trigger", stored),
        http("POST", f"{route}/backtest", json=MENU),
    )
    last = len(desk.table) - 1
    yield (
        "Explain the last event",
        lambda: es.Trigger(MENU, models).explain(file, last),
        cli("explain", "menu.json", file, "--row", last),
        http("POST", f"{route}/explain", file, params={"row": last}),
    )
    yield "Label", lambda: client.label(stored, file), cli("label", stored, file), http("POST", f"{route}/labels", file)
    for name, method in [("efficiency", "GET"), ("retrain", "POST"), ("rates", "GET"), ("drift", "GET")]:
        call = getattr(client, name)
        yield name.title(), lambda call=call: call(stored), cli(name, stored), http(method, f"{route}/{name}")
    yield "Report", lambda: es.report(es.load_model(desk.folder / "fraud.sieve")), *report(desk)
    replays = [undecided(desk) for _ in range(3)]
    yield (
        "Replay",
        lambda: client.replay(replays[0]),
        cli("replay", replays[1]),
        http("POST", f"triggers/{replays[2]}/replay"),
    )


def report(desk):
    return desk.cli("report", "fraud.sieve", "-o", "out.html"), desk.http("GET", "models/fraud/report")


def undecided(desk):
    """A trigger with every event in its error stream, and a menu that decides them."""
    name = desk.trigger({"paths": {"large": {"when": "sqrt(-1 - amount) > 0"}}})
    desk.client.send(name, desk.table)
    desk.client.activate(name, {"paths": {"large": {"when": "amount > 500"}}})
    desk.client.archive(name)
    return name


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", default=[""], help="the beginnings of some features' names")
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES)
    arguments, rows = parser.parse_args(), {}
    os.sched_setaffinity(0, {GENERATOR})
    with Eventsieve({"EVENTSIEVE_ARCHIVE_SECONDS": "1e6"}).prepare() as server:
        server.client.upload("fraud", payments.model())
        payments.model().save(server.folder / "fraud.sieve")
        (server.folder / "menu.json").write_text(json.dumps(MENU))
        for warming, size in [(True, 999), *((False, size) for size in arguments.sizes)]:
            for name, *ways in features(Desk(server, size)):
                if name.startswith(tuple(arguments.only)):
                    times = [way and not (warming and n == 1) and seconds(way) for n, way in enumerate(ways)]
                    note(f"{size:>9,} {name:24} {[taken and round(taken, 3) for taken in times]}")
                    rows.setdefault(name, []).extend([] if warming else [times])
    print("| Feature | Python | Command | HTTP |\n| --- | --- | --- | --- |")
    for name, times in rows.items():
        cells = [" / ".join(f"{float(f'{taken:.2g}'):g}" for taken in way if taken) for way in zip(*times, strict=True)]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
