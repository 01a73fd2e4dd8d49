"""The brokers and a namespace's topics as they are. It blocks."""

from typing import NamedTuple

from confluent_kafka import KafkaException
from confluent_kafka.admin import ConfigResource, ResourceType  # type: ignore[attr-defined]

from wayline.eventlog.cluster import Cluster
from wayline.eventlog.topics import TIMEOUT


class TopicFacts(NamedTuple):
    copies: int
    in_sync: int
    """Both are of the partition that has fewest. One with no leader has none in sync."""


class Survey(NamedTuple):
    brokers: int
    topics: dict[str, TopicFacts]
    log_config: dict[str, str]
    """Empty if the log is missing, or may not be described."""


def survey(cluster: Cluster) -> Survey:
    with cluster.admin() as admin:
        try:
            known = admin.list_topics(timeout=TIMEOUT)
        except KafkaException as error:
            admin.poll(0)
            raise cluster.unreachable(error) from None
        topics = {
            name: TopicFacts(
                min(len(part.replicas) for part in topic.partitions.values()),
                min(len(part.isrs) if part.leader >= 0 else 0 for part in topic.partitions.values()),
            )
            for name, topic in known.topics.items()
            if name.startswith(f"{cluster.settings.namespace}.") and topic.partitions
        }
        [asked] = admin.describe_configs(
            [ConfigResource(ResourceType.TOPIC, cluster.log)], request_timeout=TIMEOUT
        ).values()
        config = {} if asked.exception() else {name: entry.value for name, entry in asked.result().items()}
        return Survey(len(known.brokers), topics, config)
