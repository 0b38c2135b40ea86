"""What each of our own shortcuts gains over HTTP, against a service in which the library does that job."""

import contextlib
import json
import os
import sys

import load
import numpy as np
from common import GENERATOR, Row
from over_http import ROUNDS, SECONDS, tables_of
from servers import Eventsieve

#: What is bypassed, the code that turns the bypass off, the events in a request, and the ratio that it must reach.
BYPASSES = [
    ("pyarrow's IPC", "events.arrow.layout as m; m._FLAT_TYPE_IDS.remove(m.pa.float32().id)", [100, 10_000], 1.25),
    ("ASGI", "service.http.protocol as m; m.direct_head = lambda _: None", [100, 10_000], 1.25),
    ("pyarrow's JSON reader", "events.formats.json.format as m; m.single_object = lambda *_: None", [1], 2),
]


class Without(Eventsieve):
    def __init__(self, patch):
        self._code = f"import eventsieve.{patch}; from eventsieve.service.cli.main import main; main()"
        super().__init__({"EVENTSIEVE_ARCHIVE_SECONDS": "1e6"})

    def command(self):
        return [sys.executable, "-c", self._code, *super().command()[1:]]


def benchmark(everyone):
    os.sched_setaffinity(0, {GENERATOR})
    for name, patch, sizes, target in BYPASSES:
        with contextlib.ExitStack() as stack:
            servers = [stack.enter_context(Without(code)).prepare() for code in ("events", patch)]
            for rows in sizes:
                (requests,), form = servers[0].forms("events", tables_of(rows), 1), "Arrow"
                if "JSON" in name:
                    bodies = [json.dumps(table.to_pylist()[0]).encode() for table in tables_of(1)]
                    path, form = "/v1/triggers/t/events", "JSON"
                    requests = [load.request(path, body, Content_Type="application/json") for body in bodies]
                rounds = [[load.run(each.port, requests, 8, SECONDS)[0] for each in servers] for _ in range(ROUNDS)]
                yield Row(f"{form} requests of {rows:,}", *rows * np.median(rounds, 0), name, target)
