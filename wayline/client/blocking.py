"""`Client`: the asynchronous client, run on a thread of its own, for code that has no event loop."""

import asyncio
import os
import threading
import weakref
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import CancelledError
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from wayline.client.asynchronous import AsyncClient, Id
from wayline.client.events import event_pages
from wayline.client.transport import closed
from wayline.core.limits import check_id

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    method: Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(method)
    def call(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        thread = client._thread()
        return thread.run(method(thread.client, *args, **kwargs))

    return call


class Client:
    """Has the methods of `AsyncClient`, without `await`. Threads and forked processes may share one."""

    def __init__(self, url: str | None = None, *, api_key: str | None = None, patience: float = 30.0) -> None:
        self._make = partial(AsyncClient, url, api_key=api_key, patience=patience)
        self._threads = {os.getpid(): _Thread(self._make())}
        self._close = weakref.finalize(self, _stop, self._threads)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._close()

    def _thread(self) -> "_Thread":
        """A forked process has no threads but its own, and must leave its parent's connections alone."""
        if not self._close.alive:
            raise closed()
        if (pid := os.getpid()) not in self._threads:
            thread = _Thread(self._make())
            if self._threads.setdefault(pid, thread) is not thread:
                thread.stop()
        return self._threads[pid]

    def events(self, id: Id, *, after: int = 0, follow: bool = False) -> Iterator[dict[str, Any]]:
        """As `AsyncClient.events`."""
        thread = self._thread()
        pages = event_pages(thread.client.transport, check_id(id), after, follow)

        async def turn() -> list[dict[str, Any]] | None:
            return await anext(pages, None)

        # If the caller stops early, the loop's own hook closes the generator.
        while (page := thread.run(turn())) is not None:
            yield from page

    submit = _blocking(AsyncClient.submit)
    submit_many = _blocking(AsyncClient.submit_many)
    check_many = _blocking(AsyncClient.check_many)
    run = _blocking(AsyncClient.run)
    get = _blocking(AsyncClient.get)
    wait = _blocking(AsyncClient.wait)
    wait_many = _blocking(AsyncClient.wait_many)
    tasks = _blocking(AsyncClient.tasks)
    answer = _blocking(AsyncClient.answer)
    send = _blocking(AsyncClient.send)
    cancel = _blocking(AsyncClient.cancel)
    retry = _blocking(AsyncClient.retry)
    fork = _blocking(AsyncClient.fork)
    set_budget = _blocking(AsyncClient.set_budget)
    delete = _blocking(AsyncClient.delete)
    locks = _blocking(AsyncClient.locks)
    release = _blocking(AsyncClient.release)
    agents = _blocking(AsyncClient.agents)
    workers = _blocking(AsyncClient.workers)
    routes = _blocking(AsyncClient.routes)
    apply_routes = _blocking(AsyncClient.apply_routes)
    compare_routes = _blocking(AsyncClient.compare_routes)


class _Thread:
    def __init__(self, client: AsyncClient) -> None:
        self.client = client
        self._loop = asyncio.new_event_loop()
        self._open = True
        # Reentrant, since the collector may finalize a client in the midst of `run`.
        self._lock = threading.RLock()
        self._thread = threading.Thread(target=self._serve, name="wayline-client", daemon=True)
        self._thread.start()

    def run(self, call: Coroutine[Any, Any, T]) -> T:
        with self._lock:
            if not self._open:
                call.close()
                raise closed()
            future = asyncio.run_coroutine_threadsafe(call, self._loop)
        try:
            return future.result()
        except CancelledError:
            raise closed() from None
        finally:
            future.cancel()

    def stop(self) -> None:
        with self._lock:
            self._open = False
        self._loop.call_soon_threadsafe(self._loop.stop)
        if self._thread is not threading.current_thread():
            self._thread.join(5)

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.get_loop().run_forever()
            runner.run(self.client.close())


def _stop(threads: dict[int, _Thread]) -> None:
    if thread := threads.get(os.getpid()):
        thread.stop()
