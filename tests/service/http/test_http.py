"""The routes, on a real server."""

import contextlib
import gzip
import http.client
import json
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from naive import blobs, table_of
from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families
from running import ARROW, claiming_a_trillion_nulls, cli, stream

import eventsieve as es
from eventsieve.events.formats.hints import Hints
from eventsieve.events.formats.output import encode
from eventsieve.events.formats.registry import Format, decode
from eventsieve.events.limits import Allowance

HIGH = {"paths": {"high": {"when": "x > 0.9"}}}
TRAINING = table_of(*blobs())
MODEL = es.train(TRAINING, label="y", cv=0)


def events(count, first=0):
    return pa.table({"event": np.arange(first, first + count), "x": np.random.default_rng(first).random(count)})


def unstamped(table):
    return table.drop_columns(["sieve_seq", "sieve_time"])


@pytest.mark.parametrize("form", Format)
@pytest.mark.parametrize("stated", [True, False])
def test_every_format_keeps_the_same_events(server, name, form, stated):
    server.client.activate(name, HIGH)
    table, expected = events(3000), es.Trigger(HIGH).run(events(3000))
    media_type = form.value if stated or form is Format.TSV else "application/x-www-form-urlencoded"
    answer = server.post(name, encode(table, form), **{"Content-Type": media_type}).json()
    kept = expected.counts["kept"]
    assert answer == {"seen": 3000, "kept": kept, "errors": 0, "paths": {"high": kept}, "menu": expected.counts["menu"]}
    assert unstamped(server.client.read(name)) == expected.kept


@pytest.mark.parametrize("menu", [HIGH, {"paths": {"some": {"prescale": 50}}}])
@pytest.mark.parametrize(
    ("rows", "compression"), [(None, None), (40_000, None), (777, None), (3, None), (30_000, "lz4")]
)
@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_body_is_judged_alike_however_it_arrives(server, name, menu, rows, compression, chunked):
    server.client.activate(name, menu)
    table = events(20_000 if rows == 3 else 300_000)
    body = stream(table, rows, compression=compression)
    content = (body[at : at + 50_001] for at in range(0, len(body), 50_001)) if chunked else body
    answer = server.post(name, content, Accept=Format.ARROW_STREAM.value)
    expected = es.Trigger(menu).run(table).kept
    assert pa.ipc.open_stream(answer.content).read_all() == expected
    assert unstamped(server.client.read(name)) == expected


def test_pipelined_and_trickled_requests_are_each_answered(server, name):
    server.client.activate(name, HIGH)
    requests = b""
    for count in (9000, 1, 20_000, 30):
        body = stream(events(count), 4000)
        head = (
            f"POST /v1/triggers/{name}/events HTTP/1.1\r\nHost: localhost\r\nContent-Type: {ARROW['Content-Type']}\r\n"
        )
        requests += f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body
    for step in (len(requests), 1999):
        with (
            socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection,
            connection.makefile("rb") as answers,
        ):
            for at in range(0, len(requests), step):
                connection.sendall(requests[at : at + step])
            for count in (9000, 1, 20_000, 30):
                lines = list(iter(answers.readline, b"\r\n"))
                (length,) = (int(line.split()[1]) for line in lines if line.startswith(b"content-length"))
                assert json.loads(answers.read(length))["seen"] == count


def test_a_connection_outlives_refusals_and_mixes_routes(server, name):
    server.client.activate(name, HIGH)
    body = stream(events(50_000))
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)) as connection:
        for trigger, headers, status in [("absent", {}, 404), (name, {"Expect": "100-continue"}, 200), (name, {}, 200)]:
            for request in [("POST", f"/v1/triggers/{trigger}/events", body, ARROW | headers), ("GET", "/healthz")]:
                connection.request(*request)
                answer = connection.getresponse()
                assert (answer.status, answer.will_close) == (status if len(request) > 2 else 200, False)
                answer.read()
    assert server.client.rates(name)["seen"] == 100_000


BODY = stream(events(100_000), 10_000)


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (BODY[:-1000], {}, 400, "cut off"),
        (BODY + b"junk", {}, 400, "follows the end"),
        (b"", {}, 400, "empty"),
        (b"not arrow at all", {}, 400, "cannot read the Arrow stream"),
        (b"\xff\xfe\x00bad", {"Content-Type": "text/csv"}, 400, "UTF-8 text"),
        (b"PAR1", {"Content-Type": Format.PARQUET.value}, 400, "Parquet"),
        (stream(events(100_000).rename_columns(["event", "X"]), 10_000), {}, 422, 'no column "x"; did you mean "X"'),
        (stream(pa.table({"x": ["high"]})), {}, 422, "uses text where a number is needed"),
        (
            claiming_a_trillion_nulls(),
            {},
            413,
            "more than 10,000,000 events",
        ),
        (BODY, {"Content-Type": "image/png"}, 415, "image/png"),
        (BODY, {"Accept": "text/html"}, 406, "text/html"),
        (
            stream(pa.table({"x": [1.0], "gap": pa.array([(1, 2, 3)], pa.month_day_nano_interval())})),
            {"Accept": Format.PARQUET.value},
            422,
            "cannot hold these events",
        ),
        (BODY, {"Origin": "http://example.org"}, 403, "set a token"),
        (BODY, {"Host": "example.org"}, 403, "set a token"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_names_its_cause_and_changes_nothing(server, name, body, headers, status, cause):
    menu = {"paths": {"high": {"when": "x > 0.9"}, "some": {"prescale": 10}}}
    server.client.activate(name, menu)
    answer = server.post(name, body, **headers)
    assert (answer.status_code, answer.headers["content-type"]) == (status, "application/problem+json")
    assert cause in answer.json()["detail"]
    assert server.client.rates(name)["seen"] == 0
    server.client.send(name, events(500))
    assert unstamped(server.client.read(name)) == es.Trigger(menu).run(events(500)).kept


def test_a_body_that_breaks_off_counts_nothing(server, name):
    server.client.activate(name, HIGH)
    head = f"POST /v1/triggers/{name}/events HTTP/1.1\r\nHost: localhost\r\nContent-Type: {ARROW['Content-Type']}\r\n"
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(f"{head}Content-Length: {len(BODY)}\r\n\r\n".encode() + BODY[:-8])
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(100) == b""
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(f"{head}Content-Length: {1 << 40}\r\n\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 413"
    assert server.client.rates(name)["seen"] == server.client.read(name).num_rows == 0


def test_no_events_give_zero_counts(server, name):
    server.client.activate(name, HIGH)
    for body, form in [(stream(events(0)), Format.ARROW_STREAM), (b"[]", Format.JSON), (b"event,x", Format.CSV)]:
        assert server.post(name, body, **{"Content-Type": form.value}).json()["seen"] == 0
    assert server.client.rates(name)["reduction"] is None


def test_text_options_and_gzip_reach_the_reader(server, name, tmp_path):
    server.client.activate(name, {"paths": {"high": {"when": "c1 > 1.2"}}})
    text, options = b"7|1,250\n8|1,125\n", {"delimiter": "|", "decimal": ",", "header": False}
    (file := tmp_path / "events.txt").write_bytes(text)
    url = f"/v1/triggers/{name}"
    for body, headers in [(text, {}), (gzip.compress(text), {"Content-Encoding": "gzip", "Content-Type": "text/csv"})]:
        assert server.http.post(f"{url}/events", params=options, content=body, headers=headers).json()["kept"] == 1
    arrow = gzip.compress(stream(pa.table({"c0": [7.0], "c1": [1.25]})))
    assert server.post(name, arrow, **{"Content-Encoding": "gzip"}).json()["kept"] == 1
    assert server.client.send(name, file, **options)["kept"] == 1
    assert server.client.read(name).select(["c0", "c1"]).to_pylist() == [{"c0": 7, "c1": 1.25}] * 4
    explained = server.http.post(f"{url}/explain", params=options, content=text).json()
    assert explained == server.client.explain(name, file, **options)
    assert server.http.post(f"{url}/events", params={"delimiter": "ab"}, content=text).status_code == 422
    (tmp_path / "menu.yaml").write_text("paths: {high: {when: c1 > 1.2}}")
    printed = cli("filter", "menu.yaml", file, "--delimiter", "|", "--decimal", ",", "--no-header", cwd=tmp_path).stdout
    assert json.loads(printed)["c1"] == 1.25


def test_a_model_swap_under_load_gives_each_request_one_model(server, name):
    menu, flipped = {"models": {"m": name}, "paths": {"p": {"when": "m.score > 0.5"}}}, table_of(*blobs(seed=1))
    expected, version = {}, 2
    for model in (MODEL, es.train(flipped, label="y", cv=0)):
        server.client.upload(name, model)
        expected[server.client.activate(name, menu)["menu"]] = (
            es.Trigger(menu, {name: model}).run(TRAINING).counts["kept"]
        )
    body = stream(pa.concat_tables([TRAINING] * 20))
    with ThreadPoolExecutor(4) as pool:
        sending = [pool.submit(server.post, name, body) for _ in range(150)]
        while not sending[-1].done():
            server.client.activate(name, menu | {"models": {"m": f"{name}@{(version := 3 - version)}"}})
            assert (
                server.http.put(f"/v1/triggers/{name}", json=menu | {"models": {"m": f"{name}@3"}}).status_code == 422
            )
    answers = {(answer.result().json()["menu"], answer.result().json()["kept"] / 20) for answer in sending}
    assert answers == set(expected.items())
    assert len(set(expected.values())) == 2


def test_a_json_event_without_a_needed_key_goes_to_the_error_stream(server, name):
    server.client.activate(name, HIGH)
    assert server.http.post(f"/v1/triggers/{name}/events", json={"card": "a"}).json()["errors"] == 1
    (error,) = server.http.get(f"/v1/triggers/{name}/errors", headers={"Accept": "application/json"}).json()
    assert (error["card"], error["sieve_seq"]) == ("a", 1)
    assert 'column "x" is null' in error["sieve_error"]


def test_pages_follow_the_cursor_and_the_path(server, name):
    server.client.activate(name, {"paths": {"low": {"when": "x < 0.3"}, "rare": {"when": "x > 0.99"}}})
    for first in range(0, 2000, 100):
        server.client.send(name, events(100, first))
    everything = server.client.read(name)
    assert everything["sieve_seq"].to_pylist() == list(range(1, server.client.rates(name)["kept"] + 1))
    for path, limit in [({}, 37), ({"path": "rare"}, 4)]:
        found, after = [], 0
        while page := (
            answer := server.http.get(
                f"/v1/triggers/{name}/events",
                params={"after": after, "limit": limit} | path,
                headers={"Accept": "application/json"},
            )
        ).json():
            assert len(page) <= limit
            found, after = found + [event["event"] for event in page], answer.headers["Sieve-Cursor"]
        assert found == [e["event"] for e in everything.to_pylist() if not path or "rare" in e["sieve_paths"]]
    assert server.client.read(name, after=10, limit=5) == everything.slice(10, 5)
    assert server.client.read(name, after=10**6).schema == everything.schema
    with pytest.raises(es.ServiceError, match='did you mean "rare"'):
        server.client.read(name, path="rar")


def test_follow_gets_events_as_they_are_stored(server, name):
    server.client.activate(name, HIGH)
    sender = threading.Timer(0.3, server.post, [name, stream(pa.table({"x": [0.95]}))])
    sender.start()
    assert next(server.client.follow(name))["x"].to_pylist() == [0.95]
    sender.join()


def test_changing_schemas_and_dictionaries_read_back_whole(server, name):
    server.client.activate(name, HIGH)
    sent = [
        pa.table({"x": [1.0], "tag": pa.array(["a"]).dictionary_encode()}),
        pa.table({"x": [2.0], "tag": pa.array(["b"]).dictionary_encode()}),
        pa.table({"x": [3.0], "new": [2**64 - 1 >> 1]}),
        pa.table({"x": pa.array([4.0], "float32")}),
    ]
    server.client.send(name, sent)
    assert server.client.read(name).select(["x", "tag", "new"]).to_pydict() == {
        "x": [1, 2, 3, 4],
        "tag": ["a", "b", None, None],
        "new": [None, None, 2**63 - 1, None],
    }
    assert [page["x"].type for page in server.client.pages(name)][:2] == [pa.float64(), pa.float32()]


def test_swapping_menus_under_load_drops_nothing(server, name):
    menus = [{"paths": {"even": {"when": "event % 2 == 0"}}}, {"paths": {"third": {"when": "event % 3 == 0"}}}]
    steps = {server.client.activate(name, menu)["menu"]: step for menu, step in zip(menus, (2, 3), strict=True)}
    with ThreadPoolExecutor(4) as pool:
        sending = [
            pool.submit(server.post, name, stream(events(6000, first), 2000)) for first in range(0, 900_000, 6000)
        ]
        swaps = 0
        while not sending[-1].done():
            server.client.activate(name, menus[(swaps := swaps + 1) % 2])
            assert server.http.put(f"/v1/triggers/{name}", content="paths: {p: {when: x >}}").status_code == 422
    used = [steps[answer.result().json()["menu"]] for answer in sending]
    assert set(used) == {2, 3}
    expected = [event for i, step in enumerate(used) for event in range(6000 * i, 6000 * (i + 1), step)]
    assert sorted(server.client.read(name)["event"].to_pylist()) == expected
    rates = server.client.rates(name)
    assert (rates["seen"], rates["kept"]) == (900_000, len(expected))
    assert rates["paths"]["even"]["kept"] == 3000 * used.count(2)


def test_rates_and_metrics_agree_and_a_window_forgets(server, name):
    server.client.activate(name, {"paths": {'a "path" 100%': {"when": "x > 0.9"}}})
    server.client.send(name, events(1000))
    server.skip(2.1)
    kept = server.client.send(name, events(500))["kept"]
    recent, total = server.client.rates(name, window=1), server.client.rates(name)
    assert (recent["seen"], recent["kept"], total["seen"]) == (500, kept, 1500)
    assert recent["seen_hz"] == 500 / recent["seconds"]
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    samples = {s.name: s.value for family in families for s in family.samples if s.labels.get("trigger") == name}
    assert samples["eventsieve_events_seen_total"] == 1500
    assert samples["eventsieve_events_kept_total"] == samples["eventsieve_path_kept_total"] == total["kept"]


def test_models_are_versioned_pinned_and_protected(server, name):
    client, url = server.client, f"/v1/models/{name}"
    assert client.upload(name, MODEL)["version"] == 1
    menu = {"models": {"m": name}, "paths": {"p": {"when": "m.score > 0.5"}}}
    assert client.activate(name, menu)["models"] == {"m": f"{name}@1"}
    card = client.train(name, TRAINING, kind="knn", label="y", k=3, scale="standard", features=["x0", "x1"])
    assert (card["version"], card["k"], card["features"]) == (2, 3, ["x0", "x1"])
    assert {"name": name, "kind": "knn", "version": 2, "versions": [1, 2]} in server.http.get("/v1/models").json()
    assert client.score(f"{name}@1", TRAINING) == MODEL.score(TRAINING)
    assert client.score(name, TRAINING) == client.download(name).score(TRAINING) != MODEL.score(TRAINING)
    assert client.send(name, TRAINING)["kept"] == es.Trigger(menu, {name: MODEL}).run(TRAINING).counts["kept"]
    assert server.http.delete(url).status_code == 409
    assert server.http.delete(f"/v1/triggers/{name}").status_code == 204
    assert server.post(name, stream(TRAINING)).status_code == 404
    assert client.read(name).num_rows > 0
    assert server.http.delete(url).status_code == 204
    assert server.http.get(url).status_code == 404
    assert client.upload(name, MODEL)["version"] == 3
    assert server.http.put(url, content=b"not a model").status_code == 400


@pytest.mark.parametrize("form", [Format.CSV, Format.JSON, Format.JSON_LINES])
def test_scores_come_back_in_the_format_sent(server, name, form):
    server.client.upload(name, MODEL)
    answer = server.http.post(
        f"/v1/models/{name}/score", content=encode(TRAINING, form), headers={"Content-Type": form.value}
    )
    assert answer.headers["content-type"] == form.value
    scores = next(decode(np.frombuffer(answer.content, np.uint8), form, Hints(), Allowance(1 << 30, 1 << 30))).arrow
    assert scores.to_pylist() == MODEL.score(TRAINING).to_pylist()


def test_training_can_be_a_job_and_its_faults_are_named(server, name):
    url, body = f"/v1/models/{name}", encode(TRAINING, Format.CSV)
    started = server.http.post(url, params={"label": "y", "cv": 0}, content=body, headers={"Prefer": "respond-async"})
    assert started.status_code == 202
    refused = server.http.post(url, params={"label": "yy"}, content=body)
    assert (refused.status_code, refused.json()["detail"]) == (422, 'no column "yy"; did you mean "y"?')
    job = server.http.get(started.headers["Location"]).json()
    assert (job["status"], job["model"]["version"]) == ("done", 1)
    for params, cause in [({}, "label"), ({"label": "y", "kind": "tree"}, "kind"), ({"label": "y", "kk": 3}, "kk")]:
        answer = server.http.post(url, params=params, content=body)
        assert answer.status_code == 422
        assert cause in answer.json()["detail"]


@pytest.mark.parametrize(
    ("method", "url", "status"),
    [
        ("GET", "/v1/triggers/absent/rates", 404),
        ("POST", "/v1/triggers/absent/events", 404),
        ("POST", "/v1/models/absent/score", 404),
        ("GET", "/v1/triggers/absent/drift?step=0", 422),
        ("PUT", "/v1/triggers/.hidden", 422),
        ("GET", "/v1/jobs/absent", 404),
        ("GET", "/nowhere", 404),
        ("PATCH", "/v1/models", 405),
    ],
)
def test_every_refusal_is_a_problem_document(server, method, url, status):
    answer = server.http.request(method, url, content="paths: {p: {}}")
    assert answer.headers["content-type"] == "application/problem+json"
    assert answer.status_code == answer.json()["status"] == status


def test_the_openapi_document_is_valid_and_true(server, name):
    from jsonschema import Draft202012Validator

    document = server.http.get("/openapi.json").json()
    validate(document)
    server.client.upload(name, MODEL)
    for method, path, body in [
        ("put", "/v1/triggers/{name}", {"models": {"m": name}, "schema": {"x": "float32"}} | HIGH),
        ("post", "/v1/triggers/{name}/events", [{"x": 1}]),
        ("post", "/v1/models/{name}/score", TRAINING.to_pylist()[0]),
        *(("get", f"/v1/triggers/{{name}}{leaf}", None) for leaf in ("", "/events", "/errors", "/rates")),
        *(("get", path, None) for path in ("/v1/triggers", "/v1/models", "/v1/models/{name}", "/healthz", "/readyz")),
    ]:
        operation = document["paths"][path][method]
        answer = server.http.request(method, path.format(name=name), json=body, headers={"Accept": "application/json"})
        parts = [(operation["responses"][str(answer.status_code)], answer.json())]
        for part, value in parts + ([(operation["requestBody"], body)] if body else []):
            schema = part["content"]["application/json"]["schema"] | {"components": document["components"]}
            Draft202012Validator(schema).validate(value)


def test_an_offer_of_http_2_is_declined_and_the_body_still_read(server, name, program, tmp_path):
    """Java's HttpClient makes that offer by default."""
    (tmp_path / "events").write_bytes(stream(events(20_000)))
    curl, url = [program("curl"), "--http2", "-sS", "--fail-with-body"], f"{server.url}/v1/triggers/{name}"
    subprocess.check_output([*curl, "-X", "PUT", "--data-binary", json.dumps(HIGH), url])
    answer = subprocess.check_output([*curl, "--data-binary", f"@{tmp_path}/events", f"{url}/events"])
    assert json.loads(answer)["seen"] == 20_000


@pytest.mark.parametrize("query", ["", "?header=true"], ids=["direct", "through ASGI"])
def test_a_table_as_the_answer_tells_undecided_events_from_rejected_ones(server, name, query):
    server.client.activate(name, {"paths": {"large": {"when": "amount > 10"}}})
    headers = {"Accept": "application/x-ndjson", "Idempotency-Key": "k"}
    sent = [{"amount": None}, {"amount": 1}, {"amount": 2}, {"amount": 20}, {"amount": 30}]
    for replayed in (None, "true"):
        answer = server.http.post(f"/v1/triggers/{name}/events{query}", json=sent, headers=headers)
        assert answer.headers.get("Idempotent-Replayed") == replayed
        assert [answer.headers[f"Sieve-{count}"] for count in ("Seen", "Kept", "Errors")] == ["5", "2", "1"]
        assert len(answer.text.splitlines()) == 2
    documented = server.http.get("/openapi.json").json()["paths"]["/v1/triggers/{name}/events"]["post"]
    assert "Sieve-Errors" in documented["responses"]["200"]["headers"]
