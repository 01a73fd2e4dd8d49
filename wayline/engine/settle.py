"""The settle: every command of a process goes through here, in rounds that each take one transaction.

A round takes whatever arrived during the one before, with no timer. So a lone command is quick and many are cheap.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from wayline.core.claim import Trigger
from wayline.core.commands import Command, Env, Leased, Record
from wayline.core.decide import CREATING
from wayline.core.errors import Unavailable
from wayline.core.events import Event
from wayline.core.routes import Routing
from wayline.core.task import Need
from wayline.db.changes import Changes
from wayline.db.database import Contended, Database
from wayline.db.loading import load, lock_tasks, read_at_once
from wayline.engine.deciding import FORESEEABLE, Deciding, Receipt, Request, likely_needs
from wayline.engine.guard import Guard
from wayline.engine.loops import Trouble

if TYPE_CHECKING:
    from wayline.telemetry.spans import Spans

_ROUND_COMMANDS = 1000
_FEW = 32
"""Up to this many commands, round trips are most of a round's time, and little is lost if it must be done again."""
_BUSY_SECONDS = 30.0


class Settler:
    def __init__(
        self,
        db: Database,
        guard: Guard,
        committed: Callable[[list[Event], list[Trigger]], Awaitable[None]],
        routing: Callable[[], Routing] = dict,
    ) -> None:
        self.spans: Spans | None = None
        """Set while tracing is on."""
        self._db = db
        self._guard = guard
        self._routing = routing
        self._committed = committed
        self._queue: deque[Request] = deque()
        self._records: dict[tuple[str, int], set[asyncio.Future[list[Receipt]]]] = {}
        self._wake = asyncio.Event()
        self._trouble = Trouble("Settling")

    def submit(self, commands: Sequence[Command], *, patient: bool = False) -> asyncio.Future[list[Receipt]]:
        """The future ends once the commands are durable. Unless `patient`, it fails while Postgres is away."""
        request = Request(commands, patient)
        if self.spans:
            self.spans.submitting(commands, request.future)
        if commands and (self._records or type(commands[0]) is Record):
            self._enqueue_after_records(request)
        else:
            self._enqueue([request])
        return request.future

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            requests, size = [], 0
            while self._queue and size < _ROUND_COMMANDS:
                requests.append(self._queue.popleft())
                size += len(requests[-1].commands)
            if not self._queue:
                self._wake.clear()
            await self._attempt(requests)

    def _enqueue(self, requests: list[Request]) -> None:
        self._queue.extend(requests)
        self._wake.set()

    def _enqueue_after_records(self, request: Request) -> None:
        """Rounds keep no order, and a run's end that overtook the record of a call would have it paid for again."""
        command = request.commands[0]
        if isinstance(command, Record):
            key = command.task, command.step
            self._records.setdefault(key, set()).add(request.future)
            request.future.add_done_callback(partial(self._recorded, key))
        elif isinstance(command, Leased) and (records := self._records.get((command.task, command.step))):
            return asyncio.gather(*records, return_exceptions=True).add_done_callback(
                lambda _: self._enqueue([request])
            )
        return self._enqueue([request])

    def _recorded(self, key: tuple[str, int], future: asyncio.Future[list[Receipt]]) -> None:
        self._records[key].remove(future)
        if not self._records[key]:
            del self._records[key]

    async def _attempt(self, requests: list[Request]) -> None:
        try:
            changes = await self._round(requests)
        except Exception as error:
            await self._recover(requests, error)
            return
        self._trouble.passed()
        await self._committed(changes.events, changes.triggers)
        for request in requests:
            if request.outcome is not None:
                request.finish(request.outcome)
        self._postpone([request for request in requests if request.outcome is None])

    async def _round(self, requests: list[Request]) -> Changes:
        commands = [command for request in requests for command in request.commands]
        if not self._guard.may_settle:
            await self._guard.before_settling()
        needs = {(command.task, need) for command in commands for need in likely_needs(command)}
        if len(commands) <= _FEW and all(isinstance(command, FORESEEABLE) for command in commands):
            changes = await self._without_locks(requests, {command.task for command in commands}, needs)
            if changes:
                return changes
        ids = {command.task for command in commands if not isinstance(command, CREATING)}
        async with self._db.session("BEGIN") as session:
            # 1. Lock the tasks. A new one has no row to lock: its insert fails if another process gets there first.
            now, tasks, busy, incarnation = await lock_tasks(session, ids, {command.task for command in commands} - ids)
            self._guard.confirm(incarnation)
            # 2. Pass the commands through the core, reading what it asks for. It checks each lease's token.
            deciding = Deciding(requests, tasks, busy, Env(now, self._routing()), session.cipher)
            await load(session, tasks, [pair for pair in needs if pair[0] in tasks])
            while needs := deciding.go_on():
                await load(session, tasks, needs)
            # 3. Write the tasks, steps, events and the outbox row, and commit.
            await deciding.changes.write(session)
            return deciding.changes

    async def _without_locks(
        self, requests: list[Request], ids: set[str], needs: set[tuple[str, Need]]
    ) -> Changes | None:
        """The same in two round trips, not five. None if the core needs more rows, or another process came between."""
        async with self._db.session() as session:
            if not (seen := await read_at_once(session, ids, needs)):
                return None
            self._guard.confirm(seen.incarnation)
            deciding = Deciding(requests, seen.tasks, set(), Env(seen.now, self._routing()), session.cipher)
            if deciding.go_on() or not await deciding.changes.write(session, seen=seen):
                return None
            return deciding.changes

    async def _recover(self, requests: list[Request], error: Exception) -> None:
        if isinstance(error, Unavailable) and not isinstance(error, Contended):
            # The commit may have happened all the same. Patient commands are those that are safe to repeat.
            waiting, self._queue = [*requests, *self._queue], deque()
            for request in waiting:
                if not request.patient:
                    request.finish(error)
            self._enqueue([request for request in waiting if not request.future.done()])
            await self._trouble.failed(error)
        elif len(requests) > 1:
            # Halve the round until the request that fails it is alone.
            await self._attempt(requests[: len(requests) // 2])
            await self._attempt(requests[len(requests) // 2 :])
        elif isinstance(error, Contended):
            self._postpone(requests)
        else:
            for request in requests:
                request.finish(error)

    def _postpone(self, requests: list[Request]) -> None:
        """Try again those whose tasks were locked, ever less eagerly, while other rounds go on."""
        loop = asyncio.get_running_loop()
        later: dict[int, list[Request]] = {}
        for request in requests:
            request.strikes += 1
            if not request.patient and loop.time() - request.since > _BUSY_SECONDS:
                request.finish(Contended(f"Task {request.commands[0].task!r} is locked by another process. Try again."))
            elif not request.future.done():
                later.setdefault(min(request.strikes, 50), []).append(request)
        for strikes, group in later.items():
            loop.call_later(0.001 * strikes, self._enqueue, group)
