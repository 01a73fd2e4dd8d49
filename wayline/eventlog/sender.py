"""Sends the hints that follow a commit: triggers to workers, and notices to APIs."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress

from confluent_kafka import KafkaException

from wayline.core.claim import Trigger
from wayline.eventlog import notices
from wayline.eventlog.cluster import Cluster
from wayline.eventlog.topics import TIMEOUT
from wayline.eventlog.writer import discard, send_now

_log = logging.getLogger("wayline")
_SENDER = {"message.timeout.ms": 30_000, "request.timeout.ms": 5000}


class Sender:
    """It waits for nothing: when a hint is lost, a slow poll finds the same in Postgres."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._producer = cluster.producer(_SENDER)
        self._renewals = cluster.renewals

    def connect(self) -> None:
        """Blocks. A producer that has fetched metadata sends its first record at once."""
        with suppress(KafkaException):
            self._producer.list_topics(self._cluster.notices, TIMEOUT)

    def send(self, triggers: Iterable[Trigger], stopped: Sequence[str]) -> None:
        for trigger in triggers:
            body = b'{"step":%d,"size":%d}' % (trigger.step, trigger.size)
            self._produce(self._cluster.inbox(trigger.agent), body, trigger.task)
        self.notify(stopped, stopped=True)
        # `serve` deals with a producer that has failed.
        with suppress(KafkaException, SystemError):
            send_now(self._producer)

    def notify(self, tasks: Sequence[str], stopped: bool) -> None:
        for notice in notices.write(tasks, stopped):
            self._produce(self._cluster.notices, notice, "")

    def serve(self) -> None:
        """Read delivery reports, which frees their memory, and replace the producer when it is of no more use."""
        with suppress(KafkaException, SystemError):
            self._producer.poll(0)
            if self._renewals == self._cluster.renewals:
                return
        discard(self._producer)
        self._producer, self._renewals = self._cluster.producer(_SENDER), self._cluster.renewals

    def close(self) -> None:
        """Blocks."""
        with suppress(KafkaException):
            self._producer.flush(1)
        discard(self._producer)

    def _produce(self, topic: str, value: bytes, key: str) -> None:
        try:
            self._producer.produce(topic, value, key)
        except (KafkaException, BufferError) as error:
            _log.debug("A record for %s was not sent: %s", topic, error)
