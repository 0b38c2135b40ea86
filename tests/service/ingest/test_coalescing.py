"""Small requests that arrive together are judged as one batch, and each still gets the answer it would get alone."""

import asyncio

import numpy as np
import pyarrow as pa
import pytest
from embedded import embedded
from running import ARROW, stream

import eventsieve as es
from eventsieve.events.arrow.tables import table_of
from eventsieve.service.store.chunks import ERRORS, KEPT
from eventsieve.service.store.pages import PageQuery

PATHS = {"high": {"when": "x > 0.8"}, "low": {"when": "x < 0.9", "prescale": 3}}


def together(folder, menu, *rounds):
    """The answers to each round of requests, the stored kept and error events, and the chunks that hold them."""

    async def scenario():
        async with embedded(folder) as (engine, http):
            await http.put("/v1/triggers/t", json=menu)

            def send(table, headers):
                return http.post("/v1/triggers/t/events", content=stream(table), headers=ARROW | headers)

            answers = [await asyncio.gather(*(send(*request) for request in requests)) for requests in rounds]
            pages = [engine.hosted("t").page(kind, PageQuery(0, 10**6))[0] for kind in (KEPT, ERRORS)]
            with engine.database.reading() as connection:
                (chunks,) = connection.execute("SELECT count(*) FROM chunks").fetchone()
        return answers, *(page.drop_columns(["sieve_seq", "sieve_time"]) for page in pages), chunks

    return asyncio.run(asyncio.wait_for(scenario(), 100))


def tables(flat):
    random, start = np.random.default_rng(0), 0
    for number, rows in enumerate([1, 1, 70, 3, 1, 400, 9, 1, 2, 33]):
        x = pa.array(random.random(rows), mask=random.random(rows) < 0.1)
        table = pa.table({"event": np.arange(start, start := start + rows), "x": x, "flag": random.random(rows) < 0.5})
        yield table if flat else table.append_column("tag", [[f"tag {number}"] * rows])


@pytest.mark.parametrize("flat", [True, False])
@pytest.mark.parametrize("menu", [{"id": "event", "paths": PATHS}, {"paths": PATHS}], ids=["by id", "by position"])
def test_each_gets_its_own_counts_and_its_key_remembers_them(tmp_path, menu, flat):
    requests = [(table, {"Idempotency-Key": str(n)}) for n, table in enumerate(tables(flat))]
    (first, again), kept, errors, chunks = together(tmp_path, menu, requests, requests)
    trigger = es.Trigger(menu)
    alone = [trigger.run(table) for table, _ in requests]
    for answer, repeated, result in zip(first, again, alone, strict=True):
        counts = {name: result.counts[name] for name in ("seen", "kept", "errors", "menu")}
        assert answer.json() == counts | {"paths": {path: result.counts["paths"][path]["kept"] for path in PATHS}}
        assert (repeated.content, repeated.headers["idempotent-replayed"]) == (answer.content, "true")
    for stored, field in [(kept, "kept"), (errors, "errors")]:
        expected = table_of([batch for result in alone for batch in getattr(result, field).to_batches()])
        assert stored.to_pylist() == expected.to_pylist() != []
    assert chunks == 2


def test_a_request_that_cannot_be_judged_fails_alone(tmp_path):
    bodies = [[[1]], [[2]], [[1] * 300] * 70, [[4]]]  # One has more triples than a batch may.
    requests = [(pa.table({"x": pa.array(lists, pa.list_(pa.int8()))}), {}) for lists in bodies]
    menu = {"paths": {"p": {"when": "count(a <= b + c for a in x for b in x for c in x) > 0"}}}
    (answers,), kept, _, _ = together(tmp_path, menu, requests)
    assert [answer.status_code for answer in answers] == [200, 200, 413, 200]
    assert kept["x"].to_pylist() == [[1], [2], [4]]
