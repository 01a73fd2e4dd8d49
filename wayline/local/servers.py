"""Starts and stops one Postgres and one Kafka cluster that keep their data in one folder."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from wayline.local import conda
from wayline.local.cache import Report
from wayline.local.errors import LocalError
from wayline.local.jars import kafka_jars
from wayline.local.java import find_java
from wayline.local.kafka import Broker, Cluster, await_coordinator, cluster_id
from wayline.local.ports import HOST, free_ports
from wayline.local.postgres import Postgres
from wayline.local.server import Server


class Servers:
    """Real servers on free loopback ports. Their data survives restarts; `report` is told about slow steps.

    `broker_properties` and `postgres_settings` are laid over the defaults. A `listeners` property must keep
    `PLAINTEXT://127.0.0.1:{port}` and `CONTROLLER://127.0.0.1:{controller_port}`, and may add others.
    """

    def __init__(
        self,
        data_dir: Path,
        *,
        brokers: int = 1,
        report: Report = lambda message: None,
        broker_properties: Mapping[str, object] | None = None,
        postgres_settings: Mapping[str, object] | None = None,
    ) -> None:
        if brokers < 1:
            raise LocalError(f"Kafka cannot run with {brokers} brokers. Ask for 1 or more.")
        self.data_dir = data_dir.resolve()
        self.postgres = Postgres(self.data_dir / "postgres", postgres_settings or {})
        self.brokers = [
            Broker(self.data_dir / f"kafka-{node}", node, broker_properties or {}) for node in range(1, brokers + 1)
        ]
        self._all: list[Server] = [*self.brokers, self.postgres]
        self._report = report
        # The system frees this lock when its holder dies, so whoever gets it knows that running servers are orphans.
        self._lock = FileLock(self.data_dir / "lock", blocking=False, thread_local=False, mode=0o600)

    @property
    def database_url(self) -> str:
        return self.postgres.url

    @property
    def bootstrap_servers(self) -> str:
        return ",".join(f"{HOST}:{broker.port}" for broker in self.brokers)

    def start(self) -> None:
        """Return once both take clients. If either cannot start, neither is left running."""
        try:
            self._take_folder()
            try:
                self._start()
            except BaseException:
                self.stop()
                raise
        except OSError as error:
            raise LocalError(
                f"Cannot run servers in {self.data_dir}: {error}. Choose a data folder that you can write to."
            ) from error

    def stop(self) -> None:
        if self._lock.is_locked:
            try:
                self._stop_all()
            finally:
                self._lock.release()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _take_folder(self) -> None:
        in_use = LocalError(
            f"Wayline is already running on the data in {self.data_dir}. Stop it, or use another data folder."
        )
        if self._lock.is_locked:
            raise in_use
        self.data_dir.mkdir(mode=0o711, parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            raise in_use from None

    def _start(self) -> None:
        identity = cluster_id(self.data_dir / "kafka.json", len(self.brokers))
        self.postgres.bin_dir = conda.installed("Postgres", self._report) / "bin"
        java, jars = find_java(self._report), kafka_jars(self._report)
        self._report("Starting Kafka and Postgres")
        self._stop_all()
        if not self.postgres.port:
            ports = free_ports(seed=os.fspath(self.data_dir))
            for server in self._all:
                server.port = next(ports)
            cluster = Cluster(identity, {broker.node_id: next(ports) for broker in self.brokers}, java, jars)
            for broker in self.brokers:
                broker.cluster = cluster
        with ThreadPoolExecutor(len(self._all)) as pool:
            list(pool.map(lambda server: server.start(wait=False), self._all))
        for server in reversed(self._all):
            server.wait_ready()
        await_coordinator(self.bootstrap_servers)

    def _stop_all(self) -> None:
        # A broker that is shutting down needs most of the controllers, so a cluster cannot all leave politely.
        ends = [broker.stop if len(self.brokers) == 1 else broker.kill for broker in self.brokers]
        with ThreadPoolExecutor(len(self._all)) as pool:
            list(pool.map(lambda end: end(), [*ends, self.postgres.stop]))
