"""Limits and locks in memory, served by the core's rules."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from itertools import count

from wayline.core import deadlock
from wayline.core.claim import Claim
from wayline.core.state import Fault, Step
from wayline.core.tickets import Resource, Ticket, explain, serve
from wayline.core.where import Waits
from wayline.testing.store import Key, Store


class Gate:
    def __init__(self, store: Store, loop: asyncio.AbstractEventLoop) -> None:
        self._store = store
        self._loop = loop
        self._tickets: dict[str, Ticket] = {}
        self._grants: dict[str, asyncio.Future[int]] = {}
        self._started: Counter[str] = Counter()
        self._numbers = count(1)

    def queue(self, task: str, step: Step, needs: list[Resource]) -> Ticket:
        by_id = {need.id: need for need in needs}
        line = needs[0].id if needs[0].lock else " ".join([step.agent, *by_id])
        ticket = Ticket(str(next(self._numbers)), task, step.number, step.run, step.agent, line, by_id)
        # Time stands still between moves, so a count gives the order of arrival.
        ticket.since, ticket.born = next(self._numbers), self._store.tasks[task].head.created_at
        self._tickets[ticket.key] = ticket
        return ticket

    @asynccontextmanager
    async def lock(self, claim: Claim, name: str) -> AsyncIterator[int]:
        ticket = self.queue(claim.task, claim.step, [Resource(name, slots=1, lock=True)])
        granted = self._grants[ticket.key] = self._loop.create_future()
        try:
            yield await granted
        finally:
            self._tickets.pop(ticket.key, None)
            del self._grants[ticket.key]

    def leave(self, key: Key) -> None:
        """The step's run is over, and with it all that it held or waited for."""
        for ticket in [ticket for ticket in self._tickets.values() if (ticket.task, ticket.step) == key]:
            del self._tickets[ticket.key]
            if ticket.key in self._grants:
                self._grants[ticket.key].cancel()

    def serve(self, start: Callable[[Key], bool]) -> bool:
        """Grant what can be, and say whether anything was. `start` starts a step that has its limits, if it can."""

        def take(ticket: Ticket) -> bool:
            return not self._grants[ticket.key].done() if ticket.lock else start((ticket.task, ticket.step))

        if not self._tickets:
            return False
        turn = next(self._numbers)
        served = serve(list(self._tickets.values()), self._started, turn, take)
        for ticket in served.sent_back:
            ticket.turn = turn
        for ticket in served.granted:
            ticket.fence, ticket.worker = next(self._numbers), "kit"
            if ticket.lock:
                self._grants[ticket.key].set_result(ticket.fence)
            for id, need in ticket.needs.items():
                if need.starts:
                    self._started[id] += 1
                    self._loop.call_later(need.period, self._started.subtract, [id])
        return bool(served.granted)

    def deadlocked(self) -> Iterator[tuple[Key, Fault]]:
        """The step to stop in each cycle, and why."""
        for cycle in deadlock.cycles(self._tickets.values()) if self._grants else ():
            yield (cycle[0].task, cycle[0].step), Fault("transient", "Deadlock", deadlock.in_words(cycle))

    def waits(self) -> Waits:
        return explain(self._tickets.values(), self._started)
