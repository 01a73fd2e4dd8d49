"""Reads a stretch of the log, in no consumer group, and joins the parts of large events."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition, murmur2

from wayline.core.limits import MIB
from wayline.eventlog.cluster import Cluster
from wayline.eventlog.records import Joiner, Logged, Marks, mark_of
from wayline.eventlog.topics import TIMEOUT

_TUNING = {"auto.offset.reset": "error", "enable.partition.eof": True, "fetch.wait.max.ms": 20}
_BATCH_RECORDS = 4000
BULK, SIP = 8 * MIB, MIB // 4
"""Bytes to read at a time. Each reader has new threads, and what they have allocated stays with the process."""
_PATIENCE = 15.0
_NO_LEADER_YET = {
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
}

Spans = Mapping[int, range]
"""Some offsets of each partition."""


class Batch(NamedTuple):
    events: list[Logged]
    records: int
    marks: Marks
    """The last record read of each partition."""


class LogReader:
    def __init__(self, cluster: Cluster, size: int) -> None:
        self._cluster = cluster
        self._size = size
        prefetch = {
            "fetch.max.bytes": max(size, MIB),
            "max.partition.fetch.bytes": size // 8,
            "queued.max.messages.kbytes": 2 * size // 1024,
        }
        self._consumer = cluster.consumer(f"{cluster.settings.namespace}.tail", {**_TUNING, **prefetch})

    async def spans(self, of: str | None = None) -> Spans:
        """The offsets that the log holds now: in all its partitions, or in that of one task."""
        return await asyncio.to_thread(self._spans, of)

    async def batches(self, spans: Spans) -> AsyncIterator[Batch]:
        """Each partition's events in order, a batch at a time."""
        unread = {partition: span.stop for partition, span in spans.items() if span}
        self._consumer.assign([TopicPartition(self._cluster.log, p, spans[p].start) for p in unread])
        joiner = Joiner()
        while unread:
            yield await asyncio.to_thread(self._batch, unread, joiner)

    def close(self) -> None:
        self._consumer.close()

    def _spans(self, task: str | None) -> Spans:
        """A broker lists a new partition a moment before it leads it, and librdkafka does not wait for that."""
        deadline = time.monotonic() + TIMEOUT
        while True:
            try:
                return self._ask_for_spans(task)
            except KafkaException as error:
                if error.args[0].code() not in _NO_LEADER_YET or time.monotonic() > deadline:
                    raise
            time.sleep(0.05)

    def _ask_for_spans(self, task: str | None) -> Spans:
        """A topic that is not even listed is missing, which waiting would not mend."""
        log = self._cluster.log
        found = self._consumer.list_topics(log, TIMEOUT).topics[log]
        if found.error:
            raise self._cluster.unreachable(f"{log}: {found.error.str()}; run `wayline migrate`")
        spans = {}
        for partition in found.partitions if task is None else [murmur2(task.encode(), len(found.partitions))]:
            offsets = self._consumer.get_watermark_offsets(TopicPartition(log, partition), TIMEOUT)
            if offsets is None:
                raise self._cluster.unreachable(f"it did not say where {log} ends")
            spans[partition] = range(*offsets)
        return spans

    def _batch(self, unread: dict[int, int], joiner: Joiner) -> Batch:
        events: list[Logged] = []
        last: dict[int, Message] = {}
        records = size = 0
        while unread and records < _BATCH_RECORDS and size < self._size:
            for message in self._some():
                partition, offset = message.partition() or 0, message.offset() or 0
                if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                    raise KafkaException(error)
                if partition not in unread:
                    continue
                if not error and offset < unread[partition]:
                    records, size, last[partition] = records + 1, size + len(message), message
                    if event := joiner.add(message):
                        events.append(event)
                if offset + (not error) >= unread[partition]:
                    del unread[partition]
                    self._consumer.incremental_unassign([TopicPartition(self._cluster.log, partition)])
        marks = {partition: mark_of(message) for partition, message in last.items()}
        return Batch(events, records, marks)

    def _some(self) -> list[Message]:
        deadline = time.monotonic() + _PATIENCE
        while (first := self._consumer.poll(0.25)) is None:
            if time.monotonic() > deadline:
                raise self._cluster.unreachable(f"it sent no record within {_PATIENCE:.0f} s")
        # A part is nearly a megabyte, so after a large record only a few more are taken.
        return [first, *self._consumer.consume(500 if len(first) < MIB // 16 else 4, 0)]


@asynccontextmanager
async def reading(cluster: Cluster, size: int = BULK) -> AsyncIterator[LogReader]:
    """A reader whose failures are `Unavailable`."""
    reader = LogReader(cluster, size)
    try:
        yield reader
    except KafkaException as error:
        raise cluster.unreachable(error) from None
    finally:
        await asyncio.to_thread(reader.close)
