"""Tokens, TLS, what a web page can reach, and the log."""

import json
import re
import subprocess
import sys
import urllib.request

import httpx
import numpy as np
import pyarrow as pa
import pytest
import trustme
from running import Server, cli, eventually, head, stream

import eventsieve as es

HIGH = {"paths": {"high": {"when": "x > 0.9"}}}
BODY = stream(pa.table({"x": [1.0]}))
OPEN = {"/healthz", "/readyz"}


def operations(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    return [(method.upper(), path) for path, methods in paths.items() for method in methods if path not in OPEN]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def test_any_address_but_loopback_demands_a_token_that_is_shown_once(tmp_path):
    with Server(tmp_path, "--host", "0.0.0.0") as server:
        token = (tmp_path / "token").read_text().strip()
        assert "".join(server.log).count(token) == 1
        assert (tmp_path / "token").stat().st_mode & 0o077 == 0
        assert [server.http.get(path).status_code for path in OPEN] == [200, 200]
        for headers in ({}, bearer("wrong"), bearer(token[:-1]), {"Authorization": f"Basic {token}"}):
            assert server.http.get("/metrics", headers=headers).status_code == 401
            assert server.post("t", BODY, **headers).headers["WWW-Authenticate"] == "Bearer"
    with Server(tmp_path, "--host", "0.0.0.0", log_level="debug") as server, es.Client(server.url, token) as client:
        client.activate("t", HIGH)
        assert client.send("t", {"x": [1.0]})["kept"] == 1
        server.http.get("/metrics", params={"token": token})
    assert token not in "".join(server.log)
    assert [record["status"] for record in server.records() if "status" in record] == [200, 200, 401]


def test_each_token_reaches_its_own_routes_over_tls(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    tokens = {"ingest_token": "old new", "read_token": "reader", "read_token_file": tmp_path / "shared"}
    with Server(tmp_path / "data", "--tls-cert", str(tmp_path / "server.pem"), **tokens) as server:
        admin, shared = ((tmp_path / file).read_text().strip() for file in ("data/token", "shared"))
        for method, path in operations(server):
            sends = method == "POST" and path.endswith(("/events", "/score", "/labels"))
            allowed = {admin, *(["reader", shared] if method == "GET" else [])}
            allowed |= {"old", "new"} if sends or path.endswith("/inputs") else set()
            for token in (admin, shared, "reader", "old", "new", "stranger"):
                status = server.http.request(method, re.sub("{.*?}", "x", path), headers=bearer(token)).status_code
                expected = 401 if token == "stranger" else None if token in allowed else 403
                assert (status if status in (401, 403) else None) == expected, (method, path, token)
        assert shared not in "".join(server.log)

        (tmp_path / "events.csv").write_text("x\n1\n0\n")
        table, model = (
            pa.table({"x": np.linspace(0, 1, 500_000)}),
            es.train({"x": [0, 1, 2], "y": [0, 1, 1]}, label="y", cv=0),
        )
        with es.Client(server.url, admin) as owner, es.Client(server.url, "new") as sender:
            owner.activate("t", HIGH)
            owner.upload("m", model)
            assert sender.send("t", tmp_path / "events.csv")["kept"] == 1
            assert sender.send("t", table)["kept"] == 50_000
            assert sender.score("m", table) == model.score(table)
            assert owner.read("t")["x"][1:] == table["x"][-50_000:]
        with pytest.raises(httpx.TransportError):
            httpx.get(f"http://127.0.0.1:{server.port}/healthz")
        monkeypatch.delenv("SSL_CERT_FILE")
        with es.Client(server.url, admin, patience=1000) as client, pytest.raises(es.ServiceError, match="CERTIFICATE"):
            client.rates("t")
        assert server.http.get("/readyz").status_code == 200  # This connection stays open, and must not delay the end.
        server.process.terminate()
        server.process.wait(60)
    assert [record for record in server.records() if record["level"] == "error"] == []
    assert (
        "must be plain PEM" in cli("serve", "--tls-cert", tmp_path / "events.csv", "--data", tmp_path, status=1).stderr
    )


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example:8000"},
        {"Host": "localhost.example"},
        {"Origin": "http://example.org"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_without_a_token_a_web_page_reaches_no_route(server, headers):
    for method, path in operations(server):
        answer = server.http.request(method, re.sub("{.*?}", "x", path), headers=headers)
        assert answer.status_code == 403, (method, path)
    own = server.http.get("/v1/triggers", headers={"Origin": server.url})
    assert (own.status_code, own.headers["Cross-Origin-Resource-Policy"]) == (200, "same-origin")
    assert "Access-Control-Allow-Origin" not in own.headers


def test_no_name_leaves_the_data_folder_or_shares_another_s(server, name):
    menu = b"paths: {p: {}}"
    for bad in ("..", "%2e%2e", "..%2f..%2fout", "%2fout", "a%5cb", "a%00b", "a%0ab", "a" * 65):
        for kind in ("triggers", "models"):
            with server.connect() as connection:
                connection.sendall(head(f"/v1/{kind}/{bad}", len(menu), "PUT") + menu)
                assert connection.recv(12) in (b"HTTP/1.1 404", b"HTTP/1.1 422"), bad
    server.client.activate(name, HIGH)
    assert server.http.put(f"/v1/triggers/{name.upper()}", content=menu).status_code == 409


def test_no_route_reads_a_path(server, name, tmp_path):
    (menu := tmp_path / "menu.yaml").write_text("paths: {p: {}}")
    es.train({"x": [0, 1, 2], "y": [0, 1, 1]}, label="y", cv=0).save(model := tmp_path / "m.sieve")
    for body in (str(menu), f'"{menu}"', f"models: {{m: {model}}}\npaths: {{p: {{when: m.score > 0}}}}"):
        assert server.http.put(f"/v1/triggers/{name}", content=body).status_code == 422


def test_every_answer_has_an_id_and_refusals_and_changes_are_logged_under_it(server, name):
    path = f"/v1/triggers/{name}"
    answers = [
        server.post(name, BODY),
        server.http.put(path, json=HIGH, headers={"X-Request-Id": f"{name}:1"}),
        server.post(name, BODY, **{"X-Request-Id": f"{name}:2", "Idempotency-Key": "k"}),
        server.http.get(f"{path}/events?limit=0", headers={"X-Request-Id": 'not "fit"'}),
    ]
    ids = [answer.headers["X-Request-Id"] for answer in answers]
    assert ids[1:3] == [f"{name}:1", f"{name}:2"]
    assert len({*ids, 'not "fit"'}) == 5
    eventually(lambda: ids[3] in "".join(server.log))
    logged = [record for record in server.records() if record.get("request_id") in ids]
    assert [(record["method"], record["path"], record["status"]) for record in logged] == [
        ("POST", f"{path}/events", 404),
        ("PUT", path, 200),
        ("GET", f"{path}/events", 422),
    ]
    assert logged[0]["message"] == "NotFound"


def test_no_value_of_an_event_reaches_the_log(tmp_path):
    card = "4111-1111-1111-1111"
    with Server(tmp_path, log_level="debug") as server:
        server.client.activate("t", {"id": "n", "paths": {"p": {}}})
        answers = [
            server.http.post("/v1/triggers/t/events", content="n,card\n" + "1,a\n" * 50 + f"2,{card},3\n"),
            server.http.post("/v1/triggers/t/labels", json=[{"n": 1, "label": card}]),
            server.http.post("/v1/triggers/t/labels", json=[{"n": 1, "label": [card]}]),
            server.http.post("/v1/models/m?label=y&positive=z", json=[{"x": 1, "y": card}, {"x": 2, "y": "b"}] * 9),
        ]
        assert [card in answer.json()["detail"] for answer in answers] == [True] * 4
    assert card not in "".join(server.log)
    assert [record["message"] for record in server.records() if record.get("status") == 422] == ["Invalid"] * 3


def test_a_traceback_in_the_log_has_no_text_that_could_quote_an_event():
    script = """
import sys
from eventsieve.service.logs import log_failure, start_logging
start_logging("info")
for work in (int, open):
    try:
        work(sys.argv[1] if work is int else "no such file")
    except Exception as error:
        log_failure("cannot work", error)
"""
    printed = subprocess.check_output([sys.executable, "-P", "-c", script, "4111-1111"], text=True)
    unexpected, operational = map(json.loads, printed.splitlines())
    assert "4111" not in printed
    assert unexpected["exception"].endswith("line 7, in <module>\nValueError")
    assert "No such file or directory" in operational["message"]


@pytest.mark.parametrize(
    ("path", "token", "status"),
    [("triggers/t/events", "wrong", 401), ("triggers/other/events", "right", 404), ("models/m?label=y", "right", 413)],
)
def test_a_client_that_closes_after_each_request_hears_an_early_refusal(guarded, path, token, status):
    request = urllib.request.Request(f"{guarded.url}/v1/{path}", bytes(20_000_000), bearer(token))
    with pytest.raises(urllib.error.HTTPError) as refusal:
        urllib.request.urlopen(request)
    with refusal.value as answer:
        assert json.load(answer)["status"] == status


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("guarded"), token="right", max_body_bytes="1MB") as server:
        yield server


def test_every_route_refuses_a_query_parameter_that_it_does_not_know(server, name):
    server.client.activate(name, HIGH)
    pages = [("GET", path) for path in (*OPEN, "/", "/docs", "/openapi.json", "/static/app.js")]
    for method, path in operations(server) + pages:
        answer = server.http.request(method, re.sub("{.*?}", name, path), params={"pth": "p"})
        assert (answer.status_code, 'no query parameter "pth"' in answer.text.replace("\\", "")) == (422, True), path
    assert 'did you mean "path"' in server.http.get(f"/v1/triggers/{name}/events?pth=p").json()["detail"]
    assert server.http.get(f"/v1/triggers/{name}/events?name=p").status_code == 422
    assert "takes one value" in server.http.get(f"/v1/triggers/{name}/events?path=high&path=low").json()["detail"]
    assert server.http.get(f"/?trigger={name}&window=60").status_code == 200
