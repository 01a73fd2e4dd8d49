"""The topics that a namespace needs. These calls block."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from wayline.core.errors import WaylineError
from wayline.eventlog.cluster import Cluster

_DAY_MS = 86_400_000
TIMEOUT = 5.0
COPIES = 3


class Topic(NamedTuple):
    name: str
    config: dict[str, str]


def needed(cluster: Cluster, agents: Iterable[str] = ()) -> list[Topic]:
    """The namespace's own topics, and the inboxes of `agents`. An expired trigger loses nothing."""
    return [
        Topic(cluster.log, {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}),
        Topic(cluster.dead_letters, {"retention.ms": str(30 * _DAY_MS)}),
        # Kafka expires only whole segments, so short ones are part of a short retention.
        *(
            Topic(name, {"retention.ms": "600000", "segment.ms": "600000"})
            for name in (cluster.chunks, cluster.notices)
        ),
        *(Topic(cluster.inbox(agent), {"retention.ms": str(7 * _DAY_MS)}) for agent in agents),
    ]


def safety(copies: int) -> dict[str, str]:
    # With the writer's own time on each record, Kafka would refuse those of a process whose clock is an hour ahead.
    return {"min.insync.replicas": "2" if copies > 2 else "1", "message.timestamp.type": "LogAppendTime"}


def ensure(cluster: Cluster, topics: Iterable[Topic]) -> None:
    """Create the topics that do not exist, and wait until they can be used. Existing ones need no right to create."""
    with cluster.admin() as admin:
        try:
            known = admin.list_topics(timeout=TIMEOUT)
            copies = cluster.settings.replication_factor or min(COPIES, len(known.brokers))
            missing = [
                NewTopic(name, cluster.settings.partitions, copies, config={**config, **safety(copies)})
                for name, config in topics
                if name not in known.topics
            ]
            if missing:
                _create(admin, missing)
        except KafkaException as error:
            admin.poll(0)
            raise cluster.unreachable(error) from None


def _create(admin: AdminClient, topics: list[NewTopic]) -> None:
    for name, created in admin.create_topics(topics, request_timeout=30).items():
        try:
            created.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise WaylineError(
                    f"Kafka would not create topic {name}: {error.args[0].str().rstrip('.')}. "
                    "`wayline migrate --print` shows the topics and ACLs to ask its operator for."
                ) from None
    deadline = time.monotonic() + 30
    for topic in topics:
        while time.monotonic() < deadline:
            found = admin.list_topics(topic.topic, timeout=TIMEOUT).topics[topic.topic]
            if found.partitions and all(part.leader >= 0 for part in found.partitions.values()):
                break
            time.sleep(0.02)
