"""The partition of a key, against librdkafka's copy of Java's partitioner."""

import confluent_kafka
import numpy as np
import pyarrow as pa
import pytest

from eventsieve.events.arrow.batch import Batch
from eventsieve.service.kafka.partitioning import ANY, partitions_of


def partitions(values, count=12):
    return partitions_of(Batch.of(pa.record_batch({"key": values})), "key", count).tolist()


def test_keys_of_any_length_go_where_java_puts_them():
    random = np.random.default_rng(0)
    keys = [random.bytes(length) for length in range(40) for _ in range(20)]
    for count in (7, 12, 1000):
        expected = [confluent_kafka.murmur2(key, count) for key in keys]
        assert partitions(pa.array(keys), count) == expected
        assert partitions(pa.array(keys)[100:], count) == expected[100:]


@pytest.mark.parametrize("kind", [pa.int16(), pa.int64(), pa.float32(), pa.float64(), pa.string(), pa.string_view()])
@pytest.mark.parametrize("encoded", [False, True])
def test_a_whole_number_goes_by_its_digits_whatever_its_type(kind, encoded):
    numbers = range(-300, 300)
    values = pa.array([*numbers, None]).cast(kind)
    expected = [confluent_kafka.murmur2(str(number).encode(), 12) for number in numbers]
    assert partitions(values.dictionary_encode() if encoded else values) == [*expected, ANY]


def test_fractions_and_times_go_by_their_value():
    fractions = pa.array([*np.arange(100) + 0.5, np.inf])
    assert partitions(fractions) == partitions(fractions.cast(pa.float32()))
    times = pa.array(range(100), pa.timestamp("s"))
    assert partitions(times) == partitions(times.cast(pa.timestamp("ms")))
    assert len(set(partitions(fractions))) == len(set(partitions(times))) == 12
