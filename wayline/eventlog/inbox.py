"""Reads triggers from an inbox, under manual commits."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress

import msgspec
from confluent_kafka import Consumer, KafkaException, Message, TopicPartition

from wayline.core.claim import Trigger
from wayline.eventlog.cluster import Cluster

_log = logging.getLogger("wayline")
_MEMBER = {"session.timeout.ms": 6000, "heartbeat.interval.ms": 1000, "queued.max.messages.kbytes": 1024}
_COMMIT_SECONDS = 1.0

Delivery = tuple[Trigger | None, int, int]
"""A trigger, or None for a record that is not one, with its partition and offset."""


class _Body(msgspec.Struct, gc=False):
    step: int
    size: int = 0


_read_body = msgspec.json.Decoder(_Body).decode


class Inbox:
    """Reads one agent's triggers into `waiting` on a thread of its own, as calls on a consumer are serialised."""

    def __init__(self, cluster: Cluster, agent: str, room: int, arrived: Callable[[], object]) -> None:
        self.waiting: deque[Delivery] = deque()
        self.joined = threading.Event()
        self._cluster = cluster
        self._agent = agent
        self._topic = cluster.inbox(agent)
        self._room = room
        self._arrived = arrived
        self._answered: dict[int, int] = {}
        self._has_room = threading.Event()
        self._closing = False
        self._thread = threading.Thread(target=self._read, name=f"inbox-{agent}", daemon=True)
        self._thread.start()

    def answered(self, deliveries: Iterable[Delivery]) -> None:
        """Postgres has durably answered for these records, so their offsets may be committed."""
        for _, partition, offset in deliveries:
            self._answered[partition] = offset + 1
        self._has_room.set()

    def stop(self) -> None:
        self._closing = True
        self._has_room.set()

    def join(self, timeout: float) -> None:
        self._thread.join(timeout)

    def _read(self) -> None:
        while not self._closing:
            consumer = self._cluster.consumer(self._topic, _MEMBER)
            try:
                consumer.subscribe([self._topic], on_assign=lambda *_: self.joined.set())
                self._serve(consumer)
            except (KafkaException, SystemError) as error:
                _log.warning("The inbox of %s is being opened anew: %s", self._agent, error)
                time.sleep(1)
            finally:
                consumer.close()

    def _serve(self, consumer: Consumer) -> None:
        commit_at, renewals = 0.0, self._cluster.renewals
        while not self._closing:
            if renewals != self._cluster.renewals:
                self._answered.clear()
                return
            self._has_room.clear()
            if len(self.waiting) >= self._room:
                # Even with no room it polls twice a second, so that it never holds up a rebalance.
                self._has_room.wait(0.5)
            if (first := consumer.poll(0.25)) is not None:
                room = self._room - len(self.waiting) - 1
                messages = [first, *consumer.consume(room, 0)] if room > 0 else [first]
                self.waiting.extend([self._delivery(message) for message in messages if not _is_error(message)])
                self._arrived()
            if self._answered and time.monotonic() > commit_at:
                self._commit(consumer)
                commit_at = time.monotonic() + _COMMIT_SECONDS
        self._commit(consumer)

    def _commit(self, consumer: Consumer) -> None:
        """A commit that fails costs nothing but repeated triggers, which claim nothing."""
        offsets = [TopicPartition(self._topic, part, self._answered.pop(part)) for part in list(self._answered)]
        if offsets:
            with suppress(KafkaException):
                consumer.commit(offsets=offsets, asynchronous=True)

    def _delivery(self, message: Message) -> Delivery:
        trigger = None
        try:
            body, task = _read_body(message.value() or b""), (message.key() or b"").decode()
            if "\0" not in task:
                trigger = Trigger(task, body.step, self._agent, max(body.size, 0))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            _log.warning("Skipped a record of %s that is not a trigger, at offset %s", self._topic, message.offset())
        return trigger, message.partition() or 0, message.offset() or 0


def _is_error(message: Message) -> bool:
    error = message.error()
    if error and error.fatal():
        raise KafkaException(error)
    return error is not None
