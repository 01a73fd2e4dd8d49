"""Sends chunks to their topic."""

from contextlib import suppress

from confluent_kafka import KafkaException

from wayline.eventlog.cluster import Cluster
from wayline.eventlog.topics import TIMEOUT
from wayline.eventlog.writer import discard

_TUNING = {
    "linger.ms": 2,
    "message.timeout.ms": 10_000,
    "request.timeout.ms": 5000,
    "queue.buffering.max.messages": 200_000,
    "queue.buffering.max.kbytes": 65_536,
    "delivery.report.only.error": True,
}


class ChunkSender:
    """A producer of its own, so that no flood of chunks holds up a trigger or an event."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._producer = cluster.producer(_TUNING)

    def connect(self) -> None:
        """Blocks. A producer that has fetched metadata sends its first record at once."""
        with suppress(KafkaException):
            self._producer.list_topics(self._cluster.chunks, TIMEOUT)

    def send(self, task: str, data: bytes) -> None:
        """Never waits. What Kafka cannot take is dropped, since no step may fail or stall for its audience."""
        try:
            self._producer.poll(0)
            self._producer.produce(self._cluster.chunks, data, task)
        except BufferError:
            pass
        except KafkaException as error:
            if error.args[0].fatal():
                self._producer = self._cluster.producer(_TUNING)

    def close(self) -> None:
        """Blocks."""
        with suppress(KafkaException):
            self._producer.flush(1)
        discard(self._producer)
