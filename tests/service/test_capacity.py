"""Past a limit, or under more load than it can take, the service refuses quickly and goes on."""

import contextlib
import gzip
import http.client
import json
import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from naive import blobs, table_of
from running import Server, claiming_a_trillion_nulls, eventually, head, stream

import eventsieve as es

HIGH = {"paths": {"high": {"when": "x > 0.9"}}}
BODY = stream(pa.table({"x": np.linspace(0, 1, 2000)}))
MB = 1 << 20


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A service with low limits, which dies or fails if it takes 400 MB more than it started with."""
    limits = {"max_body_bytes": "16MiB", "max_decoded_bytes": "32MiB", "max_bytes_in_flight": "40MiB"}
    limits |= {"max_stall_seconds": 1, "max_queue_seconds": 0.05, "threads": 1}
    with Server(tmp_path_factory.mktemp("small"), **limits) as server:
        server.client.activate("t", HIGH)
        server.post("t", stream(pa.table({"x": np.ones(MB)}), compression="zstd")).raise_for_status()
        server.client.archive("t")
        data = int(Path(f"/proc/{server.process.pid}/status").read_text().partition("VmData:")[2].split()[0]) << 10
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (data + 400 * MB,) * 2)
        yield server


def answer_on(connection):
    answer = http.client.HTTPResponse(connection)
    answer.begin()
    with answer:
        return answer.status, json.loads(answer.read())["detail"], answer.headers


def closed(connection):
    with contextlib.suppress(ConnectionResetError):
        while connection.recv(MB):
            pass
    return True


def test_what_is_too_large_is_refused_within_the_memory_cap(small, name):
    small.client.activate(name, HIGH)
    block, zeros = bytes(MB), pa.table({"x": np.zeros(8 * MB)})
    for body, headers, cause in [
        ((block for _ in range(600)), {}, "larger than 16,777,216 bytes"),
        (stream(pa.concat_tables([zeros] * 10), compression="zstd"), {}, "decodes to more than 33,554,432 bytes"),
        (gzip.compress(block) * 1000, {"Content-Encoding": "gzip"}, "decodes to more"),
        (claiming_a_trillion_nulls(), {}, "more than 10,000,000 events"),
        (claiming_a_trillion_nulls(nested=True), {}, "decodes to more"),
    ]:
        answer = small.post(name, body, **headers)
        assert (answer.status_code, cause in answer.json()["detail"]) == (413, True), answer.text
    assert small.http.put(f"/v1/triggers/{name}", content=b" " * 2 * MB).status_code == 413
    with small.connect() as connection:
        connection.sendall(head("/healthz", None, "GET", Filler="x" * 100_000)[:-4])
        assert answer_on(connection)[0] == 431
    assert small.post(name, BODY).json()["seen"] == small.client.rates(name)["seen"]


def test_huge_requests_are_refused_by_their_length_while_small_ones_go_on(small, name):
    small.client.activate(name, HIGH)
    routes = [f"/v1/triggers/{name}/events", f"/v1/models/{name}?label=y"]

    def announce(stack, route):
        connection = stack.enter_context(small.connect())
        connection.sendall(head(route, 15 * MB, Expect="100-continue"))
        return connection

    def keep_moving():
        for connection in held:
            connection.sendall(bytes(2048))

    packed = stream(pa.table({"x": np.zeros(3 * MB)}), compression="zstd")
    with contextlib.ExitStack() as stack:
        held = [announce(stack, route) for route in routes]
        assert [connection.recv(12) for connection in held] == [b"HTTP/1.1 100"] * 2
        for route in routes:
            keep_moving()
            status, detail, headers = answer_on(announce(stack, route))
            assert (status, "no room" in detail, headers["Retry-After"]) == (429, True, "1")
        for body, status in [(packed, 429), (BODY, 200)]:
            keep_moving()
            assert small.post(name, body).status_code == status
    eventually(lambda: small.post(name, packed).is_success)  # The room comes back when they break off.


def test_a_request_that_stalls_is_ended_on_every_route(small, name):
    menu = {"paths": {"first": {"once_per": {"key": "x", "within": "1h"}}, "budget": {"max_rate": "1/h"}}}
    small.client.activate(name, menu)
    small.client.upload(name, es.train({"x": [0, 1, 2], "y": [0, 1, 1]}, label="y", cv=0))
    table = pa.table({"x": np.arange(4000.0)})
    body, trigger = stream(table, 1000), f"/v1/triggers/{name}"
    routes = [f"{trigger}/{leaf}" for leaf in ("events", "events?header=true", "explain", "backtest")]
    starts = [head(route, len(body), Idempotency_Key=route[-3:]) + body[:-100] for route in routes]
    starts += [head(f"/v1/models/{name}{leaf}", len(body)) + body[:-100] for leaf in ("?label=y", "/score")]
    starts += [head(route, len(body), "PUT") + body[:-100] for route in (trigger, f"/v1/models/{name}")]
    starts += [head(f"{trigger}/events", None, Transfer_Encoding="chunked") + b"5\r\nabc", b"GET /healthz HTT"]
    with contextlib.ExitStack() as stack:
        connections = [stack.enter_context(small.connect()) for _ in starts]
        for connection, start in zip(connections, starts, strict=True):
            connection.sendall(start)
        for connection in connections:
            assert answer_on(connection)[0] == 408
            assert closed(connection)
    # No budget is spent, no cooldown has started, nothing is counted and the key is free.
    answer = small.post(name, body, **{"Idempotency-Key": "nts"}).json()
    assert answer["paths"]["first"] == small.client.rates(name)["seen"] == 4000
    small.client.activate(f"{name}-fresh", menu)
    assert small.post(f"{name}-fresh", body).json() == answer


def test_a_trickle_is_a_stall_and_so_is_an_unread_answer(small, name):
    small.client.activate(name, HIGH)
    with small.connect() as connection:
        connection.sendall(head(f"/v1/triggers/{name}/events", len(BODY)))
        connection.settimeout(0.05)
        for byte in BODY[:600]:
            connection.sendall(bytes([byte]))
            with contextlib.suppress(TimeoutError):
                connection.recv(1, socket.MSG_PEEK)
                break
        assert answer_on(connection)[0] == 408
    with small.connect() as connection:
        connection.sendall(head("/v1/triggers/t/events?limit=200000", None, "GET"))
        assert connection.recv(12) == b"HTTP/1.1 200"
        eventually(lambda: any("unread" in record["message"] for record in small.records()))
        assert closed(connection)
    assert small.client.read("t", limit=1).num_rows == 1


def test_a_flood_for_a_slow_menu_is_answered_or_refused_and_counted_right(small, name):
    points, labels = blobs(20_000, 32)
    small.client.upload(name, es.train(table_of(points, labels), label="y", kind="knn", k=15, scale="none", cv=0))
    small.client.activate(name, {"models": {"m": name}, "paths": {"p": {"when": "m.score > 0.5"}}})
    body = stream(table_of(points[:500] + 0.5))
    with ThreadPoolExecutor(32) as pool:
        answers = list(pool.map(lambda _: small.post(name, body), range(200)))
    statuses = [answer.status_code for answer in answers]
    assert set(statuses) == {200, 429}
    assert all("seconds of work" in answer.text for answer in answers if answer.status_code == 429)
    assert small.client.rates(name)["seen"] == 500 * statuses.count(200)
    assert small.post(name, body).status_code == 200
