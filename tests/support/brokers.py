"""A real Apache Kafka broker on loopback, and workers for it."""

import contextlib
import hashlib
import os
import subprocess
import threading
from pathlib import Path

import trustme
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, NewTopic
from running import COMMAND, ROOT, eventually, steady_port

POM = Path(__file__).with_name("broker") / "pom.xml"
USER, PASSWORD = "sieve", "a-test-password"


def _libraries():
    folder = ROOT / ".cache" / "kafka" / hashlib.sha256(POM.read_bytes()).hexdigest()[:12]
    if not (folder / "complete").exists():
        command = ["mvn", "-q", "-B", "-f", POM, "dependency:copy-dependencies", f"-DoutputDirectory={folder}"]
        subprocess.run(command, check=True, capture_output=True)
        (folder / "complete").touch()
    return folder


class Kafka:
    """`servers` is open to all. `secure` needs TLS, trusting the file `authority`, and a password."""

    def __init__(self, folder, prefix=(), options=("-XX:TieredStopAtLevel=1",)):
        self.servers, self.secure, controller = (f"127.0.0.1:{steady_port()}" for _ in range(3))
        self._folder, self._settings, self.authority = folder, folder / "server.properties", folder / "authority.pem"
        authority = trustme.CA(key_type=trustme.KeyType.RSA)
        authority.cert_pem.write_to_path(self.authority)
        certificate = authority.issue_cert("127.0.0.1", key_type=trustme.KeyType.RSA)
        (folder / "key.pem").write_bytes(
            _pkcs8(certificate.private_key_pem.bytes()) + certificate.cert_chain_pems[0].bytes()
        )
        listeners = f"PLAINTEXT://{self.servers},SASL_SSL://{self.secure}"
        login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
        settings = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
            "sasl.enabled.mechanisms": "PLAIN",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": login,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "key.pem",
            "log.dirs": folder / "logs",
            "log.index.size.max.bytes": 1 << 20,
            "log.cleaner.dedupe.buffer.size": 1 << 23,
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 2,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 2,
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "broker.session.timeout.ms": 3000,
            "broker.heartbeat.interval.ms": 500,
        }
        self._settings.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        self._java = [*prefix, "java", "-Xmx768m", "-XX:+UseSerialGC", *options, "-cp", f"{_libraries()}/*"]
        storage = "kafka.tools.StorageTool", "format", "-t", "eventsieveTestBrokerAA", "-c", self._settings
        subprocess.run([*self._java, *storage], check=True, capture_output=True, cwd=folder)
        self.admin = AdminClient({"bootstrap.servers": self.servers, "log_level": 0, "reconnect.backoff.max.ms": 200})
        self.start()

    def start(self):
        with (self._folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [*self._java, "kafka.Kafka", self._settings], stdout=log, stderr=log, cwd=self._folder
            )

        def is_up():
            assert self.process.poll() is None, (self._folder / "log").read_text()
            with contextlib.suppress(KafkaException):
                return self.admin.list_topics(timeout=1).brokers

        eventually(is_up)

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def create(self, topic, partitions, **settings):
        config = {name.replace("_", "."): str(value) for name, value in settings.items()}
        self.admin.create_topics([NewTopic(topic, partitions, config=config)])[topic].result()
        eventually(lambda: topic in self.admin.list_topics(timeout=10).topics)

    def producer(self, **settings):
        own = {name.replace("_", "."): value for name, value in settings.items()}
        return Producer({"bootstrap.servers": self.servers, "log_level": 0, "enable.idempotence": True} | own)

    def write(self, topic, values, partition=0):
        producer = self.producer(message_max_bytes=1 << 23)
        for value in values:
            producer.produce(topic, value, partition=partition)
        assert producer.flush(60) == 0

    def consumer(self, group="tests", isolation="read_committed"):
        settings = {"enable.partition.eof": True, "enable.auto.commit": False, "fetch.wait.max.ms": 10, "log_level": 0}
        return Consumer({"bootstrap.servers": self.servers, "group.id": group, "isolation.level": isolation} | settings)

    def read(self, topic, isolation="read_committed"):
        unfinished = set(self.admin.list_topics(timeout=10).topics[topic].partitions)
        messages = []
        with contextlib.closing(self.consumer(isolation=isolation)) as consumer:
            consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unfinished])
            while unfinished:
                message = consumer.poll(60)
                if message.error():
                    unfinished.discard(message.partition())
                else:
                    messages.append(message)
        return messages

    def delete(self, topic):
        self.admin.delete_topics([topic])[topic].result()
        eventually(lambda: topic not in self.admin.list_topics(timeout=10).topics)

    def grow(self, topic, partitions):
        self.admin.create_partitions([NewPartitions(topic, partitions)])[topic].result()
        eventually(lambda: len(self.admin.list_topics(timeout=10).topics[topic].partitions) == partitions)

    def limit(self, client, bytes_a_second):
        """Give a client id a quota for writing."""
        entity = "--entity-type", "clients", "--entity-name", client
        change = "--alter", "--add-config", f"producer_byte_rate={bytes_a_second}"
        command = [*self._java, "kafka.admin.ConfigCommand", "--bootstrap-server", self.servers, *entity, *change]
        subprocess.run(command, check=True, capture_output=True, cwd=self._folder)


def _pkcs8(pem):
    from cryptography.hazmat.primitives import serialization as form

    key = form.load_pem_private_key(pem, None)
    return key.private_bytes(form.Encoding.PEM, form.PrivateFormat.PKCS8, form.NoEncryption())


class Worker:
    def __init__(self, address, trigger, *options, env=None, prefix=()):
        command = [*prefix, COMMAND, "consume", trigger, "--kafka", address, *map(str, options)]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process, self.log = subprocess.Popen(command, text=True, env=os.environ | (env or {}), **output), []
        self._reader = threading.Thread(target=self.log.extend, args=[self.process.stdout])
        self._reader.start()

    def says(self, words):
        """Wait for a line with some words."""

        def line():
            alive, found = self._reader.is_alive(), next((line for line in self.log if words in line), None)
            assert found or alive, "".join(self.log)
            return found

        return eventually(line)

    def ready(self):
        self.says(" is ready")
        return self

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(90)
        self._reader.join()
        self.process.stdout.close()
        print(*self.log, sep="")
        assert "Traceback" not in "".join(self.log), "".join(self.log)
