"""Notices tell each API which tasks to look at again, so that none has to read the log. They may be lost."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import msgspec
from confluent_kafka import Message

from wayline.core.values import encode

_TASKS_IN_ONE = 1000


class _Notice(msgspec.Struct, gc=False):
    tasks: Sequence[str]
    stopped: bool
    """They have stopped running. Otherwise they have new events."""


_read = msgspec.json.Decoder(_Notice).decode


def write(tasks: Sequence[str], stopped: bool) -> Iterator[bytes]:
    for start in range(0, len(tasks), _TASKS_IN_ONE):
        yield encode(_Notice(tasks[start : start + _TASKS_IN_ONE], stopped))


def read(messages: Iterable[Message]) -> tuple[set[str], set[str]]:
    """The tasks that have changed, and those of them that have stopped running."""
    changed: set[str] = set()
    stopped: set[str] = set()
    for message in messages:
        with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            notice = _read(message.value() or b"")
            (stopped if notice.stopped else changed).update(notice.tasks)
    return changed | stopped, stopped
