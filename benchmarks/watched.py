"""What watching costs: a service with a dashboard open and Prometheus scraping, against one that nobody watches."""

import contextlib
import itertools
import os
import shutil
import sys
import threading
import time

import common
import httpx
import numpy as np
from common import GENERATOR, Row, note
from over_http import tables_of
from servers import Eventsieve

#: A round is as long as the dashboard's slowest cycle.
ROUNDS, SECONDS = 3, 10
#: Events a request, and connections.
WORK = [(1, 32), (100, 32), (10_000, 8), (100_000, 2)]


class Unwatched(Eventsieve):
    """It keeps no sample for drift. Counting cannot be turned off."""

    def command(self):
        code = (
            "from eventsieve import Trigger; Trigger.sampling = Trigger\n"
            "from eventsieve.service.cli.main import main; main()"
        )
        return [sys.executable, "-P", "-c", code, *super().command()[1:]]


def dashboard_requests(url):
    """What a browser asks for in one round, and when. It is then closed, as it would slow the load generator."""
    from playwright.sync_api import sync_playwright

    asked = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("request", lambda request: "/v1/" in request.url and asked.append((time.monotonic(), request.url)))
        page.goto(url)
        page.wait_for_selector("#paths td")
        page.wait_for_timeout(1000 * SECONDS)
    return [(at - asked[0][0], address) for at, address in asked if at - asked[0][0] < SECONDS]


@contextlib.contextmanager
def watching(requests):
    stop, answers = threading.Event(), []

    def ask(start):
        for turn in itertools.count():
            for at, address in requests:
                if stop.wait(start + turn * SECONDS + at - time.monotonic()):
                    return
                answers.append(client.get(address).status_code)

    with httpx.Client() as client:
        (thread := threading.Thread(target=ask, args=[time.monotonic()])).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
    assert set(answers) == {200}, answers


def benchmark(everyone):
    os.sched_setaffinity(0, {GENERATOR})
    with Eventsieve().prepare() as ours, Unwatched().prepare() as bare:
        ours.client.send("t", common.events(100_000))
        requests = [(0, f"{ours.url}/metrics"), *dashboard_requests(ours.url)]
        note(f"a dashboard and a scrape make {len(requests)} requests in {SECONDS} s")
        for rows, connections in WORK:
            tables, rounds = tables_of(rows), []
            for _ in range(ROUNDS):
                with watching(requests):
                    rate = ours.rate("events", tables, 1, connections, SECONDS)
                rounds.append([rate, bare.rate("events", tables, 1, connections, SECONDS)])
            yield Row(
                f"POST events, {rows:,} a request, with a dashboard open", *np.median(rounds, 0), "unwatched", 0.95
            )
