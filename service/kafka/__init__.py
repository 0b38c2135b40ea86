"""Scaling out on Kafka: workers, the service's part in a cluster, and sending to a topic."""

from importlib.util import find_spec

from ...events.errors import Invalid

if find_spec("confluent_kafka") is None:
    raise Invalid("Kafka needs the extra: pip install 'eventsieve[kafka]'")
