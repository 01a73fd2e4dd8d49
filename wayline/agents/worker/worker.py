"""A worker's life: publish its agents, take steps until told to stop, then finish or hand back what it has."""

import asyncio
import logging
import os
import secrets
import socket
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Any

from wayline.agents.app import App
from wayline.agents.runner import Run
from wayline.agents.worker.feeds import Feeds
from wayline.agents.worker.flights import Flight, Flights
from wayline.agents.worker.gate import Gate
from wayline.agents.worker.heartbeat import Heartbeat
from wayline.agents.worker.host import WorkerHost
from wayline.agents.worker.intake import Intake
from wayline.agents.worker.isolation import Isolation
from wayline.agents.worker.lane import Lane
from wayline.agents.worker.trials import Trials
from wayline.agents.worker.watchdog import Watchdog
from wayline.core.claim import Claim
from wayline.core.commands import Release, Settle
from wayline.core.registry import Load
from wayline.core.runs import ALONE_AFTER_DEATHS
from wayline.db import fleet, leases
from wayline.engine import loops
from wayline.engine.engine import Engine
from wayline.eventlog import topics
from wayline.settings import Settings

_log = logging.getLogger("wayline")
_TICK = 0.2
_LAST_SETTLE_SECONDS = 5.0


class Worker:
    """Make it inside a running event loop. `agents` names the part of the app that it runs."""

    def __init__(self, app: App, settings: Settings, agents: list[str] | None = None) -> None:
        self.id = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(2)}"
        self.app = app
        self.agents = app.select(agents)
        self.engine = Engine(settings)
        self.lanes: dict[str, Lane] = {}
        self.host = WorkerHost(self.engine, {}, lambda claim, name: self.gate.lock(claim, name))
        self.trials = Trials(self.engine, self.id, app, self.agents, self.host)
        self.flights = Flights(self.engine.settler, self.host, self.trials, self._judge, self._landed, self._leeway)
        self.intake = Intake(self.engine, self.id, self.lanes, self._admit)
        self.gate: Gate = Gate(self.engine, self.intake, self.flights, self._start)
        self.isolation = Isolation(self.engine, self.id, self.intake, self.gate, self.flights)
        self.watchdog = Watchdog(self.id, self.flights, self.engine.guard, settings.lease_seconds)
        self.heartbeat = Heartbeat(settings, self.id, self._report, self.watchdog)
        self._stopping = asyncio.Event()
        self._hurry = False
        self._audited, self._audited_at = (0, 0, 0), time.monotonic()

    def stop(self) -> None:
        """Take no new work, and end once the steps in flight have, or the grace period has. Twice ends it at once."""
        self._hurry = self._stopping.is_set()
        self._stopping.set()

    async def run(self, ready: Callable[[], object] = lambda: None) -> None:
        """Work until `stop`. If `host.threads` is not empty afterwards, some `def` agent has not returned."""
        engine = self.engine
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(engine.running())
            self.host.resources.update(await stack.enter_async_context(self.app.started()))
            stack.callback(self.host.close)
            await asyncio.to_thread(topics.ensure, engine.cluster, topics.needed(engine.cluster, self.agents))
            await asyncio.to_thread(self.host.chunks.connect)
            stack.push_async_callback(asyncio.to_thread, self.host.chunks.close)
            await self._open_lanes(stack)
            await self.heartbeat.beat(engine.db)
            await self._publish()
            self.heartbeat.start()
            stack.push_async_callback(asyncio.to_thread, self.heartbeat.close)
            tending = asyncio.create_task(loops.repeat(loops.Trouble("Watching the steps"), self._tend, _TICK))
            stack.push_async_callback(loops.stop, tending, asyncio.create_task(self._tick()))
            stack.push_async_callback(loops.stop, *map(asyncio.create_task, (self.gate.run(), self.isolation.run())))
            stack.push_async_callback(self.trials.close)
            stack.push_async_callback(loops.stop, asyncio.create_task(self.trials.run()))
            claiming = asyncio.create_task(self.intake.run())
            stack.push_async_callback(self._wind_down, claiming)
            await stack.enter_async_context(Feeds(engine).running(self.app, self.agents))
            ready()
            await self._stopping.wait()

    async def _open_lanes(self, stack: AsyncExitStack) -> None:
        loop, wake = asyncio.get_running_loop(), self.intake.wake

        def arrived() -> None:
            if not wake.is_set() and not loop.is_closed():
                loop.call_soon_threadsafe(wake.set)

        stack.push_async_callback(asyncio.to_thread, self._close_inboxes)
        for name, agent in self.agents.items():
            self.lanes[name] = Lane(agent, self.engine.cluster, arrived)
        # Joining a group that has a dead member takes a while, and meanwhile steps can be had from Postgres.
        deadline = time.monotonic() + 1.5
        for lane in self.lanes.values():
            await asyncio.to_thread(lane.inbox.joined.wait, max(deadline - time.monotonic(), 0))

    def _close_inboxes(self) -> None:
        deadline = time.monotonic() + 3
        for lane in self.lanes.values():
            lane.inbox.stop()
        for lane in self.lanes.values():
            lane.inbox.join(max(deadline - time.monotonic(), 0))

    async def _publish(self) -> None:
        await fleet.publish(self.engine.db, [agent.spec() for agent in self.agents.values()])
        await self.engine.registry.refresh()

    def _report(self) -> dict[str, Load]:
        return {name: lane.load() for name, lane in self.lanes.items()}

    def _admit(self, claim: Claim) -> None:
        agent = self.lanes[claim.step.agent].agent
        if not agent.uses:
            return self._start(claim)
        run = Run(self.app, agent, claim, self.host)
        try:
            return self.gate.queue(claim, run.needs())
        except Exception as error:
            failing = self.engine.settler.submit([run.failed(error)], patient=True)
            return failing.add_done_callback(asyncio.Future.exception)

    def _start(self, claim: Claim) -> None:
        lane = self.lanes[claim.step.agent]
        lane.circuit.probes = 0
        lane.alone = claim.step.deaths >= ALONE_AFTER_DEATHS
        lane.running += 1
        lane.claimed += 1
        self.intake.bytes += _size(claim)
        self.flights.start(Run(self.app, lane.agent, claim, self.host))

    def _judge(self, run: Run, settle: Settle) -> None:
        lane = self.lanes[run.agent.name]
        lane.circuit.judge(run, settle)
        if settle.fault and settle.fault.kind == "critical":
            lane.critical += 1
            _log.error("%s met a critical %s in task %r.", run.agent.name, settle.fault.type, run.claim.task)
        # Its traceback holds the step's frames, which would otherwise wait for the collector.
        run.error = None

    def _leeway(self, flight: Flight) -> float:
        """How long a step may take to stop. Once its lease ends, the next in line gets its slot or lock."""
        holds = any(limit.resource.slots for limit in flight.run.agent.uses) or self.gate.holdings.has_lock(flight.key)
        return self.engine.settings.lease_seconds if holds else 0.0

    def _landed(self, run: Run) -> None:
        lane = self.lanes[run.agent.name]
        lane.running -= 1
        lane.alone = False
        if run.agent.uses:
            self.gate.landed(run.claim)
        if lane.isolating:
            self.isolation.wake.set()
        self.intake.bytes -= _size(run.claim)
        self.intake.wake.set()

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(_TICK)
            self.flights.tend()
            self.intake.contexts.expire()
            self.intake.wake.set()

    async def _tend(self) -> None:
        if self.flights.all:
            self.flights.stop(await leases.stopping(self.engine.db, self.id))
        for lane in self.lanes.values():
            await lane.circuit.share(self.engine.db, self.engine.registry)
        errors = self.flights.errors + self.intake.errors + self.gate.errors + self.watchdog.interventions
        doubts = (self.engine.db.outages, self.heartbeat.lapses, errors)
        # A step that loses its lease while it waits for a lock is told by nothing else: its ticket just goes.
        overdue = time.monotonic() - self._audited_at > self.engine.settings.lease_seconds
        if doubts != self._audited or (overdue and self.gate.holdings.waiting()):
            await self._audit()
            self._audited, self._audited_at = doubts, time.monotonic()

    async def _audit(self) -> None:
        """After an outage or a freeze, make the steps in flight and the leases in Postgres agree again."""
        await self._publish()
        async with self.intake.claiming, self.gate.busy:
            before = set(self.flights.all)
            held = set(await leases.held_by(self.engine.db, [self.id]))
            queuing = {(t.task, t.step, t.token or 0) for t in self.gate.drawing.values()}
        self.flights.hand_back([self.flights.all[key] for key in before - held if key in self.flights.all])
        self.gate.redraw()
        for task, step, token in held - before - queuing:
            stray = Release(step, token, task=task)
            self.engine.settler.submit([stray], patient=True).add_done_callback(asyncio.Future.exception)

    async def _wind_down(self, claiming: asyncio.Task[Any]) -> None:
        deadline = time.monotonic() + self.engine.settings.grace_seconds
        if self.flights.all:
            _log.info(
                "Stopping: %d steps have %g s to finish.", len(self.flights.all), self.engine.settings.grace_seconds
            )
        self.intake.open = False
        for lane in self.lanes.values():
            lane.inbox.stop()
        # A round that is under way may have taken leases, so it gets a moment to start their steps.
        await self._until(
            lambda: not (self.intake.claiming.locked() or self.gate.busy.locked() or self.gate.drawing),
            time.monotonic() + _LAST_SETTLE_SECONDS,
        )
        await loops.stop(claiming)
        await self._until(lambda: not self.flights.all or self._hurry, deadline)
        if unfinished := [flight for flight in self.flights.all.values() if not flight.command]:
            _log.warning("Handing back %d steps that did not finish in time.", len(unfinished))
            self.flights.hand_back(unfinished)
        await self._until(lambda: not self.flights.all, time.monotonic() + _LAST_SETTLE_SECONDS)

    @staticmethod
    async def _until(condition: Callable[[], bool], deadline: float) -> None:
        while not condition() and time.monotonic() < deadline:
            await asyncio.sleep(0.01)


def _size(claim: Claim) -> int:
    return claim.board_bytes + (claim.step.payload.size if claim.step.payload else 0)
