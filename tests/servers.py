"""Where the integration tests get their real Kafka and Postgres."""

import os
import tempfile
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import docker
from testcontainers.core.docker_client import get_docker_host

from wayline.local import Servers
from wayline.local.kafka import await_coordinator
from wayline.local.ports import HOST, PORTS, free_ports
from wayline.local.postgres import SETTINGS

KAFKA_IMAGE = "apache/kafka:4.4.0"
POSTGRES_IMAGE = "postgres:18"


@dataclass(frozen=True)
class Addresses:
    database_url: str
    bootstrap_servers: str


@contextmanager
def real_servers():
    """Yield the servers that the environment names; failing that, containers; failing that, local processes."""
    given = [os.environ.get(f"WAYLINE_TEST_{name}") for name in ("DATABASE_URL", "KAFKA_BOOTSTRAP_SERVERS")]
    if all(given):
        yield Addresses(*given)
    elif docker_answers():
        with containers() as addresses:
            yield addresses
    else:
        with local_servers() as servers:
            yield Addresses(servers.database_url, servers.bootstrap_servers)


@contextmanager
def data_folder():
    with tempfile.TemporaryDirectory(prefix="wayline test ") as folder:
        # Under root, Postgres may run as another user, who must be able to pass through.
        os.chmod(folder, 0o711)
        yield Path(folder)


@contextmanager
def local_servers(**options):
    """Yield `Servers` of the caller's own, which it may stop, kill and wipe."""
    with data_folder() as folder, Servers(folder, report=print, **options) as servers:
        yield servers


def spare_ports(seed):
    """Ports that no `Servers` will choose between now and the time that they are bound."""
    return free_ports(seed, among=range(10_000, PORTS.start))


def docker_answers():
    host = get_docker_host()
    try:
        with closing(docker.DockerClient(host, timeout=5) if host else docker.from_env(timeout=5)) as client:
            return client.ping()
    except (docker.errors.DockerException, OSError):
        return False


@contextmanager
def containers():
    from testcontainers.community.postgres import PostgresContainer
    from testcontainers.core.container import DockerContainer
    from testcontainers.core.wait_strategies import LogMessageWaitStrategy

    password = os.urandom(16).hex()
    postgres = PostgresContainer(POSTGRES_IMAGE, password=password, driver="psycopg")
    postgres.with_command(f"postgres -c max_connections={SETTINGS['max_connections']}")
    # A broker must know the address that it advertises before it starts, so the port is chosen here.
    port = next(spare_ports(str(os.getpid())))
    kafka = DockerContainer(KAFKA_IMAGE).with_bind_ports(9092, (HOST, port))
    kafka.with_envs(
        KAFKA_NODE_ID="1",
        KAFKA_PROCESS_ROLES="broker,controller",
        KAFKA_CONTROLLER_QUORUM_VOTERS="1@localhost:9093",
        KAFKA_CONTROLLER_LISTENER_NAMES="CONTROLLER",
        KAFKA_INTER_BROKER_LISTENER_NAME="INTERNAL",
        KAFKA_LISTENERS="HOST://:9092,CONTROLLER://:9093,INTERNAL://:9094",
        KAFKA_ADVERTISED_LISTENERS=f"HOST://{HOST}:{port},INTERNAL://localhost:9094",
        KAFKA_LISTENER_SECURITY_PROTOCOL_MAP="HOST:PLAINTEXT,CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT",
        KAFKA_AUTO_CREATE_TOPICS_ENABLE="false",
        KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR="1",
        KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS="1",
        KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS="0",
    )
    kafka.waiting_for(LogMessageWaitStrategy("Kafka Server started"))
    with postgres, kafka:
        await_coordinator(f"{HOST}:{port}")
        yield Addresses(postgres.get_connection_url(driver=None), f"{HOST}:{port}")
