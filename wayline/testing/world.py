"""The kit's worker. It makes one move at a time: a claim, a settle or a scripted reply.

With a seed it picks among the possible moves at random, so that steps overlap in the ways that they can on servers.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count, islice
from random import Random

from msgspec.structs import replace

from wayline.agents.runner import Run
from wayline.core.blackboard import Rows
from wayline.core.claim import Claim
from wayline.core.commands import Leased, Settle, Wake
from wayline.core.entries import STATE, Call, call_group
from wayline.core.events import Event
from wayline.core.state import Lease
from wayline.core.task import Task
from wayline.testing.cast import Cast
from wayline.testing.clock import VirtualLoop
from wayline.testing.gate import Gate
from wayline.testing.host import KitHost
from wayline.testing.script import Script
from wayline.testing.store import Key, Store

Move = Callable[[], None]
_JUMPS = 20_000
_CHOICES = 32
"""A seed picks among this many of the oldest moves of each kind, so that a move costs the same in a wide gather."""


class Stuck(AssertionError):
    """A task is still running, and will not stop by itself."""


@dataclass
class Flight:
    run: Run
    task: asyncio.Task[Settle]
    timer: asyncio.TimerHandle


class World:
    def __init__(self, cast: Cast, loop: VirtualLoop, seed: int | None, crash: bool, patience: float) -> None:
        self.store = Store(loop.time, cast)
        self.store.listeners += [self._changed, self._tell_subscribers]
        self.gate = Gate(self.store, loop)
        self.host = KitHost(self.store, self.gate)
        self.scripts: dict[str, Script] = {}
        self.flights: dict[Key, Flight] = {}
        self._cast = cast
        self._loop = loop
        self._random = None if seed is None else Random(seed)
        # Some seeds run steps nearly one after another, and others start all that they can first.
        self._eagerness = self._random.uniform(0.15, 0.95) if self._random else 1.0
        self._crash = crash
        self._patience = patience
        self._tokens = count(1)
        self._ready: dict[str, dict[Key, None]] = {}
        self._running: Counter[str] = Counter()
        self._waiting: dict[Key, None] = {}
        self._ended: dict[Key, Leased] = {}
        self._timers: dict[Key, asyncio.TimerHandle] = {}

    async def run_until(self, done: Callable[[], bool]) -> str | None:
        """Make every move, and let time pass, until `done` holds and no move is left. Or return why not."""
        jumps, deadline = self._loop.jumps + _JUMPS, time.monotonic() + self._patience
        while time.monotonic() < deadline:
            await self._loop.quiet()
            if self.gate.serve(self._start):
                continue
            if move := self._choose() or self._break_deadlock():
                move()
            elif done():
                return None
            elif not await self._loop.tick(working=bool(self.flights)):
                return "nothing is left that could move it"
            elif self._loop.jumps > jumps:
                return f"the clock has jumped {_JUMPS:,} times. To test an endless loop, use kit.advance"
        return f"{self._patience:g} real seconds have passed. If the work is that slow, raise Kit(patience=)"

    def stop(self) -> None:
        for key, flight in self.flights.items():
            self._interrupt(key, flight.run.released())

    def _choose(self) -> Move | None:
        width = _CHOICES if self._random else 1
        claims = [partial(self._claim, key) for key in self._claimable(width)]
        others = [partial(self._settle, key) for key in islice(self._ended, width)]
        others += [partial(self._reply, key) for key in islice(self._waiting, width)]
        if self._random is None:
            return next(iter(claims or others), None)
        moves = claims if claims and (not others or self._random.random() < self._eagerness) else others
        return self._random.choice(moves) if moves else None

    def _claimable(self, width: int) -> Iterator[Key]:
        for name, keys in self._ready.items():
            if keys and name in self._cast.roles and self._has_room(name):
                yield from islice(keys, width)

    def _has_room(self, agent: str) -> bool:
        return self._running[agent] < self._cast.agent(agent).concurrency

    def _break_deadlock(self) -> Move | None:
        for key, cause in self.gate.deadlocked():
            return partial(self._interrupt, key, replace(self.flights[key].run.released(), cause=cause))
        return None

    def _claim(self, key: Key) -> None:
        step = self.store.step(key)
        del self._ready[step.agent][key]
        if not self._cast.agent(step.agent).uses:
            self._start(key)
            return
        run = self._lease(key)
        try:
            self.gate.queue(key[0], step, run.needs())
        except Exception as error:
            self.store.execute(run.failed(error))
        else:
            del self.store.tasks[key[0]].leases[step.number]

    def _lease(self, key: Key) -> Run:
        task, step = self.store.tasks[key[0]], self.store.step(key)
        app, agent = self._cast.roles[step.agent]
        lease = task.leases[step.number] = Lease(next(self._tokens), "kit", self.store.now)
        claim = Claim(key[0], step, lease.token, lease.since, task.head.traceparent)
        if agent.signature.takes_ctx:
            claim.board = Rows(dict(task.entries.get(STATE, {})))
            claim.calls = {c.id: c.value for c in task.group(call_group(step.number)) if isinstance(c, Call)}
        return Run(app, agent, claim, self.host)

    def _start(self, key: Key) -> bool:
        if not self._has_room(self.store.step(key).agent):
            return False
        run = self._lease(key)
        timer = self._loop.call_later(run.agent.timeout, lambda: self._interrupt(key, run.timed_out()))
        flight = self.flights[key] = Flight(run, self._loop.create_task(run.execute()), timer)
        flight.task.add_done_callback(lambda _: self._returned(key, flight))
        self._running[run.agent.name] += 1
        return True

    def _returned(self, key: Key, flight: Flight) -> None:
        run, task = flight.run, flight.task
        if self.flights.get(key) is not flight or key in self._ended:
            return
        flight.timer.cancel()
        if self._crash and not run.claim.step.deaths:
            self._ended[key] = replace(run.released(), died=True)
        elif task.cancelled():
            self._ended[key] = run.failed(asyncio.CancelledError("The step's own code cancelled it."))
        else:
            self._ended[key] = run.failed(error) if (error := task.exception()) else task.result()

    def _interrupt(self, key: Key, command: Leased) -> None:
        flight = self.flights[key]
        flight.timer.cancel()
        if flight.run.ctx:
            flight.run.ctx.stopping = True
        flight.task.cancel()
        self._ended.setdefault(key, command)

    def _settle(self, key: Key) -> None:
        self._running[self.flights.pop(key).run.agent.name] -= 1
        command, task = self._ended.pop(key), self.store.tasks[key[0]]
        self.gate.leave(key)
        if key[1] in task.leases:
            self.store.execute(command)

    def _reply(self, key: Key) -> None:
        del self._waiting[key]
        task = self.store.tasks[key[0]]
        step = task.step(key[1])
        if step and task.head.status != "failed" and (command := self.scripts[key[0]].reply(task, step)):
            self.store.execute(command)

    def _tell_subscribers(self, task: Task, event: Event) -> None:
        for subscriber in (subscriber for app in self._cast.apps for subscriber in app.subscribers):
            if command := subscriber.command(event, task.head):
                self.store.execute(command)

    def _changed(self, task: Task, event: Event) -> None:
        # A retry lets the script go on with questions that it could not answer while the task was failed.
        touched = task.open_steps() if event.type == "task_retried" else (*event.opened, *event.changed)
        for number in (*event.closed, *(step.number for step in touched)):
            key, step = (event.task, number), task.step(number)
            if timer := self._timers.pop(key, None):
                timer.cancel()
            for keys in self._ready.values():
                keys.pop(key, None)
            if number not in task.leases:
                self.gate.leave(key)
            if step is None:
                continue
            if number in task.leases:
                if step.state == "stopping":
                    self._interrupt(key, self.flights[key].run.released())
            elif step.runnable:
                self._ready.setdefault(step.agent, {})[key] = None
            elif step.state in ("asking", "receiving") and event.task in self.scripts:
                self._waiting[key] = None
            elif step.wake_at is not None and not step.held:
                wake = partial(self.store.execute, Wake(number, task=event.task), not_before=step.wake_at)
                self._timers[key] = self._loop.call_later(step.wake_at - self.store.now, wake)
        if event.status == "deleted":
            for key in [key for key in self._timers if key[0] == event.task]:
                self._timers.pop(key).cancel()
