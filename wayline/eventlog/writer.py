"""Writes events to the log, in order and with no gaps."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from wayline.core.events import Label
from wayline.eventlog.cluster import Cluster
from wayline.eventlog.records import Marks, mark_of, split
from wayline.eventlog.topics import TIMEOUT

# The gapless guarantee does not cover records that time out, so none does: the whole producer is given up instead.
_GAPLESS = {
    "enable.gapless.guarantee": True,
    "message.timeout.ms": 0,
    "request.timeout.ms": 5000,
    # By default a deleted log would be waited for, with the drain's lock held, for 30 s.
    "topic.metadata.propagation.max.ms": 2000,
}
_PATIENCE = 15.0


class Written(NamedTuple):
    starts: dict[int, int]
    """The offset of the first record written to each partition."""
    marks: Marks
    """The last."""


class LogWriter:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._producer: Producer | None = None
        self._renewals = cluster.renewals

    async def connect(self) -> None:
        """Raises `Unavailable`. A producer that has fetched its topic's metadata sends its first record at once."""
        if self._renewals != self._cluster.renewals:
            self._renewals = self._cluster.renewals
            await self.close()
        if self._producer is None:
            producer = self._cluster.producer(_GAPLESS)
            try:
                found = await asyncio.to_thread(producer.list_topics, self._cluster.log, TIMEOUT)
            except KafkaException as error:
                producer.poll(0)
                raise self._cluster.unreachable(error) from None
            if problem := found.topics[self._cluster.log].error:
                raise self._cluster.unreachable(f"{self._cluster.log}: {problem.str()}; run `wayline migrate`")
            self._producer = producer

    async def write(self, events: Iterable[tuple[Label, bytes]], waiting: Callable[[], Awaitable[None]]) -> Written:
        """Return once Kafka has confirmed every event, calling `waiting` each second until then.

        If it raises, each partition has got some first part of its events, so writing them all again keeps the order.
        """
        await self.connect()
        assert self._producer is not None
        try:
            return await self._write(self._producer, events, waiting)
        except BaseException as error:
            self._cluster.troubles += 1
            await self.close()
            if isinstance(error, KafkaException):
                raise self._cluster.unreachable(error) from None
            raise

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            await asyncio.to_thread(discard, producer)

    async def _write(
        self, producer: Producer, events: Iterable[tuple[Label, bytes]], waiting: Callable[[], Awaitable[None]]
    ) -> Written:
        first: dict[int | None, Message] = {}
        last: dict[int | None, Message] = {}
        failures: list[KafkaError] = []
        pending = 0

        def copied(error: KafkaError | None, _: Message) -> None:
            nonlocal pending
            pending -= 1
            if error:
                failures.append(error)

        def logged(error: KafkaError | None, message: Message) -> None:
            copied(error, message)
            last[partition := message.partition()] = message
            if partition not in first:
                first[partition] = message

        for label, stored in events:
            for value, headers in split(label, stored):
                producer.produce(self._cluster.log, value, label.task, headers=headers, on_delivery=logged)
                pending += 1
                if label.status == "failed":
                    producer.produce(self._cluster.dead_letters, value, label.task, headers=headers, on_delivery=copied)
                    pending += 1
        # Reports are read on this thread: on another, each would have to win the interpreter's lock by itself.
        started = called = time.monotonic()
        send_now(producer)
        while pending and not failures:
            await asyncio.sleep(0.001 if time.monotonic() - started < 0.1 else 0.02)
            producer.poll(0)
            if time.monotonic() - started > _PATIENCE:
                raise self._cluster.unreachable(f"it confirmed no write within {_PATIENCE:.0f} s")
            if time.monotonic() - called > 1:
                await waiting()
                called = time.monotonic()
        if failures:
            raise KafkaException(failures[0])
        if any(message.offset() is None for message in last.values()):
            raise self._cluster.unreachable("it confirmed a write without saying where it went")
        return Written(
            {part or 0: message.offset() or 0 for part, message in first.items()},
            {part or 0: mark_of(message) for part, message in last.items()},
        )


def send_now(producer: Producer) -> None:
    """End the producer's lingering, which is there so that a round goes out as one request for each partition.

    Only a flush does that, and only while it lasts. This one holds up its thread for a millisecond at most.
    """
    producer.flush(0.001)


def discard(producer: Producer) -> None:
    """Drop what a producer has not sent, and end it."""
    try:
        producer.purge()
        producer.flush(0)
    except KafkaException:
        # A producer with a fatal error raises it from every call, and has dropped its records already.
        pass
