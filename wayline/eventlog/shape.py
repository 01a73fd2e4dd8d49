"""What kind of topic the log is, and whether it can keep every event for ever. These calls block."""

from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import ConfigResource, ResourceType  # type: ignore[attr-defined]

from wayline.core.errors import WaylineError
from wayline.eventlog.cluster import Cluster
from wayline.eventlog.topics import TIMEOUT, needed


class Shape(NamedTuple):
    id: str
    """Another one after the topic has been deleted and created again."""
    partitions: int


def describe(cluster: Cluster) -> Shape | None:
    """None if there is no such topic. Raises if its settings would lose events."""
    with cluster.admin() as admin:
        try:
            [described] = admin.describe_topics(TopicCollection([cluster.log]), request_timeout=TIMEOUT).values()
            resource = ConfigResource(ResourceType.TOPIC, cluster.log)
            [configured] = admin.describe_configs([resource], request_timeout=TIMEOUT).values()
            topic, config = described.result(), configured.result()
        except KafkaException as error:
            if error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                return None
            if error.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                raise WaylineError(
                    f"Kafka would not show the settings of topic {cluster.log}. "
                    "Grant Describe and DescribeConfigs on it."
                ) from None
            admin.poll(0)
            raise cluster.unreachable(error) from None
    wanted = next(topic.config for topic in needed(cluster) if topic.name == cluster.log)
    if wrong := [name for name, value in wanted.items() if name in config and config[name].value != value]:
        raise WaylineError(
            f"Topic {cluster.log} has {', '.join(f'{name}={config[name].value}' for name in wrong)}, so Kafka would "
            f"drop events. Run `kafka-configs.sh --bootstrap-server {cluster.settings.kafka_bootstrap_servers} --alter "
            f"--topic {cluster.log} --add-config {','.join(f'{name}={wanted[name]}' for name in wrong)}`."
        )
    return Shape(str(topic.topic_id), len(topic.partitions))
