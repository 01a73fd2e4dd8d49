"""Waiting for tasks: woken by notices and by a slow poll, and always answered from the database."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from itertools import islice
from typing import Any

from wayline.core.task import Task
from wayline.db import reads
from wayline.engine import loops
from wayline.engine.chunks import Feeds
from wayline.engine.engine import Engine
from wayline.eventlog import notices
from wayline.eventlog.tail import Tail
from wayline.eventlog.topics import TIMEOUT

POLL_SECONDS = 1.0
_READ_AT_ONCE = 1000


class Watch:
    """One caller's interest in some tasks."""

    def __init__(self, ids: Iterable[str]) -> None:
        self.waiting = set(ids)
        self.now = 0.0
        self.stopped: list[Task] = []
        self.ready = asyncio.Event()

    async def take(self, seconds: float) -> list[Task]:
        """The tasks that have stopped running since the last call, waiting up to `seconds` for the first."""
        await loops.wait(self.ready, seconds)
        self.ready.clear()
        stopped, self.stopped = self.stopped, []
        return stopped


class Watcher:
    def __init__(self, engine: Engine) -> None:
        self.closing = False
        self.feeds = Feeds(engine.db.cipher)
        self._engine = engine
        self._watches: dict[str, list[Watch]] = {}
        self._followers: dict[str, list[asyncio.Event]] = {}
        self._due: set[str] = set()
        self._wake = asyncio.Event()
        self._loop = asyncio.get_running_loop()

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Watcher"]:
        tail = Tail(self._engine.cluster, self._engine.cluster.notices, self._arrived)
        chunks = Tail(self._engine.cluster, self._engine.cluster.chunks, self.feeds.arrived)
        reader = loops.repeat(loops.Trouble("Answering waiting clients"), self._read_due)
        work = [asyncio.create_task(reader), asyncio.create_task(self._poll())]
        try:
            await asyncio.gather(*(asyncio.to_thread(each.ready.wait, TIMEOUT) for each in (tail, chunks)))
            yield self
        finally:
            await loops.stop(*work)
            await asyncio.gather(asyncio.to_thread(tail.close), asyncio.to_thread(chunks.close))

    @contextmanager
    def watch(self, ids: Iterable[str]) -> Iterator[Watch]:
        """Be told when these tasks stop running from now on. For those that may have stopped before, also `check`."""
        watch = Watch(ids)
        for id in watch.waiting:
            self._watches.setdefault(id, []).append(watch)
        try:
            yield watch
        finally:
            for id in list(watch.waiting):
                self.forget(watch, id)

    def forget(self, watch: Watch, id: str) -> None:
        if id in watch.waiting:
            watch.waiting.remove(id)
            _remove(self._watches, id, watch)

    @contextmanager
    def follow(self, id: str, *also: asyncio.Event) -> Iterator[asyncio.Event]:
        """An event that is set, along with those in `also`, whenever a notice names the task."""
        events = [asyncio.Event(), *also]
        self._followers.setdefault(id, []).extend(events)
        try:
            yield events[0]
        finally:
            for event in events:
                _remove(self._followers, id, event)

    def check(self, ids: Iterable[str]) -> None:
        self._due.update(ids)
        if self._due:
            self._wake.set()

    def close(self) -> None:
        """End every wait now, so that a server that is shutting down is not held up by them."""
        self.closing = True
        for watches in self._watches.values():
            for watch in watches:
                watch.ready.set()

    def _arrived(self, messages: list[Any]) -> None:
        if self._watches or self._followers:
            self._loop.call_soon_threadsafe(self._noticed, messages)

    def _noticed(self, messages: list[Any]) -> None:
        changed, stopped = notices.read(messages)
        self.check(stopped & self._watches.keys())
        for id in changed & self._followers.keys():
            for follower in self._followers[id]:
                follower.set()

    async def _poll(self) -> None:
        """Only tasks that were already watched a poll ago, since notices answer for nearly all before that."""
        older: set[str] = set()
        while True:
            await asyncio.sleep(POLL_SECONDS * (1 + len(older) / 5000))
            self.check(older & self._watches.keys())
            older = set(self._watches)
            self.feeds.expire()

    async def _read_due(self) -> None:
        await self._wake.wait()
        ids = list(islice(self._due, _READ_AT_ONCE))
        self._due.difference_update(ids)
        if not self._due:
            self._wake.clear()
        # A watch that begins during the read must not get its answer: the caller may know of a later change.
        asking = {id: list(self._watches[id]) for id in ids if id in self._watches}
        now, tasks = await reads.tasks(self._engine.db, asking, stopped=True)
        for task in tasks:
            for watch in asking[task.head.id]:
                if task.head.id in watch.waiting:
                    self.forget(watch, task.head.id)
                    watch.stopped.append(task)
                    watch.now = now
                    watch.ready.set()


def _remove(index: dict[str, list[Any]], id: str, item: Any) -> None:
    index[id].remove(item)
    if not index[id]:
        del index[id]
