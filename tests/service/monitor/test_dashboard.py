"""The dashboard in headless Chromium, and that every view of a trigger agrees."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families
from running import Server, cli, stream

import eventsieve as es

expect.set_options(timeout=30_000)
MARKUP = '<img src=x onerror="document.title=1">'


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def page(browser):
    """It fails the test on a script's error, a breach of the content policy, or a request to another host."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Failed to" in message.text or faults.append(message.text))
    page.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
    yield page
    page.close()
    assert not faults


def events(count, seed=0):
    x, y = np.random.default_rng(seed).standard_normal((2, count))
    return pa.table({"id": np.arange(count) + seed * count, "x": x, "y": pa.array(y, mask=y > 2.5), "truth": x + y > 2})


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_every_view_agrees_after_load_a_swap_and_a_restart(tmp_path, page):
    menus = [
        {"id": "id", "paths": {"a": {"when": "x > 1 and y > 0"}, "old": {"when": "x > 2"}, "zb": {"prescale": 50}}},
        {"paths": {"zb": {"prescale": 20}, "a": {"when": "y > 1"}, "best": {"rank": "x", "keep": "5%"}}},
    ]
    answers = []
    for start in (0, 60):
        with Server(tmp_path) as server, ThreadPoolExecutor(6) as pool:
            server.client.activate("t", menus[0])

            def work(seed, server=server):
                if seed % 20 == 10:
                    server.client.activate("t", menus[1 - seed // 20 % 2])
                return server.post("t", stream(events([1, 50, 3000][seed % 3], seed))).json()

            answers += pool.map(work, range(start, start + 60))
            if not start:
                continue
            kept, rates = server.client.read("t"), server.client.rates("t")
            stored = {"kept": len(kept), "errors": len(server.client.read("t", errors=True))}
            totals = {name: sum(answer[name] for answer in answers) for name in ("seen", "kept", "errors")}
            by_path = Counter(path for paths in kept["sieve_paths"].to_pylist() for path in paths)
            assert totals == stored | {"seen": 40 * 3051}
            assert min(*totals.values(), *by_path.values()) > 0

            for report in (rates, json.loads(cli("rates", "t", "--json", "--url", server.url).stdout)):
                assert {name: report[name] for name in totals} == totals
                assert {path: own["kept"] for path, own in report["paths"].items()} == by_path
            assert "{seen:,} seen, {kept:,} kept".format_map(totals) in cli("rates", "t", "--url", server.url).stdout
            assert sum(step["kept"] for step in server.client.rate_history("t")) == totals["kept"]

            families = text_string_to_metric_families(server.http.get("/metrics").text)
            metrics = {(s.name, s.labels.get("path")): s.value for family in families for s in family.samples}
            assert {name: metrics[f"eventsieve_events_{name}_total", None] for name in totals} == totals
            active = {path: value for (name, path), value in metrics.items() if name == "eventsieve_path_kept_total"}
            assert active == {path: by_path[path] for path in server.client.menu("t")["paths"]}

            page.goto(f"{server.url}/?window=")
            for name, count in totals.items():
                expect(page.locator(f"#{name}-tile small")).to_contain_text(f"{count:,} events")
            names, counts = (
                page.locator(f"#paths {cell}").all_inner_texts() for cell in ("b", "[data-heading=Kept] small")
            )
            assert dict(zip(names, counts, strict=True)) == {path: f"{count:,}" for path, count in by_path.items()}
            expect(page.locator("#kept button").first).to_contain_text(f"#{len(kept)} ")
            expect(page.locator("#menus details")).to_have_count(8)
            page.goto("about:blank")


def test_markup_shows_as_text(server, name, page):
    column, path = f"c{MARKUP}", f"p{MARKUP}"
    table = events(3000).rename_columns({"x": column}).append_column("note", [[f"v{MARKUP}"] * 3000])
    server.client.train(name, table.drop_null(), label="truth", features=[column, "y"], cv=0)
    paths = {path: {"when": f"col({column!r}) > 0 and m.score > 0.5"}, "__proto__": {"prescale": 3}, "constructor": {}}
    server.client.activate(name, {"id": "id", "models": {"m": name}, "paths": paths})
    server.client.send(name, table)
    server.client.label(name, {"id": table["id"], "label": [MARKUP] * 3000}, positive=f"x{MARKUP}")
    page.goto(f"{server.url}/?trigger={name}")
    for panel, text in [
        *((panel, path) for panel in ("chart", "paths", "flow", "overlaps", "errors", "menus")),
        *((panel, column) for panel in ("flow", "drift", "kept")),
        ("kept", f"v{MARKUP}"),
        ("paths", f"x{MARKUP}"),
    ]:
        expect(page.locator(f"#{panel}")).to_contain_text(text)
    for panel, words in [("kept", "kept it"), ("errors", 'column "y" is null')]:
        page.locator(f"#{panel} button").first.click()
        for text in (words, path, column, f"v{MARKUP}"):
            expect(page.locator("dialog")).to_contain_text(text)
        assert page.locator("main img, dialog img").count() == 0
        page.get_by_text("Close", exact=True).click()
    assert page.title() == f"{name} · eventsieve"
    assert "NaN" not in page.locator("#chart").inner_html() + page.locator("#paths").inner_text()
    page.set_viewport_size({"width": 360, "height": 700})
    assert fits(page)
    assert MARKUP in cli("rates", name, "--detail", "--url", server.url).stdout


def test_from_the_token_to_a_busy_trigger_on_a_phone(tmp_path, page):
    page.set_viewport_size({"width": 360, "height": 700})
    with Server(tmp_path, "--token", "secret") as server, es.Client(server.url, "secret") as client:
        page.goto(server.url)
        for token, shown in [("guess", "That token is wrong."), ("secret", "No trigger yet")]:
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            expect(page.get_by_text(shown)).to_be_visible()
            assert fits(page)

        client.train("m", events(2000).drop_null(), label="truth", cv=0)
        client.activate("t", {"models": {"m": "m"}, "paths": {"p": {"when": "m.score > 0.5", "unknown": "reject"}}})
        expect(page.locator("#alerts")).to_contain_text("No events in this window")
        expect(page.locator("#kept")).to_have_text("Nothing has been kept yet.")
        with page.expect_download() as download:
            page.locator("#models a").first.click()
        assert "<html" in download.value.path().read_text().lower()

        shifted = events(5000).set_column(1, "x", [np.random.default_rng(1).normal(-1, 1, 5000)])
        kept = client.send("t", shifted)["kept"]
        expect(page.locator("#kept-tile")).to_contain_text(f"{kept} events")
        page.reload()
        expect(page.locator("#alerts")).to_contain_text("The stream has drifted from what m was trained on: x")
        assert fits(page)
        assert "secret" not in page.url
    expect(page.locator("#connection")).to_have_text("no answer; retrying")


def test_a_stored_event_is_explained_by_the_menu_that_kept_it(server, name):
    server.client.activate(name, {"paths": {"p": {"when": "x > 1"}}})
    server.client.send(name, {"id": pa.array([2**64 - 1], pa.uint64()), "x": [2.5], "image": [b"x" * 1000]})
    server.client.activate(name, {"paths": {"q": {"when": "x > 3"}}})
    event = server.http.get(f"/v1/triggers/{name}/explain/1").json()
    assert event["conditions"] == {"p": [{"condition": "x > 1", "value": True, "inputs": {"x": 2.5}}]}
    assert event["values"][:2] == [["id", str(2**64 - 1)], ["x", "2.5"]]
    assert len(event["values"][2][1]) == 201
    for route in (f"/v1/triggers/{name}/explain/2", "/static/..%2Fengine.py", "/static/none.js"):
        assert server.http.get(route).status_code == 404
