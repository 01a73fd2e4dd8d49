"""What the kit offers the steps that run in it."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

from msgspec import Raw

from wayline.agents.app import Lifespan
from wayline.core.chunks import Chunk
from wayline.core.claim import Claim
from wayline.core.commands import Record
from wayline.core.entries import call_group
from wayline.testing.gate import Gate
from wayline.testing.store import Store

T = TypeVar("T")


class KitHost:
    def __init__(self, store: Store, gate: Gate) -> None:
        self.namespace = "kit"
        self.resources: dict[Lifespan[Any], Any] = {}
        self.chunks: list[Chunk] = []
        self._store = store
        self._gate = gate

    async def record(self, command: Record) -> None:
        self._store.execute(command)

    async def recall(self, task: str, call: str) -> Raw | None:
        entry = self._store.task(task).entry((call_group(0), call))
        return entry.value if entry else None

    def lock(self, claim: Claim, name: str) -> AbstractAsyncContextManager[int]:
        return self._gate.lock(claim, name)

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
