"""Today's service and workers go on from what a release left on a broker, with the answers that it gave."""

import contextlib
import itertools
import json
import sqlite3
import tarfile
from pathlib import Path

import pyarrow as pa
import pytest
from brokers import Worker
from confluent_kafka import TopicPartition
from make import events
from make_kafka import PREFIX, ROWS, TRIGGER, address, answers_of, send, topic_ids, wait_until_stored
from running import Server, eventually
from test_released import roughly


def put_on_broker(kafka, folder):
    """Each record gets the offset that it had. The gaps were the markers of transactions, and are again."""
    facts = json.loads((folder / "broker.json").read_text())
    records = pa.ipc.open_stream((folder / "records.arrows").read_bytes()).read_all().to_pylist()
    producer = kafka.producer(transactional_id=PREFIX, retry_backoff_ms=5)
    producer.init_transactions(60)
    for topic, ends in facts["ends"].items():
        kafka.create(topic, len(ends), retention_ms=-1)
        for number in range(len(ends)):
            own = [record for record in records if (record["topic"], record["partition"]) == (topic, number)]
            for _, run in itertools.groupby(enumerate(own), lambda pair: pair[1]["offset"] - pair[0]):
                producer.begin_transaction()
                for _, record in run:
                    headers = [(header["name"], header["value"]) for header in record["headers"]]
                    producer.produce(
                        topic, record["value"], record["key"], number, timestamp=record["timestamp"], headers=headers
                    )
                producer.commit_transaction(60)
        found = sorted((message.partition(), message.offset()) for message in kafka.read(topic))
        assert found == sorted((each["partition"], each["offset"]) for each in records if each["topic"] == topic)
    for group, offsets in facts["groups"].items():
        if group != f"{PREFIX}.{TRIGGER}":  # The workers' offsets have expired, so they depend on the checkpoints.
            with contextlib.closing(kafka.consumer(group)) as consumer:
                consumer.commit(offsets=[TopicPartition(*offset) for offset in offsets], asynchronous=False)
    with contextlib.closing(sqlite3.connect(folder / "data" / "eventsieve.db")) as database, database:
        for topic, new_id in topic_ids(kafka, facts["ids"]).items():  # Only a broker can choose a topic's id.
            database.execute("UPDATE offsets SET topic = ? WHERE topic = ?", (new_id, facts["ids"][topic]))


def test_offsets_states_menus_models_and_tallies_carry_over(kafka, tmp_path):
    with tarfile.open(Path(__file__).with_name("0.1.0-kafka.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    put_on_broker(kafka, tmp_path)
    expected = json.loads((tmp_path / "answers.json").read_text())
    menus = len(kafka.read(f"{PREFIX}.menus"))
    with Server(tmp_path / "data", "--kafka", address(kafka)) as server:
        eventually(lambda: server.client.cluster()["triggers"][TRIGGER]["published"])
        assert len(kafka.read(f"{PREFIX}.menus")) == menus
        with Worker(address(kafka), TRIGGER):
            answers = {"sent again": send(kafka, 3)} | answers_of(server.client)
        assert answers == roughly(expected)

        # `send` now puts an account in another partition, and the next worker finds checkpoints of format 2.
        with Worker(address(kafka), TRIGGER):
            send(kafka, 4)
            wait_until_stored(server.client, 5)
        sent = pa.concat_tables(events(number) for number in range(5)).to_pylist()
        first_of_each = {event["account"]: event["event"] for event in reversed(sent) if event["y"] > 1}
        assert sorted(server.client.read(TRIGGER, path="repeat")["event"].to_pylist()) == sorted(first_of_each.values())
        capped = server.client.read(TRIGGER, path="capped")["event"].to_numpy()
        assert (capped >= 4 * ROWS).sum() == pytest.approx(40, rel=0.5)
