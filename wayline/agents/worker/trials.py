"""Checks and shadows. The real step's worker offers a copy once it has its outcome, and the candidate's tries it.

A trial holds no lease and gives no command, and runs only in a process that has no other agents than candidates.
So nothing that it does, or fails to do, can reach a task.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from typing import Any, TypeVar

from msgspec import Raw
from msgspec.structs import replace

from wayline.agents.agent import Agent
from wayline.agents.app import App
from wayline.agents.runner import Run
from wayline.agents.worker.host import WorkerHost
from wayline.core.chunks import Chunk
from wayline.core.claim import Claim
from wayline.core.commands import Record, Settle
from wayline.core.errors import Invalid, Unavailable
from wayline.core.limits import MIB
from wayline.core.routes import is_sampled
from wayline.core.trials import Showing, Trial, showing
from wayline.core.values import encode
from wayline.db import trials
from wayline.engine import loops
from wayline.engine.engine import Engine

T = TypeVar("T")
_LARGEST = MIB
_BYTES_AT_ONCE = 16 * MIB
_AT_ONCE = 100


class TrialHost:
    """Lends a trial the worker's threads and lifespans, and keeps nothing that it records."""

    def __init__(self, host: WorkerHost) -> None:
        # Its idempotency keys must differ from those of the real step.
        self.namespace = f"{host.namespace}.shadow"
        self.resources = host.resources
        self._host = host
        self._calls: dict[str, Raw] = {}

    async def record(self, command: Record) -> None:
        if command.call:
            self._calls[command.call.id] = command.call.value

    async def recall(self, task: str, call: str) -> Raw | None:
        return self._calls.get(call)

    def lock(self, claim: Claim, name: str) -> AbstractAsyncContextManager[int]:
        """A real step must never wait for a shadow, so this takes nothing."""
        return nullcontext(0)

    def emit(self, chunk: Chunk) -> None:
        """Whoever follows the task must see the real step alone."""

    def in_thread(self, function: Callable[[], T]) -> Awaitable[T]:
        return self._host.in_thread(function)


class Trials:
    def __init__(self, engine: Engine, worker: str, app: App, agents: dict[str, Agent[Any]], host: WorkerHost) -> None:
        self._db, self._registry = engine.db, engine.registry
        self._worker = worker
        self._app = app
        self._agents = agents
        self._host = host
        self._offers: dict[str, list[Trial]] = {}
        self._bytes = 0
        self._running: dict[str, set[asyncio.Task[None]]] = {name: set() for name in agents}
        self._done: list[Trial] = []

    def sample(self, claim: Claim, settle: Settle, seconds: float) -> None:
        """Note a real step's first attempt, which is all that a candidate gets too. Samples may be dropped."""
        route = self._registry.routes.get(claim.step.route)
        if not route or claim.step.attempt > 1 or (settle.plan is None and settle.fault is None):
            return
        candidates = [(mode, agent) for mode, agent in route.candidates if agent in self._registry.on_trial]
        if not candidates or self._bytes > _BYTES_AT_ONCE or not is_sampled(route, claim.task):
            return
        real = showing(claim.step.agent, settle, seconds)
        board = dict(claim.board)
        if (size := len(encode([claim.step, board, real]))) <= _LARGEST:
            for mode, agent in candidates:
                trial = Trial(route.name, agent, mode, claim.task, claim.step, board, real)
                self._offers.setdefault(agent, []).append(trial)
                self._bytes += size

    async def run(self) -> None:
        await loops.repeat(loops.Trouble("Running checks and shadows"), self._round, 0.1)

    async def close(self) -> None:
        running = [task for tasks in self._running.values() for task in tasks]
        for task in running:
            task.cancel()
        with suppress(Unavailable):
            await self._save()
            if running:
                await trials.abandon(self._db, self._worker)

    async def _round(self) -> None:
        await self._save()
        if not self._agents.keys() <= self._registry.candidates:
            return
        for name, agent in self._agents.items():
            running = self._running[name]
            if (room := min(agent.concurrency, _AT_ONCE) - len(running)) > 0:
                for trial in await trials.take(self._db, name, self._worker, room):
                    running.add(task := asyncio.create_task(self._try(agent, trial)))
                    task.add_done_callback(running.discard)

    async def _save(self) -> None:
        offers, self._offers, self._bytes = self._offers, {}, 0
        for candidate, batch in offers.items():
            await trials.offer(self._db, candidate, batch[: trials.WAITING])
        if done := self._done[:]:
            await trials.finish(self._db, done)
            del self._done[: len(done)]

    async def _try(self, agent: Agent[Any], trial: Trial) -> None:
        claim = Claim(trial.task, replace(trial.step, agent=agent.name), 0, time.time(), board=trial.board)
        run, started = Run(self._app, agent, claim, TrialHost(self._host)), time.monotonic()
        settle = _check(run) if trial.mode == "check" else await _shadow(run)
        seconds = time.monotonic() - started
        trial.tried = showing(agent.name, settle, seconds) if settle else Showing(agent.name, Raw(b"null"))
        self._done.append(trial)


def _check(run: Run) -> Settle | None:
    try:
        run.arguments()
    except BaseException as error:
        return run.failed(error)
    return None


async def _shadow(run: Run) -> Settle:
    if not run.agent.pure or run.agent.uses:
        # The routes were applied when another deployment of this agent could be a shadow.
        return run.failed(Invalid(f"{run.agent.name} was not run: a shadow needs pure=True and no uses=. Mend that."))
    task = asyncio.create_task(run.execute())
    try:
        await asyncio.wait([task], timeout=run.agent.timeout)
        if not task.done():
            return run.timed_out()
        return run.failed(asyncio.CancelledError()) if task.cancelled() else task.result()
    finally:
        if run.ctx:
            run.ctx.stopping = True
        task.cancel()
