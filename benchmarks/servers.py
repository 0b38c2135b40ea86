"""Starting eventsieve and its peers on the worker core, and the requests that each takes."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import common
import httpx
import load
import numpy as np
import pyarrow as pa
from common import CACHE, HERE, MALLOC, ONE_THREAD, environment, pinned

import eventsieve as es

ARROW = "application/vnd.apache.arrow.stream"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def stream(table, batches=1):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table, max_chunksize=-(-len(table) // batches))
    return sink.getvalue().to_pybytes()


class Server(contextlib.ExitStack):
    name: str
    ready: str

    def __init__(self, env=None):
        super().__init__()
        CACHE.mkdir(exist_ok=True)
        self.port, self.folder = free_port(), Path(self.enter_context(tempfile.TemporaryDirectory(dir=CACHE)))
        weights, *rest = common.folded()
        self.env = os.environ | ONE_THREAD | {"MODEL": json.dumps([weights.tolist(), *rest])} | (env or {})
        self.url, log = f"http://127.0.0.1:{self.port}", self.enter_context((self.folder / "log").open("w"))
        command, start = pinned(*self.command()), time.perf_counter()
        self.process = subprocess.Popen(
            command, env=self.env, cwd=self.folder, stdout=log, stderr=log, start_new_session=True
        )
        self.callback(self.stop)
        with httpx.Client() as client:
            while self.process.poll() is None and time.perf_counter() < start + 120:
                with contextlib.suppress(httpx.TransportError):
                    if client.get(self.url + self.ready).is_success:
                        self.startup = time.perf_counter() - start
                        return
                time.sleep(0.02)
        with self:
            raise RuntimeError(f"{self.name} did not start:\n{(self.folder / 'log').read_text()[-2000:]}")

    def stop(self):
        self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(10)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def forms(self, route, tables, batches):
        """Each way in which it can take these tables: a list of requests."""
        raise NotImplementedError

    def rate(self, route, tables, batches, connections, seconds):
        """Events a second in its best form."""
        forms = self.forms(route, tables, batches)
        return len(tables[0]) * max(load.run(self.port, requests, connections, seconds)[0] for requests in forms)


class Eventsieve(Server):
    name, ready = "eventsieve", "/readyz"

    def command(self):
        return [Path(sys.executable).with_name("eventsieve"), "serve", "--port", self.port, "--data", "data"]

    def prepare(self, share=0.01):
        self.client = self.enter_context(es.Client(self.url))
        self.client.upload("m", common.logistic())
        self.client.activate("t", common.menu(share))
        return self

    def forms(self, route, tables, batches):
        path = {"events": "/v1/triggers/t/events", "score": "/v1/models/m/score"}[route]
        return [[load.request(path, stream(table, batches), Content_Type=ARROW) for table in tables]]

    def resident_megabytes(self):
        return int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


class NumpyService(Server):
    name, ready = "FastAPI + NumPy", "/openapi.json"

    def command(self):
        quiet = ["--log-level", "warning", "--no-access-log", "--no-proxy-headers", "--no-server-header"]
        return [
            sys.executable,
            "-m",
            "uvicorn",
            "numpy_service:app",
            "--app-dir",
            HERE / "peers",
            "--port",
            self.port,
            *quiet,
        ]

    def forms(self, route, tables, batches):
        return [[load.request(f"/{route}", stream(table, batches), Content_Type=ARROW) for table in tables]]


class Triton(Server):
    name, ready = "Triton", "/v2/health/ready"

    def command(self):
        (home,) = environment("triton").glob("lib/*/site-packages/pytriton/tritonserver")
        stub = home / "python_backend_stubs" / sysconfig.get_python_version() / "triton_python_backend_stub"
        if not (home / "backends" / "python" / stub.name).exists():
            shutil.copy(stub, home / "backends" / "python")
        for route, kind in [("events", "BOOL"), ("score", "FP32")]:
            for suffix, batching in [("", ""), ("_batched", "dynamic_batching {}")]:
                model = self.folder / "models" / (route + suffix)
                (model / "1").mkdir(parents=True)
                shutil.copy(HERE / "peers" / "triton_model.py", model / "1" / "model.py")
                (model / "config.pbtxt").write_text(
                    f'backend: "python" max_batch_size: 100000 {batching} instance_group [{{kind: KIND_CPU}}]\n'
                    'input [{name: "x" data_type: TYPE_FP32 dims: [28]}]\n'
                    f'output [{{name: "y" data_type: TYPE_{kind} dims: [1]}}]'
                )
        self.env["LD_LIBRARY_PATH"] = sysconfig.get_config_var("LIBDIR")
        self.env["PATH"] = f"{environment('triton') / 'bin'}:{self.env['PATH']}"
        options = [
            "--http-address",
            "127.0.0.1",
            "--http-port",
            self.port,
            "--allow-grpc",
            "false",
            "--allow-metrics",
            "false",
        ]
        options += ["--http-thread-count", 1, "--model-repository", "models", "--backend-directory", home / "backends"]
        return [home / "bin" / "tritonserver", *options]

    def forms(self, route, tables, batches):
        def infer(model, table):
            data = np.column_stack(table.columns).tobytes()
            tensor = {
                "name": "x",
                "shape": table.shape,
                "datatype": "FP32",
                "parameters": {"binary_data_size": len(data)},
            }
            head = json.dumps({"inputs": [tensor], "parameters": {"binary_data_output": True}}).encode()
            return load.request(f"/v2/models/{model}/infer", head + data, Inference_Header_Content_Length=len(head))

        models = [route] if len(tables[0]) > 100 else [route, route + "_batched"]
        return [[infer(model, table) for table in tables] for model in models]


def peers(stack, everyone):
    """Each peer, with glibc's allocator as it comes and tuned."""
    wanted = [(NumpyService, None), (NumpyService, MALLOC), (Triton, None), (Triton, MALLOC)]
    return [stack.enter_context(kind(env)) for kind, env in wanted[: None if everyone else 2]]
