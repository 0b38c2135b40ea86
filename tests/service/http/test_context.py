"""No read holds up ingest: what the event loop does for one does not grow with the menu or the data."""

import asyncio
import sys
import threading

import numpy as np
import pyarrow as pa
from embedded import embedded
from running import ARROW, stream

import eventsieve as es
from eventsieve.service.store.database import Database
from eventsieve.service.store.upkeep import Upkeep


async def calls_on_the_loop(folder, size):
    """By route, the functions that the loop calls for a request, with so many paths, columns, models and menus."""
    table = pa.table({"n": np.arange(100)} | {f"x{j}": [None, *np.linspace(0, 1, 99)] for j in range(size)})
    paths = {f"p{j}": {"when": f"x{j} > 0.5", "rank": "n", "keep": "50%"} for j in range(size)}
    menu = {"id": "n", "paths": paths | {"zero_bias": {"prescale": 1}}}
    model = es.train({"x0": [0, 1, 2], "y": [0, 1, 1]}, label="y", cv=0).to_bytes()
    bodies = {"labels": {"json": [{"n": n, "label": n % 2} for n in range(size)]}, "backtest": {"json": menu}}
    bodies["explain"] = {"content": stream(table.slice(1, 1)), "headers": ARROW}
    counts = {}
    async with embedded(folder) as (_, http):
        for seed in range(size // 20 + 2):
            await http.put("/v1/models/t", content=model)
            await http.put("/v1/triggers/t", json=menu | {"seed": seed})
            await http.post("/v1/triggers/t/events", content=stream(table), headers=ARROW)
        for path, methods in (await http.get("/openapi.json")).json()["paths"].items():
            for method in sorted(methods.keys() & {"get", "post"}):
                body = bodies.get(path.rpartition("/")[2]) if method == "post" else {}
                if body is None or "{id}" in path:
                    continue
                query = {"path": "p0"} if path.endswith("/events") else {}
                request = http.build_request(method, path.format(name="t", seq=1), params=query, **body)
                (await http.send(request)).raise_for_status()  # The first call may import.
                calls = []
                sys.setprofile(lambda frame, *_, calls=calls: calls.append(frame.f_code.co_filename))
                try:
                    await http.send(request)
                finally:
                    sys.setprofile(None)
                counts[method, path] = sum("/asyncio/" not in file and "selectors" not in file for file in calls)
    return counts


def test_the_work_of_a_read_is_done_on_threads(tmp_path, monkeypatch):
    readers = []
    reading = Database.reading

    def noting(database):
        readers.append((threading.current_thread(), sys.getprofile()))
        return reading(database)

    monkeypatch.setattr(Database, "reading", noting)
    monkeypatch.setattr(Upkeep, "_run", lambda _: asyncio.sleep(0))  # It would count against a request that is slow.
    small, large = (asyncio.run(calls_on_the_loop(tmp_path / str(size), size)) for size in (2, 120))
    assert len(small) > 20
    assert {route: (small[route], count) for route, count in large.items() if count > small[route] + 200} == {}
    assert not [thread for thread, counting in readers if counting and thread is threading.main_thread()]
