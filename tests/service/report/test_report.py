"""The report, in a real browser with no network."""

import numpy as np
import pyarrow as pa
import pytest
from naive import blobs, table_of
from playwright.sync_api import sync_playwright
from running import cli
from sklearn.linear_model import LogisticRegression

import eventsieve as es

MARKUP = '</script><img src=x onerror="document.title=1"><b>b</b>'


@pytest.fixture
def look(program, tmp_path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))

        def open_page(html):
            page, faults = browser.new_context(offline=True).new_page(), []
            page.on("pageerror", faults.append)
            page.on("console", lambda message: message.type == "error" and faults.append(message.text))
            page.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
            (tmp_path / "page.html").write_text(html)
            page.goto((tmp_path / "page.html").as_uri())
            page.wait_for_function(
                "() => [...document.querySelectorAll('.plotly-graph-div')].every(d => d.querySelector('.trace'))"
            )
            assert faults == []
            return page

        yield open_page
        browser.close()


def test_the_report_draws_every_chart_and_shows_markup_as_text(look, server, name, tmp_path):
    points, labels = blobs(1500, 3)
    columns = {
        MARKUP: points[:, 0],
        "b": points[:, 0] + points[:, 1],
        "serial" + MARKUP: np.random.default_rng(0).permutation(1500),
    }
    model = es.train(
        pa.table(columns | {"y": np.array(["a", MARKUP])[labels]}), kind="auto", label="y", positive=MARKUP, degree=None
    )
    server.client.upload(name, model)
    model.save(tmp_path / "m.sieve")
    cli("report", "m.sieve", cwd=tmp_path)
    assert (tmp_path / "m.html").read_text() == es.report(model, "m")
    assert server.client.report(name) == es.report(model, f"{name}@1")
    page = look(es.report(model, MARKUP))
    titles = page.locator("section:has(.plotly-graph-div) h2").all_inner_texts()
    complexity = [f"Error over complexity: {what}" for what in ("logistic, by C", "logistic, by degree", "knn, by k")]
    assert titles == ["ROC curve", "Score distributions", "Calibration", *complexity, "Partial correlations"]
    assert page.locator("img").count() == 0
    assert page.title().startswith(MARKUP)
    assert MARKUP in page.locator(".legendtext").all_text_contents()
    assert MARKUP in page.locator(".warning").first.inner_text()
    assert repr(model.card["validation"]["working_points"][0]["threshold"]) in page.locator("table").first.inner_text()


def test_every_sort_of_model_has_a_report(look):
    points, labels = blobs(600, 3, 3)
    models = [
        es.train(table_of(points, labels), kind="knn", label="y"),
        es.train(table_of(points), kind="linear", label="x0"),
        es.train(table_of(points), kind="pca"),
        es.train(table_of(points), kind="kmeans", cv=0),
        es.from_sklearn(LogisticRegression().fit(points, labels), ["a", "b", "c"]),
    ]
    models[-1].card = models[-1].card | {
        "validation": {"working_points": [3, {"signal_efficiency": "x"}], "confusion": {"a": 1}},
        "search": 7,
    }
    for model in models:
        assert f"A {model.card['kind']} model" in look(es.report(model)).inner_text("body")
