"""Idempotency keys, and the client that retries and resumes with them."""

import contextlib
import http.server
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from running import Server, cli, eventually, head, steady_port, stream

import eventsieve as es
from eventsieve.events.formats.registry import Format
from eventsieve.service.client import bodies, transport

TENTH = {"paths": {"tenth": {"when": "event % 10 == 0"}}}


def events(count, first=0):
    return pa.table({"event": np.arange(first, first + count)})


def keyed(key, **headers):
    return {"Idempotency-Key": key} | headers


@pytest.mark.parametrize("accept", [Format.JSON, Format.CSV])
@pytest.mark.parametrize("table", [events(400_000), events(5, 1)], ids=["overwritten as it arrives", "keeps nothing"])
def test_a_retry_gets_the_first_answer_however_it_travels(server, name, accept, table):
    server.client.activate(name, TENTH)
    body, headers = stream(table, 20_000), keyed("a key", Accept=accept.value)
    first = server.post(name, body, **headers).raise_for_status()
    server.client.activate(name, {"paths": {"all": {}}})
    for content in (body, (body[at : at + 70_001] for at in range(0, len(body), 70_001))):
        again = server.post(name, content, **headers)
        assert (again.content, again.headers["Idempotent-Replayed"]) == (first.content, "true")
        assert again.headers["Content-Type"].startswith(accept.value)
    assert "Idempotent-Replayed" not in first.headers
    for at in (500, -20) if len(table) > 5 else (-20,):
        other = bytearray(body)
        other[at] ^= 1
        refused = server.post(name, bytes(other), **headers)
        assert (refused.status_code, "another body" in refused.json()["detail"]) == (422, True)
    assert server.client.rates(name)["seen"] == len(table)


def test_a_key_is_taken_while_in_flight_and_free_again_if_its_request_fails(server, name):
    for trigger in (name, f"{name}-other"):
        server.client.activate(trigger, TENTH)
    body = stream(events(100))
    with server.connect() as connection:
        connection.sendall(head(f"/v1/triggers/{name}/events", len(body), idempotency_key="k", Expect="100-continue"))
        assert connection.recv(12) == b"HTTP/1.1 100"
        refused = server.post(name, body, **keyed("k"))
        assert (refused.status_code, refused.headers["Retry-After"]) == (409, "1")
        assert server.post(f"{name}-other", body, **keyed("k")).json()["kept"] == 10
    eventually(lambda: server.post(name, body[:-20], **keyed("k")).status_code == 400)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda _: server.post(name, body, **keyed("k")), range(40)))
    assert {answer.status_code for answer in answers} <= {200, 409}
    assert server.client.read(name).num_rows == 10
    for key in ("", "k" * 256):
        assert server.post(name, body, **keyed(key)).status_code == 400


def test_a_key_outlives_a_kill_but_not_its_lifetime(tmp_path):
    body = stream(events(5, 1))
    with Server(tmp_path) as server:
        server.client.activate("t", TENTH)
        server.post("t", body, **keyed("k")).raise_for_status()
        server.process.kill()
    with Server(tmp_path) as server:
        assert "Idempotent-Replayed" in server.post("t", body, **keyed("k")).headers
        for other in range(300):
            server.post("t", body, **keyed(str(other))).raise_for_status()
    with Server(tmp_path, key_seconds=0.001, archive_seconds=0.05) as server:
        eventually(lambda: "Idempotent-Replayed" not in server.post("t", body, **keyed("299")).headers)
        assert server.client.rates("t")["seen"] == 5 * 302


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """The client's time, which passes only in its pauses."""
    pauses = []
    monkeypatch.setattr(transport, "time", SimpleNamespace(sleep=pauses.append, monotonic=lambda: sum(pauses)))
    return pauses


@contextlib.contextmanager
def flaky(server, fates):
    """A proxy that gives each POST the next of `fates`: a refusal's status, "lost" for no answer, or None."""
    arrivals = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            fate = fates.pop(0) if fates and self.command == "POST" else None
            arrivals.append((transport.time.monotonic(), self.headers["Idempotency-Key"]))
            if isinstance(fate, int):
                answer = httpx.Response(fate, text="refused")
            else:
                passed = {key: value for key, value in self.headers.items() if key != "Host"}
                answer = server.http.request(self.command, self.path, content=body, headers=passed)
            if fate != "lost":
                self.send_response(answer.status_code)
                if fate == 429:
                    self.send_header("Retry-After", "1")
                self.end_headers()
                self.wfile.write(answer.content)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as proxy:
        (thread := threading.Thread(target=proxy.serve_forever, args=[0.02])).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}", arrivals
        finally:
            proxy.shutdown()
            thread.join()


def test_the_client_retries_with_one_key_and_waits_as_told(server, name):
    server.client.activate(name, TENTH)
    with flaky(server, [429, "lost", 502, "lost"]) as (url, arrivals), es.Client(url) as client:
        assert client.send(name, events(100))["kept"] == server.client.read(name).num_rows == 10
    times, keys = zip(*arrivals, strict=True)
    assert (len(keys), len(set(keys))) == (5, 1)
    assert times[1] - times[0] >= 1


def test_the_client_repeats_nothing_that_may_have_happened_and_gives_up_in_the_end(server, name):
    for menu in (TENTH, {"paths": {"all": {}}}):
        server.client.activate(name, menu)
    with flaky(server, ["lost", 422, *[503] * 99]) as (url, arrivals), es.Client(url, patience=0.5) as client:
        with pytest.raises(es.ServiceError, match="no answer"):
            client.rollback(name)
        for status, tries in [(422, range(2, 3)), (503, range(3, 9))]:
            with pytest.raises(es.ServiceError) as refusal:
                client.send(name, events(1))
            assert (refusal.value.status, len(arrivals) in tries) == (status, True)
    assert len(server.client.history(name)) == 3
    with (
        es.Client(f"http://127.0.0.1:{steady_port()}") as client,
        pytest.raises(es.ServiceError, match="running there"),
    ):
        client.rates(name)


def test_the_pauses_grow_and_add_up_to_the_default_patience(server, name, clock):
    with es.Client(f"http://127.0.0.1:{steady_port()}") as client, pytest.raises(es.ServiceError):
        client.rates(name)
    assert 0.75 < sum(clock) <= 2
    clock.clear()
    with flaky(server, [503] * 99) as (url, _), es.Client(url) as client, pytest.raises(es.ServiceError):
        client.send(name, events(1))
    assert 115 < sum(clock) <= 120
    assert clock[0] <= 0.05 < 2.5 <= clock[-1] <= max(clock) <= 5


@pytest.fixture
def night(tmp_path, monkeypatch):
    """Two files, and a folder of this test's own for the progress of their sending."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    files = [tmp_path / "a.arrows", tmp_path / "b.csv"]
    files[0].write_bytes(stream(events(5000), 1000))
    pyarrow.csv.write_csv(events(300_000, 5000), files[1])
    return files


@pytest.mark.parametrize("answered", [0, 2, 5, 6])
def test_an_interrupted_send_goes_on_where_it_stopped(server, name, night, monkeypatch, answered):
    monkeypatch.setattr(bodies, "_REQUEST_BYTES", 1)
    server.client.activate(name, TENTH)
    with flaky(server, [*[None] * answered, "lost"]) as (url, arrivals), es.Client(url, patience=0) as client:
        with pytest.raises(es.ServiceError, match="goes on from there" if answered else "no answer"):
            client.send(name, night)
        counts = client.send(name, night)
    keys = [key for _, key in arrivals if key]
    assert len(keys) == len(set(keys)) + 1
    assert (counts["seen"], counts["paths"], "resumed" in counts) == (305_000, {"tenth": 30_500}, bool(answered))
    assert server.client.read(name)["event"].to_pylist() == list(range(0, 305_000, 10))
    assert not list(night[0].parent.glob("state/*/*/*"))


def test_a_send_goes_on_after_other_keys_have_expired(tmp_path, night):
    with Server(tmp_path / "data", key_seconds=0.001, archive_seconds=0.05) as server:
        server.client.activate("t", TENTH)
        with flaky(server, ["lost"]) as (url, _), es.Client(url, patience=0) as client:
            with pytest.raises(es.ServiceError, match="no answer"):
                client.send("t", night[0])
            server.post("t", stream(events(0)), **keyed("later")).raise_for_status()
            eventually(
                lambda: "Idempotent-Replayed" not in server.post("t", stream(events(0)), **keyed("later")).headers
            )
            client.send("t", night[0])
        assert server.client.rates("t")["seen"] == 5000


def test_the_client_reads_text_as_the_service_would(server, name, tmp_path):
    server.client.activate(name, {"paths": {"gap": {"when": "is_missing(kind)"}}})
    (file := tmp_path / "e.csv").write_text("n,kind\n1,mu\n2,\n")
    posted = server.http.post(f"/v1/triggers/{name}/events", content=file.read_bytes()).json()
    assert server.client.send(name, file)["kept"] == posted["kept"] == 1


def test_the_command_resumes_after_a_bad_file_is_mended_and_can_restart(server, name, night):
    server.client.activate(name, TENTH)
    send = ["send", name, *night, "--url", server.url]
    night[1].write_text("run\n1\n")
    assert "the first 5,000 events were accepted" in cli(*send, status=1).stderr
    with pytest.raises(es.ServiceError):
        server.client.send(name, night, resume=False)
    night[1].write_text("event;x\n5000;0,5\n")
    done = cli(*send, "--delimiter", ";", "--decimal", ",")
    assert "Went on after the 5,000 events" in done.stderr
    assert (json.loads(done.stdout)["seen"], server.client.rates(name)["seen"]) == (5001, 10_001)
    for key in (None, "night", "night"):  # A send that finished leaves no trace, but a key does.
        assert server.client.send(name, night[0], key=key)["seen"] == 5000
    assert server.client.rates(name)["seen"] == 20_001
