"""What a 2xx promised is there after a restart, a crash or a full disk."""

import asyncio
import contextlib
import resource
import sqlite3
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
from naive import blobs, table_of
from running import Server, cli, eventually, head, stream

import eventsieve as es
from eventsieve.service.store import writer
from eventsieve.service.store.database import Database

TENTH = {"paths": {"tenth": {"when": "event % 10 == 0"}}}


def body(request):
    return stream(pa.table({"event": np.arange(1000 * request, 1000 * (request + 1))}), 600)


def test_models_menus_counts_and_position_survive_a_restart(tmp_path):
    table = table_of(*blobs(3000))
    model = es.train(table, label="y", kind="knn", cv=0)
    menu = {"models": {"m": "m@1"}, "paths": {"p": {"when": "m.score > 0.9 and x0 > 1"}, "z": {"prescale": 20}}}
    with Server(tmp_path) as server:
        server.client.upload("m", model)
        server.client.activate("t", menu)
        server.client.upload("m", es.train(table, label="y", cv=0))
        server.client.send("t", table.slice(0, 1000))
        for row in range(1000, 1010):
            server.client.send("t", table.slice(row, 1))
        assert "another eventsieve is using" in cli("serve", "--port", 0, "--data", tmp_path, status=1).stderr
    with Server(tmp_path) as server:
        server.client.send("t", table.slice(1010))
        expected = es.Trigger(menu, {"m": model}).run(table)
        assert server.client.read("t").drop_columns(["sieve_seq", "sieve_time"]) == expected.kept
        assert server.client.rates("t")["seen"] == 3000
        assert server.client.card("m")["version"] == 2


def test_sigterm_finishes_the_requests_under_way(tmp_path):
    with Server(tmp_path) as server:
        server.client.activate("t", TENTH)
        with server.connect() as direct, server.connect() as through_asgi, ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(server.http.get, "/v1/triggers/t/errors?wait=300")
            for connection, query in [(direct, ""), (through_asgi, "?header=true")]:
                connection.sendall(head(f"/v1/triggers/t/events{query}", len(body(0)), Expect="100-continue"))
                assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
            time.sleep(0.2)
            server.process.terminate()
            assert waiting.result().status_code == 200
            for request, connection in enumerate([direct, through_asgi]):
                connection.sendall(body(request))
                assert connection.recv(12) == b"HTTP/1.1 200"
        server.process.wait(60)
    with Server(tmp_path) as server:
        assert server.client.read("t").num_rows == 200


def test_counts_of_requests_that_keep_nothing_reach_the_disk_unasked(tmp_path):
    with Server(tmp_path) as server:
        server.client.activate("t", TENTH)
        assert server.client.send("t", {"event": [1, 2, 3]})["kept"] == 0
        with contextlib.closing(sqlite3.connect(tmp_path / "eventsieve.db")) as connection:
            eventually(lambda: connection.execute("SELECT 1 FROM counts").fetchall())
        server.process.kill()
    with Server(tmp_path) as server:
        assert server.client.rates("t")["seen"] == 3


if sys.platform == "linux":

    def test_a_failing_disk_refuses_requests_and_recovers(tmp_path):
        with Server(tmp_path) as server:
            cooling = TENTH["paths"]["tenth"] | {"once_per": {"key": "event", "within": "1d"}}
            server.client.activate("t", {"paths": {"tenth": cooling}})  # A refused request must start no cooldown.
            server.post("t", body(0)).raise_for_status()
            limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
            refused = server.post("t", body(1))
            assert refused.status_code in (503, 507)
            assert "nothing was stored" in refused.json()["detail"]
            assert server.http.get("/readyz").status_code == 503
            assert server.post("t", stream(pa.table({"event": [1]}))).status_code == refused.status_code
            resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
            server.post("t", body(1)).raise_for_status()
            assert server.http.get("/readyz").status_code == 200
            assert server.client.read("t")["event"].to_pylist() == list(range(0, 2000, 10))
            assert server.client.rates("t")["seen"] == 2000


def test_thresholds_and_cooldowns_survive_a_kill(tmp_path):
    best = {"rank": "x", "keep": "1%"}
    menu = {
        "id": "n",
        "time": "n",
        "paths": {"best": best, "once": {"once_per": {"key": "card", "within": "1h", "capacity": 450}}},
    }
    random = np.random.default_rng(0)
    table = pa.table(
        {"n": np.arange(8000), "x": random.random(8000), "card": random.integers(500, size=8000).astype(str)}
    )
    offline = es.Trigger(menu)
    for part in table.to_batches(4000):
        with Server(tmp_path) as server:
            server.client.activate("t", menu)
            assert server.client.rates("t")["paths"]["best"]["threshold"] == offline.thresholds["best"]
            after = server.client.rates("t")["kept"]
            server.client.send("t", part)
            assert (
                server.client.read("t", after=after).drop_columns(["sieve_seq", "sieve_time"]) == offline.run(part).kept
            )
            history, once = server.client.thresholds("t"), server.client.rates("t")["paths"]["once"]
            server.process.kill()
    assert len(history) >= 2
    assert history[-1]["thresholds"] == offline.thresholds
    assert once["kept"] + once["suppressed"] == 8000
    assert once["evicted"] > 0


def test_a_folder_from_a_newer_release_is_refused_untouched(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "eventsieve.db")) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA user_version = 99")
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert "format 99" in cli("serve", "--port", 0, "--data", tmp_path, status=1).stderr
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_readers_that_overlap_do_not_make_the_log_grow_for_ever(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "LOG_BYTES", 1 << 20)
    blob, done = memoryview(bytes(1 << 18)), threading.Event()

    def read(database):
        with contextlib.ExitStack() as older:
            while not done.is_set():
                with contextlib.ExitStack() as newer:
                    newer.enter_context(database.reading()).execute("SELECT count(*) FROM layouts").fetchall()
                    older.close()
                    older.push(newer.pop_all())
                time.sleep(0.01)

    async def write(database):
        with contextlib.closing(writer.Writer(database.connection)) as writing:
            for _ in range(200):
                await writing.write(("INSERT INTO layouts VALUES (randomblob(16), ?)", [blob]))
                sizes.append((tmp_path / "eventsieve.db-wal").stat().st_size)

    with contextlib.closing(Database(tmp_path)) as database, ThreadPoolExecutor() as pool:
        reader, sizes = pool.submit(read, database), []
        try:
            asyncio.run(write(database))
        finally:
            done.set()
        reader.result()
    assert max(sizes) < 100 * len(blob)
