"""The files in deploy/, with a real Prometheus."""

import contextlib
import json
import re
import shutil
import socket
import subprocess
import time

import httpx
import numpy as np
import pyarrow as pa
import yaml
from prometheus_client.parser import text_string_to_metric_families
from running import ROOT, Server

import eventsieve as es
from eventsieve.service.monitor.metrics import MOST

DEPLOY = ROOT / "deploy"
PATHS = {
    'say "yes"\\\n': {"when": "x > 1 and m.score > 0.5"},
    "best": {"rank": "x", "keep": "100/s"},
    "zero_bias": {"prescale": 10},
}


def events(seed, count=5000):
    x, y = np.random.default_rng(seed).standard_normal((2, count))
    return pa.table({"id": np.arange(count) + seed * count, "x": x, "y": pa.array(y, mask=y > 1), "truth": x + y > 1})


@contextlib.contextmanager
def prometheus(program, folder, port, token_file):
    """With the shipped files, but for the addresses and the pace."""
    config = yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yml").read_text())
    config["global"] = dict.fromkeys(config["global"], "1s")
    (job,) = config["scrape_configs"]
    job["authorization"]["credentials_file"], job["static_configs"] = (
        str(token_file),
        [{"targets": [f"127.0.0.1:{port}"]}],
    )
    shutil.copytree(DEPLOY / "prometheus", folder)
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    subprocess.run([program("promtool"), "check", "config", "prometheus.yml"], cwd=folder, check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    with subprocess.Popen([program("prometheus"), *options], cwd=folder) as process, httpx.Client() as http:

        def query(expression):
            with contextlib.suppress(httpx.ConnectError):
                if (
                    answer := http.get(f"http://{address}/api/v1/query", params={"query": expression})
                ).status_code != 503:
                    return answer.json()["data"]["result"]
            return []

        try:
            yield query
        finally:
            process.terminate()


def test_prometheus_scrapes_with_its_token_alerts_and_answers_every_panel(program, tmp_path):
    board = json.loads((DEPLOY / "grafana" / "dashboards" / "eventsieve.json").read_text())
    targets = [target["expr"] for panel in board["panels"] for target in panel["targets"]]
    queries = [target.replace("$trigger", "t").replace("$__rate_interval", "1m") for target in targets]
    queries.append(board["templating"]["list"][0]["query"].removeprefix("label_values(").partition(",")[0])
    queries.append('ALERTS{alertname="EventsUndecided", alertstate="firing", trigger="t"}')
    token_file = tmp_path / "token"
    with (
        Server(tmp_path / "data", "--token", "admin", env={"EVENTSIEVE_READ_TOKEN_FILE": str(token_file)}) as server,
        es.Client(server.url, "admin") as client,
        prometheus(program, tmp_path / "prometheus", server.port, token_file) as query,
    ):
        assert server.http.get("/metrics").status_code == 401
        client.train("m", events(999).drop_null(), label="truth", cv=0)
        client.activate("t", {"id": "id", "models": {"m": "m"}, "paths": PATHS})
        for seed in range(80):
            client.send("t", table := events(seed))
            client.label("t", table.select(["id", "truth"]))
            client.drift("t")
            if not (queries := [each for each in queries if not query(each)]):
                break
            time.sleep(0.5)
        assert not queries
        assert {row["metric"]["path"] for row in query("eventsieve_path_kept_total")} == set(PATHS)
        text = server.http.get(
            "/metrics", headers={"Authorization": f"Bearer {token_file.read_text().strip()}"}
        ).content
    subprocess.run([program("promtool"), "check", "metrics"], input=text, check=True)
    rules = (DEPLOY / "prometheus" / "alerts.yml").read_text()
    assert {name for name in re.findall(r"eventsieve_(?!kafka)\w+", rules) if f"\n{name}" not in text.decode()} == set()


def test_each_alert_fires_on_its_cause_and_on_no_other(program, tmp_path):
    steady = {
        'up{job="eventsieve"}': "1x30",
        "eventsieve_store_up": "1x30",
        "eventsieve_upkeep_up": "1x30",
        'eventsieve_refusals_total{status="429"}': "7x30",
        "eventsieve_trigger_active": "1x30",
        "eventsieve_events_seen_total": "0+1000x30",
        "eventsieve_events_errors_total": "0+5x30",
        "eventsieve_path_silent": "0x30",
        "eventsieve_path_out_of_band": "0x30",
        "eventsieve_model_drifted": "0x30",
        'eventsieve_efficiency_ratio{end="high"}': "0.9x30",
        "eventsieve_kafka_up": "1x30",
        "eventsieve_kafka_lag_messages": "40x30",
        'eventsieve_kafka_workers{ready="true"}': "2x30",
        "eventsieve_kafka_dead_letters_total": "3x30",
        "eventsieve_kafka_lost_messages_total": "0x30",
        "eventsieve_kafka_misplaced_events_total": "3x30",
    }
    causes = {
        None: {},
        "EventsieveDown": {'up{job="eventsieve"}': "0x30"},
        "StoreFailing": {"eventsieve_store_up": "0x30"},
        "UpkeepFailing": {"eventsieve_upkeep_up": "0x30"},
        "Overloaded": {'eventsieve_refusals_total{status="429"}': "0+1x30"},
        "InputStopped": {"eventsieve_events_seen_total": "0+1000x9 9000x20", "eventsieve_events_errors_total": "0x30"},
        "EventsUndecided": {"eventsieve_events_errors_total": "0+50x30"},
        "PathSilent": {"eventsieve_path_silent": "1x30"},
        "PathOutOfBand": {"eventsieve_path_out_of_band": "-1+0x30"},
        "ModelDrifted": {"eventsieve_model_drifted": "1x30"},
        "SignalLost": {'eventsieve_efficiency_ratio{end="high"}': "0.3x30"},
        "KafkaFailing": {"eventsieve_kafka_up": "0x30"},
        "KafkaNoWorker": {'eventsieve_kafka_workers{ready="true"}': "0x30"},
        "KafkaLagGrowing": {"eventsieve_kafka_lag_messages": "1+5x30"},
        "KafkaMessagesSetAside": {"eventsieve_kafka_dead_letters_total": "0+1x30"},
        "KafkaKeysMisplaced": {"eventsieve_kafka_misplaced_events_total": "0+1x30"},
        "KafkaOutputLost": {"eventsieve_kafka_lost_messages_total": "0x5 9x25"},
    }
    rules = DEPLOY / "prometheus" / "alerts.yml"
    assert {rule["alert"] for rule in yaml.safe_load(rules.read_text())["groups"][0]["rules"]} == causes.keys() - {None}
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": series, "values": values} for series, values in (steady | cause).items()],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "25m",
                    "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] if alert else [],
                }
            ],
        }
        for alert, cause in [*causes.items(), ("KafkaOutputLost", {"eventsieve_kafka_lost_messages_total": "_x5 9x25"})]
    ]
    (tmp_path / "tests.yml").write_text(yaml.safe_dump({"rule_files": [str(rules)], "tests": tests}))
    subprocess.run([program("promtool"), "test", "rules", tmp_path / "tests.yml"], check=True)


def test_label_sets_stay_bounded_as_menus_change(server, name):
    def series():
        families = text_string_to_metric_families(server.http.get("/metrics").text)
        return [sample for family in families for sample in family.samples if sample.labels.get("trigger") == name]

    sizes = set()
    for version in range(4):
        server.client.activate(name, {"paths": {f"v{version}-{i}": {"when": "x > 0"} for i in range(20)}})
        server.client.send(name, events(0))
        sizes.add(sum(sample.name != "eventsieve_path_band" for sample in series()))
    assert len(sizes) == 1
    assert sum(sample.name == "eventsieve_path_overlap_total" for sample in series()) == MOST
