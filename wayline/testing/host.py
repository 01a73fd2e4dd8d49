"""What the kit offers the steps that run in it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from itertools import count
from typing import Any, TypeVar

from msgspec import Raw

from wayline.agents.app import Lifespan
from wayline.core.chunks import Chunk
from wayline.core.claim import Claim
from wayline.core.commands import Record
from wayline.core.entries import call_group
from wayline.testing.store import Store

T = TypeVar("T")


class KitHost:
    def __init__(self, store: Store) -> None:
        self.namespace = "kit"
        self.resources: dict[Lifespan[Any], Any] = {}
        self.chunks: list[Chunk] = []
        self._store = store
        self._locks: dict[str, asyncio.Lock] = {}
        self._fences = count(1)

    async def record(self, command: Record) -> None:
        self._store.execute(command)

    async def recall(self, task: str, call: str) -> Raw | None:
        entry = self._store.task(task).entry((call_group(0), call))
        return entry.value if entry else None

    @asynccontextmanager
    async def lock(self, claim: Claim, name: str) -> AsyncIterator[int]:
        """A deadlock is not broken here: its steps time out."""
        async with self._locks.setdefault(name, asyncio.Lock()):
            yield next(self._fences)

    def emit(self, chunk: Chunk) -> None:
        self.chunks.append(chunk)

    async def in_thread(self, function: Callable[[], T]) -> T:
        def call() -> T:
            try:
                return function()
            except StopIteration as error:
                # A future cannot carry this one.
                raise RuntimeError(repr(error)) from error

        return await asyncio.get_running_loop().run_in_executor(None, call)
