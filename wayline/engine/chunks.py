"""The recent chunks of every task. Readers are only positions in them, so a slow one costs no memory and no wait."""

import asyncio
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from wayline.core.chunks import read_chunk
from wayline.core.errors import WaylineError
from wayline.core.limits import MIB
from wayline.db.cipher import Cipher

KEPT_SECONDS = 60.0
KEPT_BYTES = 64 * MIB
_OVERHEAD = 400
"""About what Python needs to keep a chunk, beside its text."""
_BYTES_AT_ONCE = 256 * 1024

RunKey = tuple[int, int]
"""A step and one of its runs."""


class Feed:
    """One task's chunks in the order of their topic, at the positions from `first` to before `end`."""

    def __init__(self, task: str) -> None:
        self.task = task
        self.first = self.end = 0
        self.chunks: dict[int, tuple[RunKey, bytes]] = {}
        self.runs: dict[RunKey, tuple[int, int]] = {}
        """For each run, the index of its newest chunk and the position after it."""
        self.runs_begun = 0
        self.readers: list[asyncio.Event] = []

    def add(self, run: RunKey, index: int, body: bytes) -> None:
        self.chunks[self.end] = run, body
        self.end += 1
        self.runs_begun += run not in self.runs
        self.runs[run] = index, self.end
        for reader in self.readers:
            reader.set()

    def drop_oldest(self) -> bytes:
        run, body = self.chunks.pop(self.first)
        self.first += 1
        if self.runs[run][1] == self.first:
            del self.runs[run]
        return body

    def read(self, start: int, end: int) -> tuple[list[bytes], int]:
        """Some of the chunks between two positions that are still kept, and the position to go on from."""
        position, size, bodies = max(start, self.first), 0, []
        while position < end and size < _BYTES_AT_ONCE:
            bodies.append(self.chunks[position][1])
            position, size = position + 1, size + len(bodies[-1])
        return bodies, position


class Feeds:
    def __init__(self, cipher: Cipher) -> None:
        self.bytes = 0
        self._cipher = cipher
        self._feeds: dict[str, Feed] = {}
        self._ages: deque[tuple[float, Feed]] = deque()
        self._loop = asyncio.get_running_loop()

    @contextmanager
    def follow(self, task: str, wake: asyncio.Event) -> Iterator[Feed]:
        """A task's feed. `wake` is set whenever it grows."""
        feed = self._feed(task)
        feed.readers.append(wake)
        try:
            yield feed
        finally:
            feed.readers.remove(wake)
            self._forget_if_idle(feed)

    def arrived(self, messages: list[Any]) -> None:
        """Called on the thread that reads the topic."""
        self._loop.call_soon_threadsafe(self._take, [message.value() or b"" for message in messages])

    def expire(self) -> None:
        oldest = time.monotonic() - KEPT_SECONDS
        while self._ages and (self.bytes > KEPT_BYTES or self._ages[0][0] < oldest):
            _, feed = self._ages.popleft()
            self.bytes -= len(feed.drop_oldest()) + _OVERHEAD
            self._forget_if_idle(feed)

    def _take(self, records: list[bytes]) -> None:
        now = time.monotonic()
        for record in records:
            # A record that is no chunk, or whose key this process lacks, is of use to no reader here.
            with suppress(WaylineError, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                chunk = read_chunk(body := self._cipher.unseal(record))
                feed = self._feed(chunk.task)
                feed.add((chunk.step, chunk.run), chunk.index, body)
                self._ages.append((now, feed))
                self.bytes += len(body) + _OVERHEAD
        self.expire()

    def _feed(self, task: str) -> Feed:
        if task not in self._feeds:
            self._feeds[task] = Feed(task)
        return self._feeds[task]

    def _forget_if_idle(self, feed: Feed) -> None:
        if not feed.chunks and not feed.readers:
            del self._feeds[feed.task]
