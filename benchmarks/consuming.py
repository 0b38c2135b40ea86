"""One worker against consumers written by hand, on one core each, with the broker on another."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import common
import numpy as np
from common import FEATURES, GENERATOR, HERE, WORKER, Row
from confluent_kafka import ConsumerGroupTopicPartitions

sys.path.append(str(HERE.parent / "tests" / "support"))
from brokers import Kafka, Worker
from running import stream

PARTITIONS, ROUNDS = 4, 3
ARROW_ROWS, ARROW_MESSAGES, JSON_EVENTS = 8000, 8000, 1_500_000


def fill(kafka, topic, values, count):
    kafka.create(topic, PARTITIONS)
    producer = kafka.producer()
    for number in range(count):
        while len(producer) > (64 if len(values[0]) > 10_000 else 50_000):
            producer.poll(0.002)
        producer.produce(topic, values[number % len(values)], partition=number % PARTITIONS)
    producer.flush()


def pace(kafka, group, count):
    """Messages a second, by the offsets that a group commits between a tenth of them and nine tenths."""
    marks, last = [], 0
    while last < count:
        (answer,) = kafka.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)]).values()
        places = () if answer.exception() else answer.result().topic_partitions or ()
        done = sum(max(each.offset, 0) for each in places)
        marks += [(time.perf_counter(), done)] if done > last and count / 10 < done < count else []
        last = done
        time.sleep(0.02)
    return np.polyfit(*np.transpose(marks), 1)[0]


def ours(kafka, folder, topic, count, run):
    command = kafka.servers, f"{topic}{run}", "--topic", topic, "--menu", folder / "menu.json"
    env = common.ONE_THREAD | common.MALLOC
    with contextlib.redirect_stdout(sys.stderr), Worker(*command, prefix=common.pinned(cores=[WORKER]), env=env):
        return pace(kafka, f"eventsieve.{topic}{run}", count)


def theirs(kafka, folder, topic, count, run, work):
    group = f"{topic}.{work}.{run}"
    command = common.pinned(
        common.environment("consumer") / "bin" / "python",
        HERE / "peers" / "consumer.py",
        kafka.servers,
        topic,
        group,
        work,
        folder / "model.json",
    )
    with subprocess.Popen(command, env=common.ONE_THREAD | common.MALLOC) as peer:
        try:
            return pace(kafka, group, count)
        finally:
            peer.kill()


def benchmark(everyone):
    common.environment("consumer")
    os.sched_setaffinity(0, {GENERATOR})
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        folder, (weights, intercept, cut) = Path(scratch), common.folded()
        kafka = Kafka(folder, common.pinned(cores=[GENERATOR]), options=())
        stack.callback(kafka.stop)
        kafka.create("kept", 1)
        common.logistic().save(folder / "m.sieve")
        (folder / "menu.json").write_text(json.dumps(common.menu()))
        (folder / "model.json").write_text(json.dumps([FEATURES, weights.tolist(), intercept, cut]))
        batches = [stream(common.events(ARROW_ROWS, seed)) for seed in range(50)]
        fill(kafka, "arrow", batches, ARROW_MESSAGES)
        events = [
            json.dumps({name: float(f"{x:.7g}") for name, x in event.items()}).encode()
            for event in common.events(50_000).to_pylist()
        ]
        fill(kafka, "json", events, JSON_EVENTS)
        for topic, count, works in [("arrow", ARROW_MESSAGES, ["bare"]), ("json", JSON_EVENTS, ["json", "orjson"])]:
            rounds = [
                [
                    ours(kafka, folder, topic, count, run),
                    *(theirs(kafka, folder, topic, count, run, work) for work in works),
                ]
                for run in range(ROUNDS)
            ]
            own, *peers = np.median(rounds, 0)
            if topic == "arrow":
                size = len(batches[0])
                yield Row(
                    "A worker on Arrow messages of 900 kB",
                    own * size,
                    peers[0] * size,
                    "a bare consumer",
                    0.7,
                    "bytes/s",
                )
            for work, peer in zip(works, peers, strict=True) if topic == "json" else ():
                yield Row("A worker on JSON events", own, peer, f"{work} and batched scikit-learn", 2)
