"""Each event is stored exactly once, whenever the service is killed and whatever its disk does."""

import asyncio
import contextlib
import errno
import itertools
import os
import random
import re
import shlex
import shutil
import signal
import sqlite3
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from embedded import embedded
from running import ARROW, Server, eventually, steady_port, stream

import eventsieve as es
from eventsieve.service.client import transport
from eventsieve.service.errors import Unavailable
from eventsieve.service.store import journal

MENU = {"paths": {"tenth": {"when": "x % 10 == 0"}}}
NEVER = 10**6


def events(request):
    """A hundred to keep, and one error. The dictionary gives each archived file a companion."""
    numbers = np.arange(1000 * request, 1000 * (request + 1))
    tags = pa.array([f"tag {request}"] * 1000).dictionary_encode()
    return pa.table({"event": numbers, "x": pa.array(numbers, mask=numbers % 1000 == 7), "tag": tags})


def in_place(folder, trigger, kind="events"):
    query = "SELECT event FROM read_parquet(?, union_by_name = true) ORDER BY sieve_seq"
    return duckdb.execute(query, [f"{folder}/archive/{trigger}/{kind}/*.parquet"]).fetchnumpy()["event"].tolist()


def assert_holds_exactly(server, requests, folder=None):
    kept, errors, rates = server.client.read("t"), server.client.read("t", errors=True), server.client.rates("t")
    assert np.array_equal(np.sort(kept["event"]), np.arange(0, 1000 * requests, 10))
    assert np.array_equal(np.sort(errors["event"]), np.arange(7, 1000 * requests, 1000))
    assert np.array_equal(kept["sieve_seq"], np.arange(1, len(kept) + 1))
    assert kept["tag"].cast("string").to_pylist() == [f"tag {event // 1000}" for event in kept["event"].to_pylist()]
    assert (rates["seen"], rates["kept"], rates["errors"]) == (1000 * requests, 100 * requests, requests)
    server.client.archive("t")
    assert in_place(folder or server.folder, "t") == kept["event"].to_pylist()
    assert in_place(folder or server.folder, "t", "errors") == errors["event"].to_pylist()
    assert not list((folder or server.folder).rglob("*.part"))


@pytest.mark.parametrize("kills", [4, pytest.param(200, marks=pytest.mark.soak)])
def test_kills_under_load_lose_nothing_and_double_nothing(tmp_path, monkeypatch, kills):
    monkeypatch.setattr(transport, "_PAUSE", lambda _: 0.1)  # So that the load is back as soon as the service is.
    draw, numbers, answered, stop, port = random.Random(0), itertools.count(), [], threading.Event(), steady_port()

    def load():
        with es.Client(f"http://127.0.0.1:{port}", patience=120) as client:
            while not stop.is_set():
                answered.append(client.send("t", events(next(numbers)))["kept"])

    with ThreadPoolExecutor(4) as pool:
        try:
            for life in range(kills + 1):
                with Server(tmp_path, "--port", str(port), archive_seconds=0.05) as server:
                    if not life:
                        server.client.activate("t", MENU)
                        senders = [pool.submit(load) for _ in range(4)]
                    eventually(lambda before=len(answered): len(answered) > before)  # noqa: B008
                    time.sleep(draw.uniform(0, 0.5))
                    if life < kills:
                        server.process.kill()
                        continue
                    stop.set()
                    for sender in senders:
                        sender.result()
                    assert list(tmp_path.glob("archive/t/events/*.parquet"))
                    assert set(answered) == {100}
                    assert_holds_exactly(server, len(answered))
        finally:
            stop.set()


@pytest.fixture
def tracing(program, tmp_path):
    """Runs strace on some threads of a service, or on all, for the length of a block. It gives the lines written."""

    @contextlib.contextmanager
    def tracing(server, *options, thread=None):
        target, lines = ["-p", thread] if thread else ["-f", "-p", str(server.process.pid)], []
        command = [program("strace"), "-y", "-o", tmp_path / "trace", *target, *options]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tracer:
            try:
                assert "attached" in tracer.stderr.readline()
                yield lines
            finally:
                tracer.terminate()
        lines += (tmp_path / "trace").read_text().splitlines()

    return tracing


CALLS = "write,writev,sendto,sendmsg,pwrite64,fsync,fdatasync,rename,renameat,renameat2"


def test_the_sync_comes_before_the_answer_and_a_file_before_its_record(tmp_path, tracing):
    with Server(tmp_path / "data", archive_seconds=NEVER) as server:
        server.client.activate("t", MENU)
        with tracing(server, "-e", f"trace={CALLS}", "-z") as lines:  # With -z, a call is listed when it has succeeded.
            for request in range(3):
                server.post("t", stream(events(request))).raise_for_status()
            server.post("t", stream(events(0).slice(1, 2)), **{"Idempotency-Key": "keeps nothing"}).raise_for_status()
            server.client.archive("t")
    marks = {
        r"pwrite64\(.*-wal>": "w",
        r"sync\(.*-wal>": "S",
        r'"HTTP/1.1 200': "A",
        r"write\(.*\.parquet\.\w+\.part>": "p",
        r"sync\(.*\.parquet\.\w+\.part>": "P",
        r"rename.*\.parquet": "R",
        r"sync\(.*/archive/t/(events|errors)>": "D",
    }
    story = "".join(mark for line in lines for pattern, mark in marks.items() if re.search(pattern, line))
    assert re.fullmatch(r"((w+S+)+A){4}(S*p+PRD(w+S+)+){2}", story), story


def stored_after_a_crash(folder, scratch):
    """The keys that a service would find if it were killed now."""
    for name in ("eventsieve.db", "eventsieve.db-wal"):
        shutil.copy(folder / name, scratch / name)
    with contextlib.closing(sqlite3.connect(scratch / "eventsieve.db")) as connection:
        return {key.decode() for (key,) in connection.execute("SELECT key FROM keys")}


@pytest.mark.parametrize("fault", ["EIO", pytest.param("ENOSPC", marks=pytest.mark.soak)])
def test_each_write_and_sync_may_fail(tmp_path, tracing, fault):
    folder, numbers, failed = tmp_path / "data", itertools.count(), Counter()

    def send(request):
        return server.post("t", stream(events(request)), **{"Idempotency-Key": str(request)})

    def archive(_):
        return server.http.post("/v1/triggers/t/archive")

    def calls_of(step, request):
        """The thread, name and ordinal of each call that a step makes on the data folder."""
        with tracing(server, "-e", f"trace={CALLS}") as lines:
            step(request).raise_for_status()
        ordinals = Counter()
        for line in lines:
            if call := re.match(r"(\d+) +(\w+)\(", line):
                ordinals[call.groups()] += 1
                if str(folder) in line:
                    yield *call.groups(), ordinals[call.groups()]

    with Server(folder, archive_seconds=NEVER) as server:
        server.client.activate("t", MENU)
        send(next(numbers)).raise_for_status()
        archive(None).raise_for_status()
        request = next(numbers)
        plan = [(step, call) for step in (send, archive) for call in calls_of(step, request)]
        for step, (thread, name, ordinal) in plan:
            request = next(numbers)
            if step is archive:
                send(request).raise_for_status()
            with tracing(server, "-e", f"inject={name}:error={fault}:when={ordinal}", thread=thread):
                answer = step(request)
            if not answer.is_success:
                assert answer.status_code in (503, 507)
                assert "Retry-After" in answer.headers
                failed[step, name] += 1
            stored = step is archive or answer.is_success
            assert (str(request) in stored_after_a_crash(folder, tmp_path)) == stored
            assert ("Idempotent-Replayed" in send(request).raise_for_status().headers) == stored
            archive(None).raise_for_status()
        assert_holds_exactly(server, next(numbers))
        server.log.clear()  # It has the traceback of each file that failed.
    assert {name for step, name in failed if step is send} >= {"pwrite64", "fdatasync"}
    assert {name for step, name in failed if step is archive} >= {"write", "fsync", "pwrite64", "fdatasync"}


def on_a_disk_of_its_own(program, folder, megabytes):
    """A prefix that gives a command a small file system at `folder`, which no other process sees."""
    folder.mkdir()
    script = f'mount -t tmpfs -o size={megabytes}m none "$0" && exec "$@"'
    return [program("unshare"), "--map-root-user", "--mount", "sh", "-c", script, folder]


def test_a_full_disk_gives_507_and_recovers_on_its_own(tmp_path, program):
    prefix = on_a_disk_of_its_own(program, tmp_path / "data", 32)
    with Server(tmp_path / "data", prefix=prefix, archive_seconds=0.2) as server:
        inside = Path(f"/proc/{server.process.pid}/root{server.folder}")
        server.client.activate("t", MENU)
        server.post("t", stream(events(0))).raise_for_status()
        with (inside / "ballast").open("wb", 0) as ballast, pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
            ballast.writelines(itertools.repeat(bytes(4096), 10_000))
        for request in range(1, 1000):  # Until the room within its own files is used up too.
            if not (answer := server.post("t", stream(events(request)))).is_success:
                break
        assert (answer.status_code, answer.headers["Retry-After"]) == (507, "10")
        assert "disk is full" in answer.json()["detail"]
        assert server.client.read("t").num_rows == 100 * request
        eventually(lambda: server.http.get("/readyz").status_code == 503)
        eventually(lambda: any("cannot archive t/events" in record["message"] for record in server.records()))
        (inside / "ballast").unlink()
        eventually(lambda: server.http.get("/readyz").status_code == 200)
        eventually(lambda: list(inside.glob("archive/t/events/*.parquet")))
        server.post("t", stream(events(request))).raise_for_status()
        assert_holds_exactly(server, request + 1, inside)


def test_a_dead_writer_fails_requests_at_once_and_the_probes_say_so(tmp_path):
    class Deadly(list):
        def __len__(self):
            raise SystemExit

    async def scenario():
        async with embedded(tmp_path) as (engine, http):
            await http.put("/v1/triggers/t", json=MENU)
            assert (await http.get("/readyz")).status_code == 200
            with pytest.raises(Unavailable, match="has died"):
                await engine.writer.write(("SELECT ?", Deadly([1])))
            answers = [await http.post("/v1/triggers/t/events", content=stream(events(0)), headers=ARROW)]
            answers += [await http.get("/readyz"), await http.get("/healthz")]
        return [(answer.status_code, "restart the service" in answer.json()["detail"]) for answer in answers]

    assert asyncio.run(asyncio.wait_for(scenario(), 100)) == [(503, True)] * 3


def test_it_is_not_ready_while_the_disk_takes_small_commits_and_refuses_events(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "_PROBE_DELAY", 0.01)
    menu = {"paths": {"once": {"when": "event >= 0", "once_per": {"key": "event", "within": "1d"}}}}
    large = stream(pa.table({"event": np.arange(20_000)}))

    async def scenario():
        async with embedded(tmp_path) as (engine, http):

            async def send(body):
                return await http.post("/v1/triggers/t/events", content=body, headers=ARROW)

            await http.put("/v1/triggers/t", json=menu)
            execute = engine.database.connection.execute
            execute(f"PRAGMA max_page_count = {execute('PRAGMA page_count').fetchone()[0] + 4}")
            for small in range(3):
                assert (await send(large)).status_code == 507
                assert (await send(stream(pa.table({"event": [small]})))).json()["kept"] == 1
                assert (await http.get("/readyz")).status_code == 503
            execute("PRAGMA max_page_count = 1000000")
            while (await http.get("/readyz")).status_code != 200:
                await asyncio.sleep(0.01)
            # The refused requests started no cooldown, and those between them did.
            assert (await send(large)).json()["kept"] == 20_000 - 3
            rates = (await http.get("/v1/triggers/t/rates")).json()
            assert (rates["seen"], rates["kept"]) == (20_003, 20_000)

    asyncio.run(asyncio.wait_for(scenario(), 100))


def test_a_training_process_that_dies_fails_its_request_and_nothing_else(server, name):
    server.client.activate(name, MENU)
    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(server.client.train, name, {"x": range(100), "y": [0, 1] * 50}, label="y")
        tasks = Path(f"/proc/{server.process.pid}/task")
        child, *_ = eventually(lambda: (tasks / str(server.process.pid) / "children").read_text().split())
        os.kill(int(child), signal.SIGKILL)
        with pytest.raises(es.ServiceError, match="died"):
            training.result()
    assert server.http.get("/readyz").status_code == 200
    assert server.client.send(name, events(0))["kept"] == 100


@pytest.mark.parametrize("cached", [True, pytest.param(False, marks=pytest.mark.soak)])
def test_it_runs_as_another_user_on_a_read_only_root(tmp_path, program, cached):
    writable = [tmp_path / "data", *([Path(os.environ["NUMBA_CACHE_DIR"])] if cached else [])]
    for folder in writable:
        folder.mkdir(parents=True, exist_ok=True)
    script = "".join(f"mount --bind {shlex.quote(str(folder))} {shlex.quote(str(folder))} && " for folder in writable)
    script += 'mount -o remount,bind,ro / && ! test -w / && exec unshare --map-user 10001 --map-group 10001 "$@"'
    with Server(
        writable[0], prefix=[program("unshare"), "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    ) as server:
        server.client.activate("t", MENU)
        server.client.send("t", events(0))
        semicolons = server.http.post("/v1/triggers/t/explain", content="a title\nevent;x\n1;2,5\n")
        assert semicolons.status_code == 200
        assert_holds_exactly(server, 1)
