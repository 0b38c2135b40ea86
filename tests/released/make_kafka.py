"""Writes `0.1.0-kafka.tar.gz`: what a release left on a broker, and how it went on. Run it with that release installed.

python tests/released/make_kafka.py tests/released/0.1.0-kafka.tar.gz
"""

import contextlib
import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import pyarrow as pa
from confluent_kafka import ConsumerGroupTopicPartitions, TopicCollection, TopicPartition

sys.path.insert(0, str(Path(__file__).parents[1] / "support"))

from brokers import Kafka, Worker
from make import FEATURES, MENU, events
from running import Server, eventually, stream

import eventsieve as es

PREFIX = "released"
TRIGGER = "released-input"
ROWS = 400


def address(kafka):
    return f"kafka://{kafka.servers}/{PREFIX}"


def send(kafka, number):
    return es.Client(address(kafka)).send(TRIGGER, events(number), key=f"batch-{number}")


def wait_until_stored(client, batches):
    def is_stored():
        status = client.cluster()["triggers"][TRIGGER]
        rates = client.rates(TRIGGER)
        return (
            status["lag"] == status["uncollected"] == 0
            and rates["seen"] >= batches * ROWS
            and client.read(TRIGGER).num_rows >= rates["kept"]
        )

    eventually(is_stored)


def fill(kafka, data):
    """Two batches are stored, a third is only judged, and a fourth is only sent."""
    kafka.create(TRIGGER, 2)
    with Worker(address(kafka), TRIGGER) as worker:
        with Server(data, "--kafka", address(kafka)) as server:
            server.client.upload("logistic", es.train(events(100), label="signal", features=FEATURES, cv=2))
            server.client.activate(TRIGGER, MENU)
            worker.ready()
            send(kafka, 0)
            send(kafka, 1)
            wait_until_stored(server.client, 2)
        send(kafka, 2)
        kafka.write(TRIGGER, [b"\0junk"])
        eventually(lambda: kafka.read(f"{PREFIX}.{TRIGGER}.dead"))
        counts = f"{PREFIX}.{TRIGGER}.counts"
        eventually(lambda: sum(json.loads(m.value())["counts"].get("0", 0) for m in kafka.read(counts)) == 3 * ROWS)
    send(kafka, 3)


def topic_ids(kafka, names):
    answers = kafka.admin.describe_topics(TopicCollection(list(names)))
    return {name: str(answer.result().topic_id) for name, answer in answers.items()}


def save_broker(kafka, folder):
    """Every record, where each partition ends, and the offsets of every group."""
    found = {name: topic for name, topic in kafka.admin.list_topics().topics.items() if name.startswith(PREFIX)}
    records = [
        {
            "topic": name,
            "partition": message.partition(),
            "offset": message.offset(),
            "timestamp": message.timestamp()[1],
            "key": message.key(),
            "value": message.value(),
            "headers": [{"name": key, "value": value} for key, value in message.headers() or ()],
        }
        for name in found
        for message in kafka.read(name)
    ]
    (folder / "records.arrows").write_bytes(stream(pa.Table.from_pylist(records)))
    with contextlib.closing(kafka.consumer()) as consumer:
        ends = {
            name: [consumer.get_watermark_offsets(TopicPartition(name, n))[1] for n in sorted(topic.partitions)]
            for name, topic in found.items()
        }
    groups = {}
    for group in kafka.admin.list_consumer_groups().result().valid:
        (answer,) = kafka.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group.group_id)]).values()
        groups[group.group_id] = [(at.topic, at.partition, at.offset) for at in answer.result().topic_partitions]
    facts = {"ends": ends, "ids": topic_ids(kafka, found), "groups": groups}
    (folder / "broker.json").write_text(json.dumps(facts, indent=1))


def answers_of(client):
    """What the service shows once the fourth batch is stored."""
    wait_until_stored(client, 4)
    rates = client.rates(TRIGGER)
    counted = "passed", "kept", "unknown", "suppressed"
    answers = {name: rates[name] for name in ("seen", "kept", "errors")}
    answers["paths"] = {path: [own.get(name) for name in counted] for path, own in rates["paths"].items()}
    answers["dead_letters"] = client.cluster()["triggers"][TRIGGER]["dead_letters"]
    for name in ("kept", "errors"):
        table = client.read(TRIGGER, errors=name == "errors").sort_by("event")
        columns = "event", "site", "sieve_menu", "sieve_paths", "sieve_weight", "sieve_m_score", "sieve_error"
        answers[f"{name} events"] = table.select([c for c in columns if c in table.column_names]).to_pydict()
    return answers


def main(target):
    with tempfile.TemporaryDirectory() as scratch:
        saved = Path(scratch, "saved")
        saved.mkdir()
        kafka = Kafka(Path(scratch))
        try:
            fill(kafka, saved / "data")
            save_broker(kafka, saved)
            copy = shutil.copytree(saved / "data", Path(scratch, "copy"))
            with Server(copy, "--kafka", address(kafka)) as server, Worker(address(kafka), TRIGGER):
                answers = {"sent again": send(kafka, 3)} | answers_of(server.client)
        finally:
            kafka.stop()
        (saved / "answers.json").write_text(json.dumps(answers))
        with tarfile.open(target, "w:gz") as archive:
            for path in saved.iterdir():
                archive.add(path, path.name)


if __name__ == "__main__":
    main(sys.argv[1])
