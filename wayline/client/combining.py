"""Concurrent calls share requests. Each still gets its own result or error, and a lone call waits for nothing."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import Raw

from wayline.client.transport import Patience, Transport, lines
from wayline.core.errors import Refused, Unavailable, no_task
from wayline.core.limits import BATCH_TASKS, MIB
from wayline.core.views import Missing, TaskList, TaskView

read_task = msgspec.json.Decoder(TaskView).decode
read_tasks = msgspec.json.Decoder(TaskList).decode

T = TypeVar("T")
Answer = asyncio.Future[TaskView]
_BATCH = 500
_BATCH_BYTES = 4 * MIB
_SENDERS = 2
_STREAMS = 32


class Background:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._tasks: set[asyncio.Task[None]] = set()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


class Submits(Background, Generic[T]):
    """`one` and `many` read the API's answer to one task and to a batch. With `brief`, a batch's has only ids."""

    def __init__(
        self, transport: Transport, one: Callable[[bytes], T], many: Callable[[bytes], Iterable[T]], brief: bool = False
    ) -> None:
        super().__init__(transport)
        self._one, self._many, self._query = one, many, {"brief": brief or None}
        self._queue: deque[tuple[Raw, asyncio.Future[T]]] = deque()
        self._senders = 0

    def add(self, body: Raw) -> asyncio.Future[T]:
        answer: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queue.append((body, answer))
        if self._senders < _SENDERS:
            self._senders += 1
            self._spawn(self._send_all())
        return answer

    async def close(self) -> None:
        await super().close()
        # A sender that is cancelled before it has started cleans nothing up.
        self._senders = 0
        while self._queue:
            self._queue.popleft()[1].cancel()

    async def _send_all(self) -> None:
        batch: list[tuple[Raw, asyncio.Future[T]]] = []
        try:
            while self._queue:
                batch, size = [], 0
                while self._queue and len(batch) < _BATCH and size < _BATCH_BYTES:
                    batch.append(self._queue.popleft())
                    size += len(batch[-1][0])
                await self._send([item for item in batch if not item[1].done()])
        finally:
            self._senders -= 1
            for _, answer in (*batch, *self._queue):
                answer.cancel()

    async def _send(self, batch: list[tuple[Raw, asyncio.Future[T]]]) -> None:
        outcomes: Iterable[T | Exception] = ()
        try:
            if len(batch) == 1:
                outcomes = [self._one(await self._transport.call("POST", "tasks", body=batch[0][0]))]
            elif batch:
                body = {"tasks": [body for body, _ in batch]}
                outcomes = self._many(
                    await self._transport.call("POST", "tasks", "batch", body=body, query=self._query)
                )
        except Exception as error:
            if isinstance(error, Refused) and len(batch) > 1:
                # A batch is refused whole, so it is halved until the bad task is alone.
                await self._send(batch[: len(batch) // 2])
                return await self._send(batch[len(batch) // 2 :])
            outcomes = [error] * len(batch)
        for (_, answer), outcome in zip(batch, outcomes, strict=False):
            _resolve(answer, outcome)
        return None


class Waits(Background):
    def __init__(self, transport: Transport) -> None:
        super().__init__(transport)
        self._fresh: dict[str, list[Answer]] = {}
        self._streams: dict[asyncio.Task[None], dict[str, list[Answer]]] = {}

    def add(self, id: str) -> Answer:
        loop = asyncio.get_running_loop()
        if not self._fresh:
            loop.call_soon(self._open)
        answer: Answer = loop.create_future()
        self._fresh.setdefault(id, []).append(answer)
        return answer

    async def close(self) -> None:
        for waiting in (self._fresh, *self._streams.values()):
            for answers in waiting.values():
                for answer in answers:
                    answer.cancel()
        await super().close()

    def _open(self) -> None:
        waiting, self._fresh = self._fresh, {}
        if len(self._streams) >= _STREAMS:
            # Slow tasks would otherwise take a connection each, so the smallest streams are merged into this one.
            for stream in sorted(self._streams, key=lambda stream: len(self._streams[stream]))[: _STREAMS // 2]:
                stream.cancel()
                for id, answers in self._streams.pop(stream).items():
                    waiting.setdefault(id, []).extend(answers)
        items = list(waiting.items())
        for start in range(0, len(items), BATCH_TASKS):
            part = dict(items[start : start + BATCH_TASKS])
            stream = self._spawn(self._follow(part))
            self._streams[stream] = part
            stream.add_done_callback(lambda stream: self._streams.pop(stream, None))

    async def _follow(self, waiting: dict[str, list[Answer]]) -> None:
        patience = Patience(self._transport.patience)
        try:
            while ids := [id for id, answers in waiting.items() if not all(answer.done() for answer in answers)]:
                try:
                    async with self._transport.open("POST", "tasks", "wait", body={"ids": ids}) as response:
                        patience.reset()
                        async for arrived in lines(response):
                            _deliver(waiting, arrived)
                except Unavailable as error:
                    await patience.pause(error)
        except Exception as error:
            for answers in waiting.values():
                for answer in answers:
                    _resolve(answer, error)


def _deliver(waiting: dict[str, list[Answer]], arrived: list[bytes]) -> None:
    for line in arrived:
        outcome: TaskView | Exception
        if line.startswith(b'{"missing"'):
            id = msgspec.json.decode(line, type=Missing).missing
            outcome = no_task(id)
        else:
            outcome = read_task(line)
            id = outcome.id
        for answer in waiting.pop(id, ()):
            _resolve(answer, outcome)


def _resolve(answer: asyncio.Future[T], outcome: T | Exception) -> None:
    if answer.done():
        return
    if isinstance(outcome, Exception):
        answer.set_exception(outcome)
    else:
        answer.set_result(outcome)
