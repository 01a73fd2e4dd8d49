"""An event as Kafka records: one, or several parts if it is too large for one."""

from collections.abc import Iterator
from typing import NamedTuple

from confluent_kafka import Message

from wayline.core.events import Label
from wayline.core.values import digest

Headers = list[tuple[str, str | bytes | None]]
PART_BYTES = 900_000
"""Below the megabyte that clients and brokers allow by default."""
_UNFINISHED = 4

Marks = dict[int, tuple[int, str]]
"""The offset and digest of one record of each partition."""


class Logged(NamedTuple):
    """An event as it is stored, and where its last record is."""

    key: bytes
    body: bytes
    partition: int
    offset: int


def split(label: Label, stored: bytes) -> Iterator[tuple[bytes, Headers]]:
    """The value and headers of each record. Parts say `part: 2/5`, and share the `digest` of the whole."""
    headers: Headers = [("type", label.type), ("version", str(label.v)), ("seq", str(label.seq))]
    if label.status:
        headers.append(("status", label.status))
    if label.traceparent:
        headers.append(("traceparent", label.traceparent))
    if len(stored) <= PART_BYTES:
        yield stored, headers
        return
    starts = range(0, len(stored), PART_BYTES)
    whole = digest(stored)
    for number, start in enumerate(starts, 1):
        yield stored[start : start + PART_BYTES], [*headers, ("part", f"{number}/{len(starts)}"), ("digest", whole)]


def mark_of(record: Message) -> tuple[int, str]:
    return record.offset() or 0, digest(record.value() or b"")


class Joiner:
    """Puts parts together. A writer that died leaves some parts of an event, and the next one sends all again."""

    def __init__(self) -> None:
        self._unfinished: dict[int, dict[object, dict[object, bytes]]] = {}

    def add(self, record: Message) -> Logged | None:
        """The event that this record completes, if any."""
        body, partition = record.value() or b"", record.partition() or 0
        headers = dict(record.headers() or ())
        if isinstance(part := headers.get("part"), bytes) and (count := part.partition(b"/")[2]).isdigit():
            unfinished = self._unfinished.setdefault(partition, {})
            parts = unfinished[headers.get("digest")] = unfinished.pop(headers.get("digest"), {})
            parts[part] = body
            if len(parts) < int(count):
                if len(unfinished) > _UNFINISHED:
                    del unfinished[next(iter(unfinished))]
                return None
            del unfinished[headers.get("digest")]
            body = b"".join(parts.get(b"%d/%b" % (number + 1, count), b"") for number in range(len(parts)))
        return Logged(record.key() or b"", body, partition, record.offset() or 0)
