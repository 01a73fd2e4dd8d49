"""An event as Kafka records: one, or several parts if it is too large for one."""

from collections.abc import Iterator

from wayline.core.events import Label
from wayline.core.values import digest

Headers = list[tuple[str, str | bytes | None]]
PART_BYTES = 900_000
"""Below the megabyte that clients and brokers allow by default."""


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
