"""Follows the end of a topic, in no consumer group, for those who want to know at once what happens."""

import logging
import threading
from collections.abc import Callable

from confluent_kafka import Consumer, KafkaException, Message, TopicPartition

from wayline.eventlog.cluster import Cluster
from wayline.eventlog.topics import TIMEOUT

_log = logging.getLogger("wayline")


class Tail:
    """Calls `arrived` on its own thread. It may miss records around an outage, so it is never the only way to know."""

    def __init__(self, cluster: Cluster, topic: str, arrived: Callable[[list[Message]], None]) -> None:
        self.ready = threading.Event()
        self._cluster = cluster
        self._topic = topic
        self._arrived = arrived
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._read, name=f"tail-{topic}", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Blocks."""
        self._closing.set()
        self._thread.join(TIMEOUT)

    def _read(self) -> None:
        while not self._closing.is_set():
            consumer = self._cluster.consumer(
                f"{self._cluster.settings.namespace}.tail", {"auto.offset.reset": "error"}
            )
            try:
                self._follow(consumer)
            except KafkaException as error:
                _log.debug("Following %s anew: %s", self._topic, error)
                self._closing.wait(0.5)
            finally:
                consumer.close()

    def _follow(self, consumer: Consumer) -> None:
        renewals = self._cluster.renewals
        found = consumer.list_topics(self._topic, TIMEOUT).topics[self._topic]
        if found.error:
            raise KafkaException(found.error)
        ends = [consumer.get_watermark_offsets(TopicPartition(self._topic, p), TIMEOUT)[1] for p in found.partitions]
        consumer.assign([TopicPartition(self._topic, p, end) for p, end in zip(found.partitions, ends, strict=True)])
        self.ready.set()
        while not self._closing.is_set() and renewals == self._cluster.renewals:
            if (first := consumer.poll(0.25)) is not None:
                messages = [first, *consumer.consume(2000, 0)]
                if error := next(filter(None, map(Message.error, messages)), None):
                    raise KafkaException(error)
                self._arrived(messages)
