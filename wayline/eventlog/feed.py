"""Reads a topic in a consumer group, and commits a batch's offsets only once the batch has been accepted.

An offset alone is no position: topics are made anew, and a broker that lost data uses offsets again. So each commit
also names the topic's id and the record before it. If either has changed, the partition is read from its start, and
whoever accepts the records must drop those that it has had.
"""

import logging
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

import msgspec
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Message, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient

from wayline.core.limits import MIB
from wayline.core.values import digest, encode
from wayline.eventlog.cluster import Cluster
from wayline.eventlog.topics import TIMEOUT

_log = logging.getLogger("wayline")
_MEMBER = {
    "session.timeout.ms": 6000,
    "heartbeat.interval.ms": 1000,
    "isolation.level": "read_committed",
    "queued.max.messages.kbytes": 4096,
    "fetch.max.bytes": 4 * MIB,
}
_BATCH = 500
_BATCH_BYTES = 4 * MIB
_LOOK_SECONDS = 1.0
_CLOCK_SKEW = 2 * 3600
"""A record's timestamp is from the clock of a broker or of its writer, and not from Postgres's."""


class Record(NamedTuple):
    partition: int
    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: dict[str, bytes]

    def identity(self) -> str:
        place = b"%d %d %d %d " % (self.partition, self.offset, self.timestamp, len(self.key or b""))
        return digest(b"".join([place, self.key or b"", self.value or b""]))


class _Mark(msgspec.Struct):
    """The metadata of a committed offset."""

    topic: str
    record: str
    since: float


class Feed:
    """Calls `accept` on its own thread, with one batch at a time. If that returns False, the feed is being closed."""

    def __init__(
        self, cluster: Cluster, topic: str, group: str, accept: Callable[[list[Record]], bool], since: float = 0.0
    ) -> None:
        self.since = since
        """Records from well before this time need not be read. A group that remembers an earlier one lowers it."""
        self._cluster = cluster
        self._topic = topic
        self._group = group
        self._accept = accept
        self._topic_id = ""
        self._expected: dict[int, tuple[int, str]] = {}
        self._trouble = ""
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._read, name=f"feed-{group}", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._closing.set()

    def join(self, timeout: float) -> None:
        self._thread.join(timeout)

    def _read(self) -> None:
        with self._cluster.admin() as admin:
            while not self._closing.is_set():
                try:
                    self._topic_id, partitions = self._describe(admin)
                    consumer = self._cluster.consumer(self._group, _MEMBER)
                    try:
                        self._serve(consumer, admin, partitions)
                    finally:
                        consumer.close()
                except (KafkaException, SystemError) as error:
                    cause = error.args[0].str() if isinstance(error, KafkaException) else str(error)
                    if cause != self._trouble:
                        _log.warning("Topic %s cannot be read yet, and is tried each second: %s", self._topic, cause)
                    self._trouble = cause
                    self._closing.wait(_LOOK_SECONDS)

    def _describe(self, admin: AdminClient) -> tuple[str, int]:
        admin.poll(0)
        found = admin.describe_topics(TopicCollection([self._topic]), request_timeout=TIMEOUT)[self._topic].result()
        return str(found.topic_id), len(found.partitions)

    def _serve(self, consumer: Consumer, admin: AdminClient, partitions: int) -> None:
        """Returns when the position is in doubt, so that it is checked as the group is joined again."""
        troubles, look_at = self._cluster.troubles, 0.0
        everywhere = [TopicPartition(self._topic, partition) for partition in range(partitions)]
        marks = filter(None, map(_mark, consumer.committed(everywhere, TIMEOUT)))
        self.since = min([self.since, *(mark.since for mark in marks)])
        consumer.subscribe([self._topic], on_assign=self._assigned)
        while not self._closing.is_set() and troubles == self._cluster.troubles:
            if records := self._poll(consumer):
                if not self._accept(records):
                    return
                self._commit(consumer, records)
            if time.monotonic() > look_at:
                if self._describe(admin) != (self._topic_id, partitions):
                    return
                look_at, self._trouble = time.monotonic() + _LOOK_SECONDS, ""

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        starts, self._expected = [], {}
        for stored in consumer.committed(partitions, TIMEOUT) if partitions else ():
            mark = _mark(stored)
            if mark and mark.topic == self._topic_id:
                self._expected[stored.partition] = stored.offset - 1, mark.record
                offset = stored.offset - 1
            elif stored.offset >= 0 and not mark:
                # An operator has set the group's offsets.
                offset = stored.offset
            else:
                offset = self._first(consumer, stored.partition)
            starts.append(TopicPartition(self._topic, stored.partition, offset))
        consumer.assign(starts)

    def _first(self, consumer: Consumer, partition: int) -> int:
        if not self.since:
            return OFFSET_BEGINNING
        # The end is read first, so that a record which arrives between the two questions is not passed over.
        _, end = consumer.get_watermark_offsets(TopicPartition(self._topic, partition), TIMEOUT)
        moment = int((self.since - _CLOCK_SKEW) * 1000)
        [found] = consumer.offsets_for_times([TopicPartition(self._topic, partition, moment)], TIMEOUT)
        return found.offset if found.offset >= 0 else end

    def _poll(self, consumer: Consumer) -> list[Record]:
        records: list[Record] = []
        size, wait = 0, 0.25
        while len(records) < _BATCH and size < _BATCH_BYTES and (message := consumer.poll(wait)) is not None:
            if error := message.error():
                raise KafkaException(error)
            record, wait = _record(message), 0
            expected = self._expected.pop(record.partition, None)
            if expected and record.offset == expected[0] and record.identity() != expected[1]:
                consumer.seek(TopicPartition(self._topic, record.partition, OFFSET_BEGINNING))
            elif not expected or record.offset != expected[0]:
                records.append(record)
                size += len(message) + len(record.key or b"")
        return records

    def _commit(self, consumer: Consumer, records: list[Record]) -> None:
        offsets = []
        for last in {record.partition: record for record in records}.values():
            mark = encode(_Mark(self._topic_id, last.identity(), self.since)).decode()
            offsets.append(TopicPartition(self._topic, last.partition, last.offset + 1, mark))
        # A commit that fails costs nothing but records that are read again.
        consumer.commit(offsets=offsets, asynchronous=True)


def _mark(stored: TopicPartition) -> _Mark | None:
    try:
        return msgspec.json.decode(stored.metadata or "", type=_Mark)
    except msgspec.DecodeError:
        return None


def _record(message: Message) -> Record:
    try:
        headers = {name: value for name, value in dict(message.headers() or ()).items() if isinstance(value, bytes)}
    except (UnicodeDecodeError, SystemError):
        headers = {}
    place = message.partition() or 0, message.offset() or 0, message.timestamp()[1]
    return Record(*place, message.key(), message.value(), headers)
