"""An event loop whose clock jumps to the next timer when nothing else can happen.

Threads and sockets cannot be hurried. While a step depends on one, the clock runs at the speed of the real one.
"""

import asyncio
import selectors
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

T = TypeVar("T")
_ALONE_SECONDS = 1.0
"""A thread has the kit to itself for this long, which keeps runs repeatable. Then other steps go on beside it."""
_SLICE_SECONDS = 0.05
_thread: ContextVar[object | None] = ContextVar("wayline_kit_thread", default=None)


class _Selector(selectors.DefaultSelector):
    idle: Callable[[float | None], float | None]

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        return super().select(0 if timeout == 0 else self.idle(timeout))


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        self.jumps = 0
        self._now = 0.0
        self._sockets = _Selector()
        self._sockets.idle = self._idle
        self._threads: dict[object, float] = {}
        self._wanted: set[object] = set()
        self._quiet: asyncio.Future[None] | None = None
        self._tick: asyncio.Future[bool] | None = None
        self._hurry = True
        self._pool = ThreadPoolExecutor(100_000, thread_name_prefix="agent")
        super().__init__(self._sockets)
        # The default is finer than a float can tell once months have passed, and then timers would never fire.
        self._clock_resolution = 1e-6

    def time(self) -> float:
        return self._now

    async def quiet(self) -> None:
        """Return once everything that can happen at this instant has."""
        self._quiet = self.create_future()
        await self._quiet

    async def tick(self, *, working: bool) -> bool:
        """Let time pass. False if nothing is left that could ever happen. Sockets count only while `working`."""
        self._hurry = not (working and self._is_outside())
        self._tick, started, limit = self.create_future(), time.monotonic(), self._now + _SLICE_SECONDS
        moved = await self._tick
        if not self._hurry:
            self._now = min(self._now + time.monotonic() - started, limit)
        return moved

    def run_in_executor(self, executor: Any, func: Callable[..., T], *args: Any) -> asyncio.Future[T]:  # type: ignore[override]
        mark, context = object(), copy_context()
        context.run(_thread.set, mark)
        call = executor.submit(func, *args) if executor else self._pool.submit(context.run, func, *args)
        awaited: asyncio.Future[T] = asyncio.wrap_future(call, loop=self)
        self._threads[mark] = time.monotonic()
        self._wanted.add(mark)
        awaited.add_done_callback(lambda _: self._wanted.discard(mark))
        call.add_done_callback(lambda _: self.is_closed() or self.call_soon_threadsafe(self._threads.pop, mark, None))
        return awaited

    def create_task(self, coro: Any, **options: Any) -> asyncio.Task[Any]:
        task = super().create_task(coro, **options)
        if (mark := _thread.get()) in self._threads and asyncio.current_task(self) is None:
            # This is `ctx.run`: its thread now waits for the loop, so the loop must not wait for the thread.
            del self._threads[mark]
            task.add_done_callback(lambda _: self._threads.update({mark: time.monotonic()}))
        return task

    def close(self) -> None:
        self._pool.shutdown(wait=False)
        super().close()

    def _is_outside(self) -> bool:
        """Whether a thread that somebody waits for is busy, or a socket is open besides the loop's own."""
        return not self._wanted.isdisjoint(self._threads) or len(self._sockets.get_map()) > 1

    def _idle(self, timer: float | None) -> float | None:
        """Nothing is ready, and the next timer is `timer` seconds away. Returns how long to really wait."""
        if self._quiet and not self._quiet.done():
            alone = max(self._threads.values(), default=-_ALONE_SECONDS) + _ALONE_SECONDS - time.monotonic()
            if alone > 0:
                return alone
            self._quiet.set_result(None)
        elif self._tick and not self._tick.done():
            self._tick.set_result(timer is not None or not self._hurry)
            if not self._hurry:
                return min(timer or _SLICE_SECONDS, _SLICE_SECONDS)
            self._now += timer or 0.0
            self.jumps += 1
        elif timer is None or self._is_outside():
            # Nobody steers the clock while lifespans start and stop.
            self._now += min(timer or 0.0, 0.001)
            return 0.001
        else:
            self._now += timer
        return 0
