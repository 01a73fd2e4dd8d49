"""Limits, locks, deadlocks and breakers as the REST API shows them."""

from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct

from wayline.core.deadlock import Cycle, in_words
from wayline.core.tickets import Ticket


class Party(Struct, gc=False):
    """A step that holds a lock or a slot, or waits for one."""

    task: str
    step: int
    agent: str
    worker: str | None
    since: datetime
    fence: int | None

    @classmethod
    def of(cls, ticket: Ticket) -> "Party":
        since = datetime.fromtimestamp(ticket.since, UTC)
        return cls(ticket.task, ticket.step, ticket.agent, ticket.worker, since, ticket.fence)


class LockView(Struct):
    """A lock, or a limit for one key. `waiting` counts all its waiters, and `waiters` lists the first."""

    kind: Literal["lock", "limit"]
    name: str
    key: str | None
    slots: int | None
    rate: str | None
    holders: list[Party] = []
    waiters: list[Party] = []
    waiting: int = 0


class Link(Struct, gc=False):
    """A step in a cycle. The lock that it waits for is held by the next one, and the last one's by the first."""

    task: str
    step: int
    agent: str
    waits_for: str


class DeadlockView(Struct):
    """The first step of `cycle` is the one that was stopped."""

    at: datetime
    cycle: list[Link]
    message: str

    @classmethod
    def of(cls, cycle: Cycle, now: float) -> "DeadlockView":
        links = [Link(ticket.task, ticket.step, ticket.agent, ticket.needs[ticket.line].name) for ticket in cycle]
        return cls(datetime.fromtimestamp(now, UTC), links, in_words(cycle))


class BreakerView(Struct, frozen=True):
    """A breaker that is not closed. One that is `exhausted` was open for too long, and lets steps fail as usual."""

    agent: str
    state: Literal["open", "exhausted"]
    since: datetime
    probe_at: datetime
    cause: str


class LockList(Struct):
    locks: list[LockView]
    deadlocks: list[DeadlockView] = []
    breakers: list[BreakerView] = []
