"""A worker's `/healthz` and `/readyz`."""

import contextlib
import json
import sys
import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from ..errors import Conflict

_TEXTS = {200: "ok", 404: "no such route", 503: "not ready"}


@contextlib.contextmanager
def serve_probes(host: str, port: int, fault: Callable[[], str | None]) -> Iterator[None]:
    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            # The reason may name hosts and columns, and this port asks for no token.
            status = {"/healthz": 200, "/readyz": 503 if fault() else 200}.get(self.path, 404)
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"status": _TEXTS[status]}).encode())

        def log_message(self, *_: Any) -> None:
            pass

    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        raise Conflict(f"cannot listen on {host}:{port}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        print(f"probes are at http://{host}:{server.server_port}", file=sys.stderr, flush=True)
        try:
            yield
        finally:
            server.shutdown()
