"""A partition's records in the state topic."""

import json

import pyarrow as pa

import eventsieve as es
from eventsieve.events.arrow.batch import Batch
from eventsieve.filters.runner import Run
from eventsieve.filters.stages.clock import Clock
from eventsieve.service.kafka import topics
from eventsieve.service.kafka.broker import Broker
from eventsieve.service.kafka.partition import restore
from eventsieve.service.kafka.writing import Outgoing, write


def test_the_entries_of_a_state_that_no_recent_menu_used_are_deleted(kafka, name):
    broker = Broker(f"{kafka.servers}/{name}")
    source = topics.of_input(broker, name)
    states = topics.of_triggers(broker, [name])[0][topics.STATE]
    batch = Batch.of(pa.record_batch({"t": [1.0, 2.0], "star": [7, 8]}))
    producer = broker.producer()
    partition = None
    for number in range(70):
        trigger = es.Trigger({"time": "t", "paths": {f"p{number}": {"once_per": {"key": "star", "within": "1h"}}}})
        if number in (0, 66):  # A new owner must know the keys that its predecessor wrote.
            (partition,) = restore(broker, states, source, [0], trigger.program)
        partition.prune(trigger.program)
        run = Run(trigger.runner)
        run.admit(partition.keeper, Clock(0), [batch])
        run.settle()
        write(producer, [Outgoing(states.name, value, key) for key, value in partition.records()])
    latest = {tuple(json.loads(message.key())[2:]): message.value() for message in kafka.read(states.name)}
    left = {key for key, value in latest.items() if key and value}
    assert left == {(f"p{number}/star", star) for number in range(5, 70) for star in (7, 8)}
