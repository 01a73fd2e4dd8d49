"""A local Apache Kafka cluster in KRaft mode, in which every node is both broker and controller."""

import json
import os
import secrets
import signal
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from wayline.local import processes
from wayline.local.errors import LocalError
from wayline.local.ports import HOST
from wayline.local.server import START_SECONDS, Server, write_private

# The quick compiler alone starts sooner, and leaves a small machine's cores to the workers while the broker warms up.
JVM_FLAGS = ["-Xms256m", "-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]

LOGGING = {
    "appender.out.type": "Console",
    "appender.out.name": "out",
    "appender.out.layout.type": "PatternLayout",
    "appender.out.layout.pattern": "%d %p %m (%c)%n",
    "rootLogger.level": "WARN",
    "rootLogger.appenderRef.out.ref": "out",
    # This logger says when the broker is ready.
    "logger.server.name": "kafka.server.KafkaRaftServer",
    "logger.server.level": "INFO",
}


@dataclass(frozen=True)
class Cluster:
    id: str
    controller_ports: dict[int, int]  # By node id.
    java: Path
    jars: Path


def cluster_id(file: Path, size: int) -> str:
    """Return the id that `file` records, making one if it is new. The controllers' quorum cannot change in size."""
    if not file.exists():
        # An id is 16 bytes in base64, and a leading dash would be read as an option.
        write_private(file, json.dumps({"id": f"W{secrets.token_urlsafe(15)}A", "brokers": size}))
    recorded = json.loads(file.read_text())
    if recorded["brokers"] != size:
        raise LocalError(
            f"The data in {file.parent} is for {recorded['brokers']} broker(s), not {size}. Use another data folder."
        )
    return str(recorded["id"])


class Broker(Server):
    """`properties` may change between starts. In a value, `{port}` and `{controller_port}` stand for this node's."""

    stop_signal = signal.SIGTERM
    cluster: Cluster

    def __init__(self, folder: Path, node_id: int, properties: Mapping[str, object]) -> None:
        super().__init__(f"Kafka broker {node_id}", folder)
        self.node_id = node_id
        self.properties = dict(properties)
        self._config = folder / "server.properties"

    def _signature(self) -> list[str]:
        return ["kafka.Kafka", str(self._config)]

    def _launch(self) -> None:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        self._write(self._config, self._defaults() | self.properties)
        self._write(self.folder / "log4j2.properties", LOGGING)
        java = [str(self.cluster.java), *JVM_FLAGS, "-Dlog4j2.configurationFile=log4j2.properties"]
        java += ["-cp", str(self.cluster.jars / "*")]
        # Java reads file names in the locale's encoding.
        options = {"cwd": self.folder, "env": os.environ | {"LC_ALL": "C.UTF-8"}}
        if not (self.data / "meta.properties").exists():
            tool = ["kafka.tools.StorageTool", "format", "-t", self.cluster.id, "-c", self._config.name]
            self._set_up([*java, *tool], **options)
        self._spawn([*java, *self._signature()], **options)

    def _defaults(self) -> dict[str, object]:
        voters = self.cluster.controller_ports
        copies = min(len(voters), 3)
        return {
            "process.roles": "broker,controller",
            "node.id": self.node_id,
            "controller.quorum.voters": ",".join(f"{node}@{HOST}:{port}" for node, port in voters.items()),
            "listeners": f"PLAINTEXT://{HOST}:{{port}},CONTROLLER://{HOST}:{{controller_port}}",
            "controller.listener.names": "CONTROLLER",
            "log.dirs": self.data.name,
            "auto.create.topics.enable": False,
            # On a shared machine, more threads only take turns and arrive with cold caches.
            "num.network.threads": 1,
            "num.io.threads": 2,
            "default.replication.factor": copies,
            "min.insync.replicas": copies // 2 + 1,
            "offsets.topic.replication.factor": copies,
            "offsets.topic.num.partitions": 1,
            # For users' own producers, which may write to a source in transactions.
            "transaction.state.log.replication.factor": copies,
            "transaction.state.log.min.isr": copies // 2 + 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            # A killed broker cannot register again until its old session has run out.
            "broker.session.timeout.ms": 2000,
            "broker.heartbeat.interval.ms": 500,
        }

    def _write(self, file: Path, properties: Mapping[str, object]) -> None:
        # A properties file has JSON's escapes.
        text = "".join(f"{name}={json.dumps(str(value))[1:-1]}\n" for name, value in properties.items())
        text = text.replace("{controller_port}", str(self.cluster.controller_ports[self.node_id]))
        write_private(file, text.replace("{port}", str(self.port)))

    def _is_ready(self) -> bool:
        return "Kafka Server started" in self._output()


def await_coordinator(bootstrap_servers: str) -> None:
    """Ask for a group's offsets, which makes Kafka create and load `__consumer_offsets` before any consumer waits."""
    from confluent_kafka import Consumer, KafkaException, TopicPartition

    # Not the admin client: librdkafka can abort the process when an admin request times out awaiting a coordinator.
    consumer = Consumer({"bootstrap.servers": bootstrap_servers, "group.id": "wayline-local", "log_level": 0})

    def answers() -> bool:
        try:
            consumer.committed([TopicPartition("__consumer_offsets", 0)], timeout=5)
        except KafkaException:
            return False
        return True

    with closing(consumer):
        if not processes.wait_until(answers, START_SECONDS):
            raise LocalError(f"Kafka at {bootstrap_servers} started but serves no consumer groups. See its server.log.")
