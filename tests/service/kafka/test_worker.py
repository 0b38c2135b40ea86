"""Workers on a real broker, with no service."""

import contextlib
import itertools
import json
import signal
import subprocess
import time

import brokers
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from brokers import Worker
from confluent_kafka import OFFSET_BEGINNING, TopicPartition
from confluent_kafka.admin import ConfigResource
from naive import blobs, table_of
from running import cli, eventually, stream

import eventsieve as es
from eventsieve.service.kafka import control, topics
from eventsieve.service.kafka.broker import Broker
from eventsieve.service.kafka.notes import Reader
from eventsieve.service.kafka.writing import Outgoing, TransactionalSender

MENU = {"id": "id", "paths": {"high": {"when": "x > 1"}, "some": {"prescale": 7}}}


def events(count, first=0):
    return pa.table({"id": np.arange(first, first + count), "x": np.random.default_rng(first).normal(size=count)})


@pytest.fixture
def worker(kafka, name, tmp_path):
    def start(menu=MENU, *options, address=kafka.servers, **more):
        (tmp_path / "menu.json").write_text(json.dumps(menu))
        return Worker(address, name, "--menu", tmp_path / "menu.json", *options, **more)

    return start


@pytest.fixture
def output(kafka, name):
    class Output:
        def messages(self, role):
            return kafka.read(f"eventsieve.{name}.{role}")

        def table(self, role):
            tables = [pa.ipc.open_stream(message.value()).read_all() for message in self.messages(role)]
            return pa.concat_tables(tables, promote_options="permissive").sort_by("id")

        def wait(self, seen):
            def counted():
                return sum(json.loads(message.value())["counts"].get("0", 0) for message in self.messages("counts"))

            eventually(lambda: counted() >= seen)
            assert counted() == seen

    return Output()


def test_arrow_and_json_are_judged_and_what_is_unreadable_is_set_aside(kafka, name, worker, output):
    kafka.create(name, 3)
    arrow, singles = events(5000), events(3000, 5000)
    lines = [json.dumps(event).encode() + b"\n" * (event["id"] % 2) for event in singles.to_pylist()]
    bad = [
        b'{"id": 1, "x": ',
        b'{"id": 1, "x": {"y": 2}',
        b"}",
        b'{"id": 2, "x": "text"}',
        None,
        stream(arrow)[:-100],
        b"\0\1\xfe",
    ]
    bad.append(stream(arrow.drop_columns("x")))
    kafka.write(name, [stream(arrow, 700)], 0)
    kafka.write(name, [*lines[:1000], *bad[:3], *lines[1000:2000], *bad[3:], *lines[2000:], b'{"id": -1}'], 1)
    aborted = kafka.producer(transactional_id=name)
    aborted.init_transactions(60)
    aborted.begin_transaction()
    aborted.produce(name, stream(events(100, 10_000)), partition=2)
    aborted.flush(60)
    aborted.abort_transaction(60)
    with worker().ready():
        output.wait(8001)
    assert output.table("kept").cast((expected := es.Trigger(MENU).run([arrow, singles]).kept).schema) == expected
    assert 'column "x" is null' in output.table("errors")["sieve_error"][0].as_py()
    letters = output.messages("dead")
    assert [letter.value() for letter in letters] == bad
    assert dict(letters[0].headers())["sieve-source"] == f"{name}/1/1000".encode()
    assert b'no column "x"' in dict(letters[-1].headers())["sieve-error"]


def test_the_values_of_a_message_that_is_set_aside_reach_no_log(kafka, name, worker, output):
    kafka.create(name, 1)
    kafka.write(name, [b"4111111111111111x,2.5y\n"])
    with worker(env={"EVENTSIEVE_LOG_LEVEL": "debug"}).ready() as running:
        (letter,) = eventually(lambda: output.messages("dead"))
        assert f"the first from {name}/0/0" in running.says("1 messages went to")
    assert b"4111111111111111" in dict(letter.headers())["sieve-error"]
    assert "4111111111111111" not in "".join(running.log)


def test_a_topic_that_is_created_again_is_judged_from_its_start(kafka, name, worker, output):
    def create_with(first, count):
        kafka.create(name, 1)
        kafka.write(name, [stream(events(1, first + n)) for n in range(count)])

    menu = {"paths": {"all": {}}}
    create_with(0, 100)
    with worker(menu).ready():
        output.wait(100)
    kafka.delete(name)
    create_with(100, 150)
    with worker(menu).ready() as running:
        output.wait(250)
        # While it is stopped, a worker cannot notice the topic's absence.
        running.process.send_signal(signal.SIGSTOP)
        kafka.delete(name)
        create_with(250, 200)
        running.process.send_signal(signal.SIGCONT)
        output.wait(450)
        kafka.delete(name)
        create_with(450, 10)
        output.wait(460)
    assert output.table("kept")["id"].to_pylist() == list(range(460))


def test_cooldowns_hold_when_the_input_and_the_state_topic_grow(kafka, name, worker, output):
    kafka.create(name, 3)
    kafka.create(f"eventsieve.{name}.state", 2, cleanup_policy="compact")
    menu = {"id": "id", "time": "t", "paths": {"first": {"once_per": {"key": "star", "within": "1d"}}}}
    stars = [f"star {n}" for n in np.random.default_rng(0).integers(3000, size=9000)]
    table = pa.table({"id": np.arange(9000), "t": np.arange(9000.0), "star": stars})

    def send(first):
        es.Client(f"kafka://{kafka.servers}").send(name, table.slice(first, 3000))
        output.wait(first + 3000)

    with worker(menu).ready():
        send(0)
        kafka.grow(name, 5)
        send(3000)
    kafka.grow(f"eventsieve.{name}.state", 7)
    kafka.admin.delete_consumer_groups([f"eventsieve.{name}"])[f"eventsieve.{name}"].result()
    with worker(menu).ready():
        send(6000)
    assert {message.partition() for message in kafka.read(name)} == set(range(5))
    assert output.table("kept") == es.Trigger(menu).run(table).kept
    assert sum(json.loads(message.value())["misplaced"] for message in output.messages("counts")) == 0


def test_large_output_is_split_and_an_event_that_fits_no_message_is_set_aside(kafka, name, worker, output):
    kafka.create(name, 1, max_message_bytes=1 << 23)
    kafka.create(f"eventsieve.{name}.kept", 1, max_message_bytes=200_000)
    many, huge = events(200_000), stream(pa.table({"id": [-1], "x": [2.0], "image": [bytes(range(256)) * 4000]}))
    kafka.write(name, [stream(many), huge])
    with worker(menu := {"paths": {"all": {}}}).ready():
        output.wait(200_000)
        letters = eventually(lambda: output.messages("dead"))
    assert output.table("kept") == es.Trigger(menu).run(many).kept
    assert b"".join(letter.value() for letter in letters) == huge
    assert b"max.message.bytes" in dict(letters[0].headers())["sieve-error"]


def test_a_worker_stops_when_unread_data_is_gone_and_goes_on_only_if_told(kafka, name, worker, output):
    kafka.create(name, 1)
    with worker().ready():
        eventually(lambda: kafka.read(f"eventsieve.{name}.state"))
    kafka.write(name, [stream(events(10, 10 * n)) for n in range(5)])
    (deletion,) = kafka.admin.delete_records([TopicPartition(name, 0, 3)]).values()
    deletion.result()
    with worker() as stopped:
        assert "--skip-lost" in stopped.says("has deleted 3 messages")
        assert stopped.process.wait(60) == 1
    with worker(MENU, "--skip-lost").ready():
        output.wait(20)


def test_only_messages_that_are_done_with_and_a_week_old_are_trimmed_and_only_from_our_topics(kafka, name):
    broker, producer, theirs = Broker(kafka.servers), kafka.producer(), f"{name}.theirs"
    topics.of_input(broker, name)
    kafka.create(theirs, 1, retention_ms=-1)
    done = {(name, 0): 1, (name, 1): 4, (name, 2): -1, (name, 3): 2, (theirs, 0): 4}
    for (topic, number), days in itertools.product(done, [9, 8, 6, 0]):
        if number < 3 or days > 7:
            producer.produce(topic, b"{}", partition=number, timestamp=int(1000 * (time.time() - 86400 * days)))
    assert producer.flush(60) == 0
    for topic in broker.describe([name, theirs]):
        topics.trim(broker, topic, done)
    assert broker.offsets(done, OFFSET_BEGINNING) == dict(zip(done, [1, 2, 0, 2, 0], strict=True))


def test_input_is_trimmed_only_as_far_as_every_trigger_has_judged_this_very_topic(kafka, name):
    broker = Broker(f"{kafka.servers}/{name}")
    source = topics.of_input(broker, name)
    producer = kafka.producer()
    for _ in range(5):
        producer.produce(name, b"{}", partition=0, timestamp=1)
    assert producer.flush(60) == 0
    topics.of_triggers(broker, ["fast", "slow"])
    control.announce(broker, "slow", {control.READER: Reader(topic=name)})

    def first_after_commit(trigger, topic, offset):
        with contextlib.closing(kafka.consumer(broker.group(trigger))) as consumer:
            consumer.commit(offsets=[topic.offset_to_commit(0, offset)], asynchronous=False)
        control.trim_input(broker, "fast", source)
        return broker.offsets([(name, 0)], OFFSET_BEGINNING)[name, 0]

    assert first_after_commit("fast", source, 4) == 0
    assert first_after_commit("slow", source._replace(id="of an earlier topic"), 3) == 0
    assert first_after_commit("slow", source, 2) == 2
    kafka.delete(f"{name}.slow.state")
    assert first_after_commit("fast", source, 4) == 4


def test_topics_are_created_with_the_brokers_segment_size(kafka, name):
    broker = Broker(f"{kafka.servers}/{name}")
    created = [*topics.of_triggers(broker, ["t"])[0].values(), *topics.control(broker), topics.of_input(broker, name)]
    answers = kafka.admin.describe_configs([ConfigResource("topic", topic.name) for topic in created])
    assert [answer.result()["segment.bytes"].is_default for answer in answers.values()] == [True] * 10


def test_a_send_starts_afresh_in_a_topic_that_is_created_again(kafka, name, tmp_path):
    client = es.Client(f"kafka://{kafka.servers}")
    files = [tmp_path / "a.arrows", tmp_path / "b.arrows"]
    files[0].write_bytes(stream(events(10)))
    files[1].write_bytes(b"\xff\xff\xff\xff damaged")
    client.send(name, events(5, 20), key="once")
    with pytest.raises(es.SieveError, match="the first 10 events were accepted"):
        client.send(name, files)
    kafka.delete(name)
    kafka.create(name, 1)
    files[1].write_bytes(stream(events(10, 10)))
    assert client.send(name, files) == {"seen": 20}
    assert client.send(name, events(5, 20), key="once") == {"seen": 5}
    tables = [pa.ipc.open_stream(message.value()).read_all() for message in kafka.read(name)]
    assert pa.concat_tables(tables)["id"].to_pylist() == list(range(25))


def test_a_send_under_a_quota_leaves_no_aborted_copies(kafka, name):
    kafka.create(name, 1)
    kafka.limit(name, 500_000)
    table = events(850_000)
    es.Client(f"kafka://{kafka.servers}?client.id={name}").send(name, table)
    messages = kafka.read(name)
    assert pa.concat_tables(pa.ipc.open_stream(message.value()).read_all() for message in messages) == table
    assert len(kafka.read(name, "read_uncommitted")) == len(messages)


def test_a_worker_begins_with_transactions_that_a_quota_would_let_through(kafka, name, worker, output):
    kafka.create(name, 1)
    kafka.write(name, [stream(events(50_000, 50_000 * n)) for n in range(4)])
    with worker({"paths": {"all": {}}}).ready():
        output.wait(200_000)
    assert [json.loads(tally.value())["counts"]["0"] for tally in output.messages("counts")] == [50_000] * 4


def test_a_transaction_that_has_to_be_aborted_is_repeated_and_counts_once(kafka, name):
    kafka.create(name, 2, max_message_bytes=1000)
    sizes = iter([2000])

    class TooLargeAtFirst:
        def __iter__(self):
            return iter([Outgoing(name, b"small"), Outgoing(name, bytes(next(sizes, 10)), partition=1)])

    broker = Broker(kafka.servers)
    topic = broker.find(name)
    with contextlib.closing(broker.consumer(name)) as consumer:
        TransactionalSender(broker, name, topic, 1000, consumer).commit(TooLargeAtFirst(), 7)
        assert TransactionalSender(broker, name, topic, 1000, consumer).sent == 7
    assert sorted(map(len, kafka.read(name))) == [5, 10]


def test_offsets_and_cooldowns_outlive_workers_and_the_groups_memory(kafka, name, worker, output):
    menu = {"id": "id", "time": "t", "paths": {"first": {"once_per": {"key": "star", "within": "1h"}}}}
    stars = np.random.default_rng(0).integers(3000, size=9000)
    table = pa.table({"id": np.arange(9000), "t": np.arange(9000.0), "star": stars})
    client = es.Client(f"kafka://{kafka.servers}")
    with worker(menu).ready():
        client.send(name, table.slice(0, 3000))
        output.wait(3000)
        with worker(menu).ready():
            client.send(name, table.slice(3000, 3000))
            output.wait(6000)
    kafka.admin.delete_consumer_groups([f"eventsieve.{name}"])[f"eventsieve.{name}"].result()
    client.send(name, table.slice(6000))
    with worker(menu).ready():
        output.wait(9000)
    assert output.table("kept") == es.Trigger(menu).run(table).kept


def test_a_file_gets_the_budget_of_its_stated_rate(kafka, name, worker, output, tmp_path):
    menu, table = {"id": "id", "paths": {"best": {"rank": "x", "keep": "10/s"}}}, events(200_000)
    pa.parquet.write_table(table, tmp_path / "night.parquet")
    with worker(menu) as refused:
        refused.says("start the workers with --rate")
    with worker(menu, "--timestamps").ready():
        send = "send", name, tmp_path / "night.parquet", "--url", f"kafka://{kafka.servers}"
        assert "state the input rate" in cli(*send, status=1).stderr
        assert json.loads(cli(*send, "--rate", 1000).stdout)["seen"] == 200_000
        output.wait(200_000)
    kept = output.table("kept")
    assert kept.num_rows == pytest.approx(2000, rel=0.1)
    assert np.median(kept["x"]) > np.quantile(table["x"], 0.99)


def test_an_interrupted_send_goes_on_where_it_stopped(kafka, name):
    client, table = es.Client(f"kafka://{kafka.servers}"), events(1_500_000)

    def failing():
        yield from table.to_batches(100_000)[:13]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        client.send(name, failing(), key="night-1")
    arrived = sum(pa.ipc.open_stream(message.value()).read_all().num_rows for message in kafka.read(name))
    assert 1_000_000 <= arrived <= 1_300_000
    answer = client.send(name, table, key="night-1")
    assert (answer["seen"], answer["resumed"]) == (1_500_000, arrived)
    assert client.send(name, table, key="night-1")["resumed"] == 1_500_000
    messages = kafka.read(name)
    assert max(map(len, messages)) < 1_000_000
    assert (
        pa.concat_tables(pa.ipc.open_stream(message.value()).read_all() for message in messages).sort_by("id") == table
    )
    with pytest.raises(es.ServiceError, match="only `send`"):
        client.rates(name)


def test_sasl_and_tls_settings_pass_through(kafka, name, worker, output, tmp_path):
    address = (
        f"kafka://{kafka.secure}?security.protocol=SASL_SSL&sasl.mechanism=PLAIN&ssl.ca.location={kafka.authority}"
    )
    login = {"EVENTSIEVE_KAFKA_SASL_USERNAME": brokers.USER, "EVENTSIEVE_KAFKA_SASL_PASSWORD": brokers.PASSWORD}
    es.train(table_of(*blobs()), label="y", cv=0).save(tmp_path / "m.sieve")
    table = table_of(blobs(seed=1)[0]).append_column("id", [range(400)])
    menu = {"models": {"m": "m"}, "paths": {"p": {"when": "m.score > 0.5"}}}
    with worker(address=address, env=login | {"EVENTSIEVE_KAFKA_SASL_PASSWORD": "mistaken"}) as refused:
        with worker(menu, address=address, env=login).ready():
            es.Client(f"{address}&sasl.username={brokers.USER}&sasl.password={brokers.PASSWORD}").send(name, table)
            output.wait(400)
        refused.says("Authentication failed")
    assert "mistaken" not in "".join(refused.log)
    assert output.table("kept") == es.Trigger(menu, {"m": tmp_path / "m.sieve"}).run(table).kept


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--topic", "absent"], 'no topic "absent"'),
        (["--kafka", "{}?no.such=1"], "no.such"),
        (["--kafka", "http://{}"], "kafka://host"),
    ],
)
def test_a_worker_that_cannot_start_says_why(kafka, name, options, cause):
    arguments = [option.format(kafka.servers) for option in options]
    assert cause in cli("consume", name, "--kafka", kafka.servers, *arguments, status=1).stderr


def test_only_a_kafka_address_needs_the_extra():
    code = "import sys; sys.modules['confluent_kafka'] = None; import eventsieve as es; es.Client(); es.Client('kafka://x')"
    done = subprocess.run(
        [brokers.COMMAND.removesuffix("eventsieve") + "python", "-c", code], capture_output=True, text=True
    )
    assert "pip install 'eventsieve[kafka]'" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("clock", ["time", "--rate"])
@pytest.mark.parametrize("backlog", [True, False])
def test_a_budget_is_shared_when_skewed_partitions_are_read_faster_than_they_happened(
    kafka, name, worker, output, clock, backlog
):
    kafka.create(name, 4)
    menu = {"id": "id", "paths": {"best": {"rank": "x", "keep": "100/s"}}} | ({"time": "t"} if clock == "time" else {})
    producer, sizes = kafka.producer(), [1400, 400, 200, 0]

    def write():
        for tick, (number, size) in itertools.product(range(200), enumerate(sizes[:3])):
            table = events(size, 10_000 * tick + 2000 * number).append_column(
                "t", [(tick + np.arange(size) / size) / 2]
            )
            producer.produce(name, stream(table), partition=number)
        producer.flush(60)

    if backlog:
        write()
    with worker(menu, *([] if clock == "time" else ["--rate", 4000])).ready():
        if not backlog:
            eventually(lambda: output.messages("state"))
            write()
        output.wait(400_000)
    assert output.table("kept").num_rows == pytest.approx(10_000, rel=0.15)
