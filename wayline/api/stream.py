"""The live stream of one task: its events from the database, merged with its chunks from memory."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress

import msgspec

from wayline.api.service import Service
from wayline.core.errors import WaylineError
from wayline.db import reads
from wayline.engine import loops
from wayline.engine.chunks import Feed
from wayline.engine.watch import POLL_SECONDS

_QUIET_SECONDS = 2 * POLL_SECONDS
_LATE_SECONDS = 5.0
"""For this long after it happened, an event waits for the chunks that it counts. Then they are taken for lost."""
_LOOK_BACK = 1000


class _Mark(msgspec.Struct, gc=False):
    """The fields of an event that place it among the chunks."""

    seq: int
    at: float
    step: int = 0
    run: int = 0
    chunks: int = 0
    started_at: float | None = None
    """Only an event that ends a run has it."""


_read_mark = msgspec.json.Decoder(_Mark).decode


async def stream(api: Service, id: str, after: int) -> AsyncIterator[bytes]:
    wake = asyncio.Event()
    # A stream that is cut short has no `end`, so its reader comes back and gets the error as a status.
    with api.watcher.follow(id, wake) as changed, api.watcher.feeds.follow(id, wake) as feed, suppress(WaylineError):
        reader = _Reader(api, feed, wake, after)
        await reader.skip_what_was_read()
        runs_begun, read_at = -1, 0.0
        while not api.watcher.closing:
            wake.clear()
            arrived = feed.end
            quiet = time.monotonic() - read_at >= _QUIET_SECONDS
            # A run's first chunk may be ahead of the notices, and must not pass the event that started the run.
            if changed.is_set() or runs_begun != feed.runs_begun or quiet:
                changed.clear()
                runs_begun, read_at = feed.runs_begun, time.monotonic()
                if (progress := await reads.progress(api.engine.db, id)) is None:
                    return
                status, last = progress
                async for part in reader.events(last):
                    yield part
                if status not in ("running", "waiting"):
                    for part in reader.chunks(feed.end):
                        yield part
                    yield b'event: end\ndata: {"status":"%b"}\n\n' % status.encode()
                    return
            for part in reader.chunks(arrived):
                yield part
            if not await loops.wait(wake, _QUIET_SECONDS):
                yield b": still here\n\n"


class _Reader:
    """How far one stream has got in the events and in the chunks."""

    def __init__(self, api: Service, feed: Feed, wake: asyncio.Event, after: int) -> None:
        self._db = api.engine.db
        self._feed = feed
        self._wake = wake
        self._seq = after
        self._position = feed.first

    async def skip_what_was_read(self) -> None:
        """A reader that resumes has had the chunks that came before its last event."""
        seq = max(self._seq - _LOOK_BACK, 0)
        while self._feed.chunks and seq < self._seq:
            if not (bodies := await reads.events(self._db, self._feed.task, seq, self._seq - seq)):
                return
            for mark in map(_read_mark, bodies):
                seq, self._position = mark.seq, max(self._position, self._newest(mark)[1])

    async def events(self, last: int) -> AsyncIterator[bytes]:
        """The events up to at least `last`, each after the chunks of the run that it ends."""
        while self._seq < last and (bodies := await reads.events(self._db, self._feed.task, self._seq)):
            parts: list[bytes] = []
            for body in bodies:
                mark = _read_mark(body)
                if mark.chunks or self._newest(mark)[1] > self._position:
                    yield b"".join(parts)
                    parts.clear()
                    await self._wait_for_chunks(mark)
                    for part in self.chunks(self._newest(mark)[1]):
                        yield part
                parts.append(b"id: %d\ndata: %b\n\n" % (mark.seq, body))
                self._seq = mark.seq
            yield b"".join(parts)

    def chunks(self, end: int) -> Iterator[bytes]:
        while self._position < end:
            bodies, self._position = self._feed.read(self._position, end)
            yield b"".join(b"data: %b\n\n" % body for body in bodies)

    async def _wait_for_chunks(self, mark: _Mark) -> None:
        deadline = time.monotonic() + min(mark.at + _LATE_SECONDS - time.time(), _LATE_SECONDS)
        while self._newest(mark)[0] < mark.chunks and time.monotonic() < deadline:
            self._wake.clear()
            await loops.wait(self._wake, deadline - time.monotonic())
        # The wait may have used up a wake-up that was meant for the stream's own loop.
        self._wake.set()

    def _newest(self, mark: _Mark) -> tuple[int, int]:
        return (0, 0) if mark.started_at is None else self._feed.runs.get((mark.step, mark.run), (0, 0))
