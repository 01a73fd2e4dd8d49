"""What a worker offers the steps that run in it."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

from msgspec import Raw

from wayline.agents.app import Lifespan
from wayline.agents.runner import Run, current
from wayline.core.chunks import Chunk
from wayline.core.claim import Claim
from wayline.core.commands import Record
from wayline.core.values import encode
from wayline.db import contexts
from wayline.engine.engine import Engine
from wayline.engine.loops import Trouble
from wayline.eventlog.chunks import ChunkSender

T = TypeVar("T")
Locker = Callable[[Claim, str], AbstractAsyncContextManager[int]]


class WorkerHost:
    def __init__(self, engine: Engine, resources: dict[Lifespan[Any], Any], lock: Locker) -> None:
        self._lock = lock
        self.namespace = engine.settings.namespace
        self.resources = resources
        self.threads: dict[Run | None, set[Future[Any]]] = {}
        """The blocking calls that each run has under way. They cannot be interrupted, and may outlive it."""
        self.chunks = ChunkSender(engine.cluster)
        self._engine = engine
        self._trouble = Trouble("Reading recorded calls")
        # Agents' concurrency bounds the threads. A bound here would let threads that hang starve every other step.
        self._pool = ThreadPoolExecutor(100_000, thread_name_prefix="agent")

    async def record(self, command: Record) -> None:
        # The call has been paid for, so its record goes through even if the step is being stopped.
        await asyncio.shield(self._engine.settler.submit([command], patient=True))

    async def recall(self, task: str, call: str) -> Raw | None:
        async def read() -> Raw | None:
            await self._engine.guard.before_settling()
            entry = await contexts.task_call(self._engine.db, task, call, self._engine.guard.confirm)
            return entry.value if entry else None

        return await self._trouble.outlast(read)

    def lock(self, claim: Claim, name: str) -> AbstractAsyncContextManager[int]:
        return self._lock(claim, name)

    def emit(self, chunk: Chunk) -> None:
        self.chunks.send(chunk.task, self._engine.db.cipher.seal(encode(chunk)))

    def in_thread(self, function: Callable[[], T]) -> Awaitable[T]:
        loop, run = asyncio.get_running_loop(), current.get()
        awaited: asyncio.Future[T] = loop.create_future()

        def ended(call: Future[T]) -> None:
            self.threads[run].discard(call)
            if not self.threads[run]:
                del self.threads[run]
            if awaited.done():
                return
            if (error := call.exception()) is None:
                awaited.set_result(call.result())
            else:
                awaited.set_exception(RuntimeError(repr(error)) if isinstance(error, StopIteration) else error)

        call = self._pool.submit(contextvars.copy_context().run, function)
        self.threads.setdefault(run, set()).add(call)
        call.add_done_callback(lambda call: loop.is_closed() or loop.call_soon_threadsafe(ended, call))
        return awaited

    def close(self) -> None:
        self._pool.shutdown(wait=False)
