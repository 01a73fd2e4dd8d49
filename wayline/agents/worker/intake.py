"""The claim: turns triggers into leases, in rounds, taking only what the worker has room for."""

import asyncio
import secrets
import time
from collections.abc import Callable

from wayline.agents.worker.contexts import Contexts
from wayline.agents.worker.lane import Lane
from wayline.core.claim import Claim, Trigger
from wayline.core.limits import MIB
from wayline.db import leases
from wayline.db.database import Database, Session
from wayline.engine.engine import Engine
from wayline.engine.loops import Trouble, repeat
from wayline.eventlog.inbox import Delivery

OVERLOOKED_SECONDS = 2.0
"""A step that has waited this much longer than those whose triggers are arriving is taken straight from Postgres."""
_BYTES_IN_FLIGHT = 256 * MIB
_BYTES_AT_ONCE = 32 * MIB


class Intake:
    def __init__(self, engine: Engine, worker: str, lanes: dict[str, Lane], start: Callable[[Claim], None]) -> None:
        self.wake = asyncio.Event()
        self.claiming = asyncio.Lock()
        """Held from before leases are taken until their steps have been started."""
        self.bytes = 0
        """The size of the inputs and blackboards in flight."""
        self.errors = 0
        """How often a round has failed, perhaps after it had taken leases."""
        self.open = True
        self.contexts = Contexts(engine.db)
        self._db = engine.db
        self._registry = engine.registry
        self._guard = engine.guard
        self._worker = worker
        self.lanes = lanes
        self._start = start
        self._trouble = Trouble("Claiming steps")
        self._budget = 0

    @property
    def has_memory(self) -> bool:
        return self.bytes < _BYTES_IN_FLIGHT

    async def run(self) -> None:
        await repeat(self._trouble, self._when_woken)

    async def _when_woken(self) -> None:
        await self.wake.wait()
        self.wake.clear()
        try:
            if self.open:
                await self._round()
        except Exception:
            self.errors += 1
            raise

    async def _round(self) -> None:
        async with self.claiming:
            # 1. Take as many triggers as there is room for.
            self._budget = min(_BYTES_IN_FLIGHT - self.bytes, _BYTES_AT_ONCE)
            taken = {lane: self._take(lane) for lane in self.lanes.values() if lane.inbox.waiting and lane.room > 0}
            # 2. Lease their steps, and start them.
            triggers = [trigger for deliveries in taken.values() for trigger, _, _ in deliveries if trigger]
            for claim in await self.claim(triggers):
                lane = self.lanes[claim.step.agent]
                lane.lag = max(lane.lag, claim.since - claim.step.ready_at)
            # 3. Only now may the offsets be committed: from here on the lease carries each step.
            for lane, deliveries in taken.items():
                lane.inbox.answered(deliveries)
                if deliveries and lane.inbox.waiting:
                    self.wake.set()
            # 4. Look for steps whose triggers are lost, or are stuck behind another worker, and for probes.
            now = time.monotonic()
            due = [lane for lane in self.lanes.values() if now >= lane.search_at and lane.room > 0]
            if due := [lane for lane in due if lane.lag or not lane.inbox.waiting]:
                await self._rescue(due, now)
            for lane in self.lanes.values():
                if lane.circuit.probes and lane.vacancies > 0 and not lane.agent.uses:
                    await self.claim(await leases.least_tried(self._db, lane.agent.name, lane.agent.version))

    def _take(self, lane: Lane) -> list[Delivery]:
        waiting, taken = lane.inbox.waiting, []
        for _ in range(min(lane.room, len(waiting))):
            if self._budget <= 0:
                break
            taken.append(delivery := waiting.popleft())
            self._budget -= delivery[0].size if delivery[0] else 0
        return taken

    async def _rescue(self, lanes: list[Lane], now: float) -> None:
        searches = []
        for lane in lanes:
            agent, patience = lane.agent, OVERLOOKED_SECONDS + 2 * lane.lag
            searches.append(leases.Search(agent.name, patience, lane.room, bool(agent.uses), agent.version))
            # On the next whole second, so that all lanes share one search.
            lane.lag, lane.search_at = 0.0, now // 1 + 1
        triggers = []
        for trigger in await leases.overlooked(self._db, searches):
            if self._budget > 0:
                triggers.append(trigger)
                self._budget -= trigger.size
        for claim in await self.claim(triggers):
            lane = self.lanes[claim.step.agent]
            lane.rescued += 1
            lane.search_at = now
            self.wake.set()

    async def claim(self, triggers: list[Trigger], *, alone: bool = False) -> list[Claim]:
        """Lease and start the steps that can be had. The caller holds `claiming`."""
        if not triggers:
            return []
        token = new_token()
        # If an answer is lost, the same token gets the same steps.
        claims = await self._trouble.outlast(lambda: self.lease(self._db, triggers, token, alone))
        await self.furnish(claims, limited=False)
        for claim in claims:
            self._start(claim)
        return claims

    @property
    def versions(self) -> dict[str, int]:
        """The newest version of each agent's input that this worker reads."""
        return {name: lane.agent.version for name, lane in self.lanes.items()}

    async def lease(self, db: Database | Session, triggers: list[Trigger], token: int, alone: bool) -> list[Claim]:
        if not self._guard.may_settle:
            # A database that is behind the log shows steps as open that have settled.
            await self._guard.before_settling()
        return await leases.claim(db, triggers, token, self._worker, self.versions, alone)

    async def furnish(self, claims: list[Claim], *, limited: bool) -> None:
        """Load what `ctx` needs. A step that has limits gets it only once it has those, so that it is fresh."""
        agents = [lane.agent for lane in self.lanes.values() if bool(lane.agent.uses) is limited]
        # A shadow may read the blackboard where the real agent does not.
        with_ctx = {agent.name for agent in agents if agent.signature.takes_ctx or agent.name in self._registry.sampled}
        if wanting := [claim for claim in claims if claim.step.agent in with_ctx]:
            await self._trouble.outlast(lambda: self.contexts.furnish(wanting))


def new_token() -> int:
    return secrets.randbits(62) | 1 << 62
