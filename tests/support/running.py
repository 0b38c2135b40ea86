"""Real processes for tests: the service, and the command line."""

import contextlib
import json
import os
import random
import socket
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

import httpx
import numpy as np
import pyarrow as pa

import eventsieve as es

ROOT = Path(__file__).parents[2]
COMMAND = str(Path(sys.executable).with_name("eventsieve"))
ARROW = {"Content-Type": "application/vnd.apache.arrow.stream"}


def cli(*arguments, status=0, **options):
    done = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def stream(table, rows=None, **options):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=rows)
    return sink.getvalue().to_pybytes()


def claiming_a_trillion_nulls(nested=False):
    nulls = pa.Array.from_buffers(pa.null(), 123_456_789, [None])
    body = stream(pa.table({"x": pa.LargeListArray.from_arrays([0, len(nulls)], nulls) if nested else nulls}))
    return body.replace(struct.pack("<q", len(nulls)), struct.pack("<q", 10**12))


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def steady_port():
    """A free port that no connection is given by chance, for a service that is to come back at the same address."""
    while True:
        with (
            contextlib.suppress(OSError),
            socket.create_server(("127.0.0.1", random.randrange(20_000, 30_000))) as probe,
        ):
            return probe.getsockname()[1]


def head(path, length, method="POST", **headers):
    lines = {"Host": "localhost", "Content-Length": length} | ARROW | headers
    text = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in lines.items() if value is not None)
    return f"{method} {path} HTTP/1.1\r\n{text}\r\n".encode()


#: The command line, with a clock that is ahead by the seconds in a file.
_WITH_CLOCK = """
import mmap, sys, time
with open(sys.argv.pop(1), "rb") as file:
    ahead = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)).cast("d")
time.time = lambda real=time.time: real() + ahead[0]
from eventsieve.service.cli.main import main
main()
"""


class Server:
    def __init__(self, folder, *options, env=None, prefix=(), clock=None, **settings):
        """With the path of a file for its `clock`, `skip` works."""
        self.folder = folder
        self.log = []
        command = [COMMAND]
        if clock:
            self._ahead = np.memmap(clock, float, "w+", shape=1)
            command = [sys.executable, "-P", "-c", _WITH_CLOCK, clock]
        self.process = subprocess.Popen(
            [*prefix, *command, "serve", "--port", "0", "--data", str(folder), *options],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=os.environ
            | (env or {})
            | {f"EVENTSIEVE_{name.upper()}": str(value) for name, value in settings.items()},
        )
        for line in self.process.stdout:
            self.log.append(line)
            if " ready at " in line:
                break
        else:
            raise AssertionError("".join(self.log))
        self._reader = threading.Thread(target=self.log.extend, args=[self.process.stdout])
        self._reader.start()
        self.port = int(line.rpartition(":")[2])
        self.url = f"{line.split()[-1].partition(':')[0]}://127.0.0.1:{self.port}"
        self.client = es.Client(self.url)
        self.http = httpx.Client(base_url=self.url, timeout=120)

    def post(self, trigger, body, **headers):
        return self.http.post(f"/v1/triggers/{trigger}/events", content=body, headers=ARROW | headers)

    def skip(self, seconds):
        """Put its wall clock forward."""
        self._ahead += seconds

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=60)

    def records(self):
        return [json.loads(line) for line in list(self.log) if line.startswith("{")]

    def peak_megabytes(self):
        return int(Path(f"/proc/{self.process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        self.http.close()
        self.process.terminate()
        self.process.wait(60)
        self._reader.join()
        self.process.stdout.close()
        assert "Traceback" not in (log := "".join(self.log)), log[log.index("Traceback") - 500 :][:8000]
