"""`Client`: the asynchronous client, run on a thread of its own, for code that has no event loop."""

import asyncio
import threading
import weakref
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from wayline.client.asynchronous import AsyncClient

P = ParamSpec("P")
T = TypeVar("T")
_END: Any = object()


def _blocking(
    method: Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Client", P], T]:
    @wraps(method)
    def call(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _run(method(client._client, *args, **kwargs), client._loop)

    return call


def _iterating(
    method: Callable[Concatenate[AsyncClient, P], AsyncGenerator[T]],
) -> Callable[Concatenate["Client", P], Iterator[T]]:
    @wraps(method)
    def iterate(client: "Client", /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        items = method(client._client, *args, **kwargs)

        async def step() -> T:
            return await anext(items, _END)

        # If the caller stops early, the loop's own hook closes the generator.
        while (item := _run(step(), client._loop)) is not _END:
            yield item

    return iterate


class Client:
    """Has the methods of `AsyncClient`, without `await`. Any number of threads may share one."""

    def __init__(self, url: str | None = None, *, api_key: str | None = None, patience: float = 30.0) -> None:
        self._client = AsyncClient(url, api_key=api_key, patience=patience)
        self._loop = asyncio.new_event_loop()
        thread = threading.Thread(target=_serve, args=(self._loop, self._client), name="wayline-client", daemon=True)
        thread.start()
        self._close = weakref.finalize(self, _stop, self._loop, thread)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._close()

    submit = _blocking(AsyncClient.submit)
    submit_many = _blocking(AsyncClient.submit_many)
    check_many = _blocking(AsyncClient.check_many)
    run = _blocking(AsyncClient.run)
    get = _blocking(AsyncClient.get)
    wait = _blocking(AsyncClient.wait)
    tasks = _blocking(AsyncClient.tasks)
    events = _iterating(AsyncClient.events)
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


def _run(call: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop) -> T:
    future = asyncio.run_coroutine_threadsafe(call, loop)
    try:
        return future.result()
    finally:
        future.cancel()


def _serve(loop: asyncio.AbstractEventLoop, client: AsyncClient) -> None:
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.get_loop().run_forever()
        runner.run(client.close())


def _stop(loop: asyncio.AbstractEventLoop, thread: threading.Thread) -> None:
    loop.call_soon_threadsafe(loop.stop)
    if thread is not threading.current_thread():
        thread.join(5)
