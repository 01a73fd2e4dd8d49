"""What a worker's running steps hold and wait for, kept in step with the tickets that the gate reads."""

import asyncio
import random
from collections import Counter
from typing import NamedTuple

from wayline.agents.worker.flights import FlightKey, Flights
from wayline.core import deadlock
from wayline.core.lock_views import DeadlockView
from wayline.core.state import Fault
from wayline.core.tickets import Ticket
from wayline.db import deadlocks, tickets
from wayline.db.database import Database
from wayline.db.tickets import Picture

_PAUSE_PER_WAITER, _LONGEST_PAUSE = 0.1, 30.0


class Request(NamedTuple):
    """One `ctx.lock`, from its call to the end of its block."""

    ticket: Ticket
    owner: FlightKey
    granted: asyncio.Future[int]


class Holdings:
    def __init__(self, db: Database, flights: Flights) -> None:
        self.requests: dict[str, Request] = {}
        self.deadlocks: Counter[str] = Counter()
        """By the agent of the step that was stopped."""
        self._db = db
        self._flights = flights
        self._held: dict[str, FlightKey] = {}

    def waiting(self) -> list[Ticket]:
        return [request.ticket for request in self.requests.values() if not request.granted.done()]

    def gain(self, key: str, owner: FlightKey) -> None:
        self._held[key] = owner

    def drop(self, key: str) -> None:
        self.requests.pop(key, None)
        self._held.pop(key, None)

    def has_lock(self, owner: FlightKey) -> bool:
        return any(request.owner == owner and key in self._held for key, request in self.requests.items())

    async def observe(self, picture: Picture) -> None:
        """Tell the steps what they have gained and lost, and stop those that are youngest in a deadlock."""
        flights = self._flights.all
        fences = {ticket.key: ticket.fence for ticket in picture.tickets if ticket.fence is not None}
        lost = [self._held.pop(key) for key in self._held.keys() - fences.keys()]
        self._flights.hand_back(flights[key] for key in lost if key in flights)
        for key, (_, owner, granted) in self.requests.items():
            if granted.done():
                continue
            if owner not in flights or flights[owner].stopping:
                # Cancelling the step does not reach a wait that its thread began.
                granted.cancel()
            elif key in fences:
                self.gain(key, owner)
                granted.set_result(fences[key])
        for cycle in deadlock.cycles(picture.tickets) if self.requests else ():
            if cycle[0].key in self.requests:
                await self._break(cycle, picture.now)

    async def _break(self, cycle: deadlock.Cycle, now: float) -> None:
        lengths = await tickets.lengths(self._db)
        request = self.requests.get(cycle[0].key)
        if request and (flight := self._flights.all.get(request.owner)) and not flight.stopping:
            found, crowd = DeadlockView.of(cycle, now), sum(lengths.get(ticket.line, 0) for ticket in cycle)
            flight.run.cause = Fault("transient", "Deadlock", found.message)
            # Victims that came back before the lines had cleared would meet in the same cycles again.
            longest = min(_PAUSE_PER_WAITER * crowd * 2 ** min(cycle[0].run, 3), _LONGEST_PAUSE)
            flight.run.pause = random.uniform(0, longest)
            flight.interrupt()
            self.deadlocks[cycle[0].agent] += 1
            await deadlocks.record(self._db, found)
