"""The service and its workers on a real broker."""

import contextlib
import hashlib
import json
import random
import re
import threading
import time

import httpx
import numpy as np
import pyarrow as pa
import pytest
from brokers import Worker
from confluent_kafka import TopicPartition
from naive import blobs, table_of
from running import ROOT, Server, cli, eventually, stream

import eventsieve as es

POINTS, LABELS = blobs(40_000)
MODEL = es.train(table_of(POINTS, LABELS), label="y", kind="knn", cv=0)
MENU = {
    "id": "id",
    "models": {"m": "m"},
    "paths": {"signal": {"when": "x0 > 1 and m.score > 0.9"}, "zero_bias": {"prescale": 50}},
}


def events(count, first=0):
    rows = np.random.default_rng(first).integers(len(POINTS), size=count)
    points = np.where(np.arange(first, first + count)[:, None] % 997, POINTS[rows], np.nan)
    return table_of(points, LABELS[rows]).append_column("id", [np.arange(first, first + count)])


@pytest.fixture
def address(kafka, name):
    """With a prefix of the test's own, and a short wait for workers that were killed."""
    return f"kafka://{kafka.servers}/{name}?session.timeout.ms=3000&transaction.timeout.ms=5000"


def settled(client, name, seen):
    """Wait until everything is judged and stored."""

    def done():
        own, rates = client.cluster()["triggers"][name], client.rates(name)
        return (
            own["lag"] == own["uncollected"] == 0
            and rates["seen"] >= seen
            and client.read(name).num_rows >= rates["kept"]
        )

    eventually(done)


def check_store(client, name, table):
    expected, rates = es.Trigger(MENU, {"m": MODEL}).run(table), client.rates(name)
    for found, wanted in [(client.read(name), expected.kept), (client.read(name, errors=True), expected.errors)]:
        found = found.drop_columns(["sieve_seq", "sieve_time"]).sort_by("id")
        assert repr(found.to_pylist()) == repr(wanted.to_pylist())
    assert [rates[count] for count in ("seen", "kept", "errors")] == [
        expected.counts[count] for count in ("seen", "kept", "errors")
    ]
    for path, counts in expected.counts["paths"].items():
        assert counts.items() <= rates["paths"][path].items()


def test_the_service_steers_the_workers_and_covers_the_cluster(kafka, address, name, tmp_path):
    table, sender = events(30_000), es.Client(address)
    with Worker(address, name, "--port", 0) as worker:
        probe = worker.says("probes are at").split()[-1] + "/readyz"
        with Server(tmp_path, "--kafka", address) as server:
            client = server.client
            worker.says("has no menu")
            assert httpx.get(probe).status_code == 503
            client.upload("m", MODEL)
            client.activate(name, MENU)
            eventually(lambda: httpx.get(probe).status_code == 200)
            sender.send(name, table.slice(0, 20_000))
            settled(client, name, 20_000)
            assert (
                eventually(lambda: (m := client.drift(name)["models"].get("m")) and m["events"] >= 100 and m)["status"]
                == "ok"
            )
        sender.send(name, table.slice(20_000))
        kafka.write(name, [b"\0junk"])
        eventually(lambda: kafka.read(f"{name}.{name}.dead"))
        with Server(tmp_path, "--kafka", address) as server:
            client = server.client
            settled(client, name, 30_000)
            check_store(client, name, table)
            signal = client.read(name, path="signal")
            assert 0 < signal.num_rows == client.rates(name)["paths"]["signal"]["kept"] < client.rates(name)["kept"]
            client.label(name, client.read(name).select(["id", "y"]).rename_columns(["id", "label"]))
            assert client.efficiency(name)["paths"]["signal"]["precision"] == pytest.approx(np.mean(signal["y"]))
            client.archive(name)
            check_store(client, name, table)

            menu = client.activate(name, {"paths": {"all": {}}})["menu"]
            eventually(lambda: [each["menu"] for each in client.cluster()["triggers"][name]["workers"]] == [menu])
            sender.send(name, events(10, 30_000))
            assert eventually(lambda: client.read(name, path="all"))["sieve_menu"].to_pylist() == [menu] * 10
            worker.process.terminate()
            eventually(lambda: not client.cluster()["triggers"][name]["workers"])
            kafka.write(name, [stream(events(1))] * 3)
            eventually(
                lambda: f'eventsieve_kafka_lag_messages{{trigger="{name}"}} 3.0' in server.http.get("/metrics").text
            )
            exported, rules = server.http.get("/metrics").text, (ROOT / "deploy/prometheus/alerts.yml").read_text()
            assert {metric for metric in re.findall(r"eventsieve_kafka\w+", rules) if metric not in exported} == set()
            assert json.loads(cli("cluster", "--url", server.url).stdout)["triggers"][name]["dead_letters"] == 1


def test_a_worker_whose_model_does_not_match_its_hash_is_not_ready(kafka, address, name, tmp_path):
    with Server(tmp_path, "--kafka", address) as server:
        server.client.upload("m", MODEL)
        server.client.activate(name, MENU)
        eventually(lambda: server.client.cluster()["triggers"][name]["published"])
        note = json.loads(kafka.read(f"{name}.menus")[-1].value())
        producer, location = kafka.producer(), note["models"]["m@1"]
        other = es.train(table_of(*blobs()), label="y", cv=0).to_bytes()
        producer.produce(f"{name}.models", other, location["sha256"])
        location |= {"offset": location["messages"], "messages": 1}
        producer.produce(f"{name}.menus", json.dumps(note), f"menu/{name}")
        producer.flush(60)
        with Worker(address, name) as worker:
            worker.says("model m@1 in topic")
            status = eventually(
                lambda: [
                    each for each in server.client.cluster()["triggers"][name]["workers"] if "hash" in each["fault"]
                ]
            )
            assert (status[0]["ready"], status[0]["partitions"]) == (False, [])
            server.client.activate(name, {"paths": {"all": {}}})
            worker.ready()


def test_the_collector_counts_what_was_deleted_sets_junk_aside_and_waits_at_a_newer_format(
    kafka, address, name, tmp_path
):
    kept, counts, source = f"{name}.{name}.kept", f"{name}.{name}.counts", f"{name}.source"
    with Server(tmp_path, "--kafka", address) as server:
        server.client.activate(name, {"id": "id", "paths": {"all": {}}})
        eventually(lambda: server.client.cluster()["triggers"][name]["uncollected"] == 0)
    tally = {"menu": "m", "paths": [], "flow": 0, "counts": {"99": 1}, "thresholds": {}, "dead_letters": 0}
    junk = [b"\0junk", stream(events(1)), json.dumps(tally).encode(), b'{"counts": {"4111111111111111": -1}}']
    kafka.write(kept, [b"deleted", *junk[:2]])
    kafka.write(counts, junk[2:])
    (deletion,) = kafka.admin.delete_records([TopicPartition(kept, 0, 1)]).values()
    deletion.result()
    kafka.create(source, 1)
    kafka.write(source, [stream(events(10))])
    (menu := tmp_path / "menu.json").write_text('{"paths": {"own": {}}}')
    with Worker(address, name, "--topic", source, "--menu", menu), Server(tmp_path, "--kafka", address) as server:
        settled(server.client, name, 10)
        own = server.client.cluster()["triggers"][name]
        assert (own["lost"], own["dead_letters"]) == (1, 4)
        assert sorted(letter.value() for letter in kafka.read(f"{name}.{name}.dead")) == sorted(junk)
        assert server.client.label(name, {"id": [3], "label": [True]})["labelled"] == 1
        explained = server.http.get(f"/v1/triggers/{name}/explain/1").json()
        assert all("never active here" in each["note"] for each in (server.client.efficiency(name), explained))
        kafka.write(counts, [b'{"format": 3}'])
        assert "a newer eventsieve" in eventually(lambda: server.client.cluster()["faults"])[0]
    assert f"{counts}/0/1 goes to" in "".join(server.log)
    assert "4111111111111111" not in "".join(server.log)


def test_output_is_collected_from_new_partitions_and_from_topics_that_are_created_again(kafka, address, name, tmp_path):
    kafka.create(name, 6)
    kept = f"{name}.{name}.kept"

    def send(first):
        for number in range(6):
            kafka.write(name, [stream(events(20, first + 20 * number))], number)
        settled(server.client, name, first + 120)

    with Server(tmp_path, "--kafka", address) as server:
        server.client.upload("m", MODEL)
        server.client.activate(name, {"models": {"m": "m"}, "paths": {"all": {}}})
        eventually(lambda: server.client.cluster()["triggers"][name]["uncollected"] == 0)
        kafka.grow(kept, 6)
        with Worker(address, name).ready():
            send(0)
            assert {message.partition() for message in kafka.read(kept)} == set(range(6))
            kafka.admin.delete_topics([kept])[kept].result()
            send(120)
        for topic in (f"{name}.models", f"{name}.menus"):
            kafka.admin.delete_topics([topic])[topic].result()
        with Worker(address, name).ready():
            send(240)
        assert sorted(server.client.read(name)["id"].to_pylist()) == list(range(360))


def test_java_and_send_agree_on_partitions_and_another_partitioner_is_counted(kafka, address, name, tmp_path):
    kafka.create(name, 5)
    menu = {"time": "t", "paths": {"first": {"once_per": {"key": "star", "within": "1h"}}}}

    def produce(partitioner):
        producer = kafka.producer(partitioner=partitioner)
        for star in range(100):
            producer.produce(name, json.dumps({"t": 1, "star": star}), str(star))
        assert producer.flush(60) == 0

    def kept_and_misplaced(seen):
        settled(server.client, name, seen)
        return server.client.rates(name)["kept"], server.client.cluster()["triggers"][name]["misplaced"]

    with Server(tmp_path, "--kafka", address) as server, Worker(address, name) as worker:
        server.client.activate(name, menu)
        worker.ready()
        produce("murmur2")
        es.Client(address).send(name, {"t": [2] * 100, "star": list(range(100))})
        assert kept_and_misplaced(200) == (100, 0)
        produce("consistent")
        kept, misplaced = kept_and_misplaced(300)
        assert kept - 100 == misplaced > 50
        assert f'misplaced_events_total{{trigger="{name}"}} {misplaced}.0' in server.http.get("/metrics").text
        worker.says("belongs in another")


def test_a_large_model_under_a_quota_arrives_once_and_holds_up_no_other_menu(kafka, name, tmp_path):
    """The model takes longer than the producer's timeout, and the service is killed on the way."""
    kafka.limit(name, 400_000)
    address = f"kafka://{kafka.servers}/{name}?client.id={name}&message.timeout.ms=4000"
    points = np.random.default_rng(0).normal(size=(100_000, 8))
    large = es.train(table_of(points, points.sum(axis=1) > 0), label="y", kind="knn", cv=0)
    assert 6e6 < len(large.to_bytes()) < 8e6

    def published(trigger):
        return server.client.cluster()["triggers"][trigger]["published"]

    with Server(tmp_path, "--kafka", address) as server:
        server.client.upload("m", large)
        server.client.upload("small", es.train(table_of(*blobs()), label="y", cv=0))
        server.client.activate(name, MENU)
        server.client.activate("other", MENU | {"models": {"m": "small"}})
        eventually(lambda: published("other"))
        assert not published(name)
        server.process.kill()
    with Server(tmp_path, "--kafka", address) as server:
        eventually(lambda: published(name))
        digest = hashlib.sha256(large.to_bytes()).hexdigest().encode()
        parts = [message.value() for message in kafka.read(f"{name}.models") if message.key() == digest]
        assert b"".join(parts) == large.to_bytes()
        for trigger in (name, "other"):
            server.client.activate(trigger, {"paths": {"all": {}}})
        eventually(lambda: not kafka.read(f"{name}.models"))


@pytest.mark.parametrize("rounds", [5, pytest.param(40, marks=pytest.mark.soak)])
def test_kills_rebalances_and_a_broker_restart_leave_each_event_stored_once(kafka, address, name, tmp_path, rounds):
    chance, sent, stopping = random.Random(rounds), [], threading.Event()

    def feed():
        producer = kafka.producer()
        while not stopping.wait(0.05):
            sent.append(events(200, 200 * len(sent)))
            producer.produce(name, stream(sent[-1]), partition=len(sent) % 12)
        assert producer.flush(120) == 0

    with contextlib.ExitStack() as stack:
        server = stack.enter_context(Server(tmp_path, "--kafka", address))
        server.client.upload("m", MODEL)
        server.client.activate(name, MENU)
        workers = [stack.enter_context(Worker(address, name)) for _ in range(3)]
        workers[0].ready()
        (feeder := threading.Thread(target=feed)).start()
        stack.callback(stopping.set)
        for fault in chance.sample(
            ["worker", "collector", "worker", "leave", "broker"]
            + ["worker", "worker", "collector", "leave", "worker"] * (rounds // 5 - 1),
            rounds,
        ):
            before, victim = server.client.rates(name)["seen"], chance.randrange(3)
            eventually(lambda server=server, before=before: server.client.rates(name)["seen"] > before)
            time.sleep(chance.random())
            if fault == "broker":
                kafka.stop()
                kafka.start()
            elif fault == "collector":
                server.process.kill()
                server.process.wait()
                server = stack.enter_context(Server(tmp_path, "--kafka", address))
            else:
                (workers[victim].process.kill if fault == "worker" else workers[victim].process.terminate)()
                workers[victim] = stack.enter_context(Worker(address, name))
        stopping.set()
        feeder.join()
        settled(server.client, name, 200 * len(sent))
        check_store(server.client, name, pa.concat_tables(sent))


def test_a_budget_is_the_clusters_total_with_skewed_partitions_and_workers_that_come_and_go(
    kafka, address, name, tmp_path
):
    """Events are sent as they happen. One partition has most of them, and a small one has most of the best."""
    kafka.create(name, 6)
    menu = {"id": "id", "time": "t", "paths": {"best": {"rank": "x", "keep": "100/s"}, "capped": {"max_rate": "100/s"}}}
    sizes, shifts, draw, producer, sent = (
        [400, 50, 20, 10, 5, 0],
        [0, 0, 1.5, 0, 0, 0],
        np.random.default_rng(0),
        kafka.producer(),
        [],
    )
    with Server(tmp_path, "--kafka", address) as server, contextlib.ExitStack() as stack:
        server.client.activate(name, menu)
        first, second, start, left = stack.enter_context(Worker(address, name)).ready(), None, time.monotonic(), None
        while left is None or len(sent) < left + 6 * 100:
            tick = len(sent) // 6
            time.sleep(max(start + tick / 20 - time.monotonic(), 0))
            for number, (size, shift) in enumerate(zip(sizes, shifts, strict=True)):
                columns = {"id": 1000 * len(sent) + np.arange(size), "t": (tick + np.sort(draw.random(size))) / 20}
                sent.append(pa.table(columns | {"x": shift + draw.normal(size=size)}))
                producer.produce(name, stream(sent[-1]), partition=number)
            if tick == 60:
                second = stack.enter_context(Worker(address, name))
            if left is None and tick % 100 == 0 and second and any(" is ready" in line for line in second.log):
                first.process.terminate()
                left = len(sent)
        producer.flush(60)
        table, seconds = pa.concat_tables(sent), len(sent) / 6 / 20
        settled(server.client, name, len(table))
        rates, best = server.client.rates(name), server.client.read(name, path="best")
    assert [rates["paths"][path]["kept"] / seconds for path in menu["paths"]] == pytest.approx([100, 100], rel=0.1)
    assert np.mean(best["x"].to_numpy() > np.sort(table["x"])[-int(130 * seconds)]) > 0.85
    assert rates["paths"]["best"]["threshold"] == pytest.approx(np.sort(table["x"])[-int(100 * seconds)], abs=0.4)
