"""The gate: a worker's share of limits and locks, taken and given back in rounds, as a group commit.

A worker grants only to itself, so nothing is ever granted to somebody who cannot use it at once. A step that waits for
a limit is parked in Postgres with no lease, and any worker may take it. A step that waits for a lock is running.
"""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from wayline.agents.worker.flights import Flights, key_of
from wayline.agents.worker.holdings import Holdings, Request
from wayline.agents.worker.intake import Intake, new_token
from wayline.core.claim import Claim, Trigger
from wayline.core.runs import ALONE_AFTER_DEATHS
from wayline.core.tickets import Resource, Served, Ticket, serve
from wayline.core.values import digest, encode
from wayline.db import tickets
from wayline.db.cipher import Cipher
from wayline.db.database import Contended, Session
from wayline.db.tickets import Picture
from wayline.engine import loops
from wayline.engine.engine import Engine

_QUICKEST, _SLOWEST, _IDLE = 0.002, 0.05, 0.25
"""Seconds between looks at what other workers have freed: while things move, while they do not, with nobody waiting."""


class Gate:
    def __init__(self, engine: Engine, intake: Intake, flights: Flights, start: Callable[[Claim], None]) -> None:
        self.busy = asyncio.Lock()
        """Held from before leases are taken until their steps have been started."""
        self.drawing: dict[str, Ticket] = {}
        self.errors = 0
        self.holdings = Holdings(engine.db, flights)
        self._engine = engine
        self._intake = intake
        self._lanes = intake.lanes
        self._flights = flights
        self._start = start
        self._wake = asyncio.Event()
        self._trouble = loops.Trouble("Taking limits and locks")
        self._numbers = itertools.count()
        self._returning: set[str] = set()
        self._pause = _IDLE
        self._holders: set[str] = set()

    async def run(self) -> None:
        await loops.repeat(self._trouble, self._when_due)

    def queue(self, claim: Claim, needs: list[Resource]) -> None:
        """Put a claimed step in line for its limits."""
        step = claim.step
        ticket = _ticket(claim, "", needs, self._engine.db.cipher)
        ticket.since, ticket.suspect = step.ready_at, step.deaths >= ALONE_AFTER_DEATHS
        ticket.line = digest(encode([step.agent, step.version, ticket.suspect, sorted(ticket.needs.items())]))
        self.drawing[ticket.key] = ticket
        self._wake.set()

    def landed(self, claim: Claim) -> None:
        """A step that used limits has ended."""
        self._give_back(_key(claim, ""))

    def redraw(self) -> None:
        """A restored database can have a step's lease and lack the ticket that it drew later."""
        for ticket in self.holdings.waiting():
            self.drawing[ticket.key] = ticket
            self._wake.set()

    @asynccontextmanager
    async def lock(self, claim: Claim, name: str) -> AsyncIterator[int]:
        ticket = _ticket(claim, str(next(self._numbers)), [Resource(name, slots=1, lock=True)], self._engine.db.cipher)
        granted: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self.drawing[ticket.key], self.holdings.requests[ticket.key] = ticket, Request(ticket, key_of(claim), granted)
        self._wake.set()
        try:
            yield await granted
        finally:
            self._give_back(ticket.key)

    def _give_back(self, key: str) -> None:
        self.holdings.drop(key)
        self._returning.add(key)
        self._wake.set()

    async def _when_due(self) -> None:
        if self.holdings.requests or any(lane.agent.uses for lane in self._lanes.values()):
            await loops.wait(self._wake, self._pause)
        else:
            await self._wake.wait()
        self._wake.clear()
        began = time.monotonic()
        try:
            async with self.busy:
                picture = await self._round()
        except Exception:
            self.errors += 1
            self._wake.set()
            raise
        holders = {ticket.key for ticket in picture.tickets if ticket.fence is not None}
        pause = _QUICKEST if holders != self._holders else min(self._pause * 1.5, _SLOWEST)
        waiting = self.drawing or len(holders) < len(picture.tickets)
        # However many lines there are, looking at them takes a small share of the time.
        self._pause = min(max(pause, 3 * (time.monotonic() - began)), _IDLE) if waiting else _IDLE
        self._holders = holders
        await self.holdings.observe(picture)

    async def _round(self) -> Picture:
        db = self._engine.db
        drawing, returning = list(self.drawing.values()), set(self._returning)
        if not drawing and not returning:
            picture = await tickets.front(db)
            if not picture.void and not self._serve(picture).granted:
                return picture
        async with tickets.turn(db) as session:
            # 1. Join the lines, and give back what is done with. Both are safe to repeat.
            if drawing:
                await tickets.draw(session, drawing)
            parking = [ticket for ticket in drawing if not ticket.lock]
            locked = await tickets.park(session, parking) if parking else set()
            if returning:
                await tickets.give_back(session, returning)
            # 2. See whose turn it is.
            picture = await tickets.front(session)
            if any(ticket.fence is None for ticket in picture.void):
                await tickets.purge(session)
                picture = await tickets.front(session)
            elif picture.void:
                await tickets.give_back(session, (ticket.key for ticket in picture.void))
            # 3. Lease the parked steps and grant their limits in one commit, so that neither outlives the other.
            claims = await self._grant(session, self._serve(picture))
        self._returning -= returning
        for ticket in drawing:
            if (ticket.lock or (ticket.task, ticket.step) not in locked) and self.drawing[ticket.key] is ticket:
                del self.drawing[ticket.key]
        await self._intake.furnish(claims, limited=True)
        for claim in claims:
            self.holdings.gain(_key(claim, ""), key_of(claim))
            self._start(claim)
        if claims:
            # Only the front of each line was read, and more may fit.
            self._wake.set()
        return picture

    def _serve(self, picture: Picture) -> Served:
        registry, lanes = self._engine.registry, self._lanes
        room = {name: lane.vacancies for name, lane in lanes.items() if self._intake.open and self._intake.has_memory}
        alone, versions = not self._flights.all, self._intake.versions

        def take(ticket: Ticket) -> bool:
            nonlocal alone
            if ticket.lock:
                return ticket.key in self.holdings.requests
            if (ticket.version or 1) > versions.get(ticket.agent, 0):
                return False
            if ticket.suspect:
                taken = alone and ticket.agent in lanes and lanes[ticket.agent].isolating and self._intake.open
                alone = alone and not taken
                return taken
            room[ticket.agent] = room.get(ticket.agent, 0) - 1
            return room[ticket.agent] >= 0

        def in_play(ticket: Ticket) -> bool:
            """A step that no worker would take must not keep others from its limits."""
            if ticket.fence is not None or ticket.lock:
                return True
            if (ticket.version or 1) > max(registry.live.get(ticket.agent, 0), versions.get(ticket.agent, 0)):
                return False
            if room.get(ticket.agent):
                return True
            staffing = registry.fleet.get(ticket.agent)
            return bool(staffing and staffing.workers and (ticket.suspect or not staffing.outage))

        return serve(list(filter(in_play, picture.tickets)), picture.started, picture.now, take)

    async def _grant(self, session: Session, served: Served) -> list[Claim]:
        parked = [ticket for ticket in served.granted if not ticket.lock]
        triggers = [Trigger(ticket.task, ticket.step, ticket.agent) for ticket in parked]
        alone = any(ticket.suspect for ticket in parked)
        claims = await self._intake.lease(session, triggers, new_token(), alone) if parked else []
        leased, wanted = {_key(claim, "") for claim in claims}, {ticket.key for ticket in parked}
        if not leased <= wanted:
            raise Contended("A step ran again while its limits were being granted.")
        served.granted = [ticket for ticket in served.granted if ticket.lock or ticket.key in leased]
        if served.granted:
            fence = await tickets.grant(session, served)
            for ticket in served.granted:
                ticket.fence = fence
        return claims


def _key(claim: Claim, suffix: str) -> str:
    return f"{claim.task}/{claim.step.number}/{claim.step.run}/{suffix}"


def _ticket(claim: Claim, suffix: str, needs: list[Resource], cipher: Cipher) -> Ticket:
    step, by_id = claim.step, {cipher.blind(need.id): need for need in needs}
    return Ticket(
        _key(claim, suffix), claim.task, step.number, step.run, step.agent, next(iter(by_id)), by_id, token=claim.token
    )
