"""The settle: every command of a process goes through here, in rounds that each take one transaction.

A round takes whatever arrived during the one before, with no timer. So a lone command is quick and many are cheap.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from wayline.core.claim import Trigger
from wayline.core.commands import Answer, Command, Env, Leased, Record, Wake
from wayline.core.decide import CREATING
from wayline.core.errors import Refused, Unavailable
from wayline.core.events import Event
from wayline.core.history import advance
from wayline.core.limits import MIB
from wayline.core.routes import Routing
from wayline.core.state import Head
from wayline.core.task import EVERY_STEP, Need, NotLoaded, Task
from wayline.db.changes import Changes
from wayline.db.database import Contended, Database, Session
from wayline.db.loading import load, lock_tasks
from wayline.engine.guard import Guard
from wayline.engine.loops import Trouble

if TYPE_CHECKING:
    from wayline.telemetry.spans import Spans

_ROUND_COMMANDS = 1000
_ROUND_BYTES = 16 * MIB
_EXACT_READS = 4
"""After this many reads a round stops asking for single rows, so that a deep tree costs few statements."""
_BUSY_SECONDS = 30.0


class Receipt(NamedTuple):
    task: Task
    """Whole only if the command made it."""
    event: Event | None
    """None if the command had had its effect already."""


class Request:
    """Commands that take effect together or not at all. Only commands that create tasks come in groups."""

    __slots__ = ("commands", "future", "outcome", "patient", "since", "strikes")

    def __init__(self, commands: Sequence[Command], patient: bool) -> None:
        loop = asyncio.get_running_loop()
        self.commands = commands
        self.patient = patient
        self.future: asyncio.Future[list[Receipt]] = loop.create_future()
        self.outcome: list[Receipt] | Exception | None = None
        self.since = loop.time()
        self.strikes = 0

    def finish(self, outcome: list[Receipt] | Exception) -> None:
        if self.future.done():
            return
        if isinstance(outcome, Exception):
            self.future.set_exception(outcome)
        else:
            self.future.set_result(outcome)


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
            changes, triggers = await self._round(requests)
        except Exception as error:
            await self._recover(requests, error)
            return
        self._trouble.passed()
        await self._committed(changes.events, triggers)
        for request in requests:
            if request.outcome is not None:
                request.finish(request.outcome)
        self._postpone([request for request in requests if request.outcome is None])

    async def _round(self, requests: list[Request]) -> tuple[Changes, list[Trigger]]:
        commands = [command for request in requests for command in request.commands]
        ids = {command.task for command in commands if not isinstance(command, CREATING)}
        if not self._guard.may_settle:
            await self._guard.before_settling()
        async with self._db.session("BEGIN") as session:
            # 1. Lock the tasks. A new one has no row to lock: its insert fails if another process gets there first.
            now, tasks, busy, incarnation = await lock_tasks(session, ids, {command.task for command in commands} - ids)
            self._guard.confirm(incarnation)
            # 2. Pass the commands through the core, reading what it asks for. It checks each lease's token.
            changes = Changes(session.cipher)
            needs = {(c.task, need) for c in commands if c.task in tasks for need in _likely_needs(c)}
            await _decide(
                session, tasks, [r for r in requests if _reset(r, busy)], needs, Env(now, self._routing()), changes
            )
            # 3. Write the tasks, steps, events and the outbox row, and commit.
            return changes, await changes.write(session)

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


def _reset(request: Request, busy: set[str]) -> bool:
    request.outcome = None
    return not busy or not any(command.task in busy for command in request.commands)


def _likely_needs(command: Command) -> Iterator[Need]:
    if isinstance(command, Leased | Wake | Answer):
        yield Need("step", command.step)
        if isinstance(command, Leased) and command.parent:
            yield Need("step", command.parent)


async def _decide(
    session: Session,
    tasks: dict[str, Task],
    requests: list[Request],
    needs: set[tuple[str, Need]],
    env: Env,
    changes: Changes,
) -> None:
    """Give each request its outcome. Those for which the round has no room are left with none."""
    reads = 0
    while requests:
        await load(session, tasks, needs)
        reads, needs, waiting = reads + 1, set(), []
        for request in requests:
            if changes.bytes > _ROUND_BYTES:
                return
            try:
                request.outcome = _advance(session, tasks, request.commands, env, changes)
            except NotLoaded as missing:
                waiting.append(request)
                needs.update(
                    (request.commands[0].task, n if reads < _EXACT_READS else _wider(n)) for n in missing.needs
                )
            except Refused as refusal:
                request.outcome = refusal
        requests = waiting


def _advance(
    session: Session, tasks: dict[str, Task], commands: Sequence[Command], env: Env, changes: Changes
) -> list[Receipt]:
    made: dict[str, Task] = {}
    steps = []
    for command in commands:
        task = (
            tasks.get(command.task) or made.get(command.task) or made.setdefault(command.task, Task(Head(command.task)))
        )
        steps.append((task, advance(task, command, env)))
    tasks.update(made)
    for task, step in steps:
        if step:
            changes.add(task, step[0], session.cipher.seal(step[1]))
    return [Receipt(task, step[0] if step else None) for task, step in steps]


def _wider(need: Need) -> Need:
    if need.kind == "entry":
        return Need("group", group=need.group)
    return EVERY_STEP if need.kind in ("step", "children") else need
