"""How many triggers of an inbox its workers have not yet answered for."""

from confluent_kafka import KafkaException, TopicPartition

from wayline.eventlog.cluster import Cluster

_TIMEOUT = 2.0


def inbox_lag(cluster: Cluster, agent: str) -> dict[int, int] | None:
    """The lag of each partition, or None if Kafka does not say. Blocks."""
    topic = cluster.inbox(agent)
    # It never subscribes, so the group is not disturbed. The admin client's call for offsets can abort the process.
    consumer = cluster.consumer(topic, {})
    try:
        parts = [TopicPartition(topic, part) for part in consumer.list_topics(topic, _TIMEOUT).topics[topic].partitions]
        lag = {}
        for part in consumer.committed(parts, _TIMEOUT) if parts else ():
            marks = consumer.get_watermark_offsets(TopicPartition(topic, part.partition), _TIMEOUT)
            if part.error or marks is None:
                return None
            lag[part.partition] = max(marks[1] - max(part.offset, marks[0]), 0)
        return lag or None
    except KafkaException:
        return None
    finally:
        consumer.close()
