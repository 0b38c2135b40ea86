"""A Kafka consumer as one would write it by hand: `SERVERS TOPIC GROUP bare|json|orjson MODEL`.

The bare one only takes each message's bytes. The others score batches, and write the kept messages with no transaction.
"""

import json
import operator
import sys
import time

import numpy as np
import orjson
from confluent_kafka import Consumer, Producer
from sklearn.linear_model import LogisticRegression

servers, topic, group, work, model_file = sys.argv[1:]
with open(model_file) as file:
    features, weights, intercept, cut = json.load(file)
model = LogisticRegression()
model.coef_, model.intercept_, model.classes_ = np.array([weights]), np.array([intercept]), np.arange(2)
pick, loads = operator.itemgetter(*features), orjson.loads if work == "orjson" else json.loads
settings = {"bootstrap.servers": servers, "log_level": 0}
tuning = {"enable.auto.commit": False, "auto.offset.reset": "earliest", "fetch.queue.backoff.ms": 1}
tuning |= {"queued.max.messages.kbytes": 16384}
consumer, producer = Consumer(settings | tuning | {"group.id": group}), Producer(settings)
consumer.subscribe([topic])
committed = time.monotonic()
while True:
    values = [message.value() for message in consumer.consume(4 if work == "bare" else 2000, 0.05)]
    if values and work != "bare":
        scores = model.decision_function(np.array([pick(loads(value)) for value in values]))
        for row in np.flatnonzero(scores >= cut + intercept):
            producer.produce("kept", values[row])
        producer.poll(0)
    if time.monotonic() - committed > 0.25:
        consumer.commit()
        committed = time.monotonic()
