"""Who may have a shared resource next. A step that wants limits or a lock draws a ticket, and stands in a line.

1. A line is the tickets that want the same things. It is served strictly in order, and lines by their first ticket.
2. A ticket gets all that it needs or nothing, so limits cannot deadlock.
3. A line with a keyed limit goes to the back each time it is served, so keys take turns at whatever they share.
4. The first ticket that a shared limit turns away keeps a place in all it needs, so smaller wants cannot starve it.
"""

import heapq
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Mapping

from msgspec import Struct

from wayline.core.errors import shorten
from wayline.core.state import Stored
from wayline.core.values import digest, encode

_WIDEST = 100


class Resource(Stored, frozen=True):
    """A lock, or a limit for one key: `slots` holders at once, and `starts` in any `period` seconds."""

    name: str
    key: str | None = None
    slots: int | None = None
    starts: int | None = None
    period: float = 0.0
    lock: bool = False

    @property
    def id(self) -> str:
        return digest(encode([self.lock, self.name, self.key]))

    @property
    def rate(self) -> str | None:
        return f"{self.starts} in {self.period:g} s" if self.starts else None

    def __str__(self) -> str:
        key = "" if self.key is None else f" for {shorten(self.key, 80)!r}"
        return f"{'lock' if self.lock else 'limit'} {shorten(self.name, 80)!r}{key}"


Needs = dict[str, Resource]
"""Resources by their ids."""


class Ticket(Struct, gc=False):
    """It lasts for one run of its step, so whatever it holds ends with the lease."""

    key: str
    task: str
    step: int
    run: int
    agent: str
    line: str
    needs: Needs
    since: float = 0.0
    """When it began to wait or, once it has a fence, to hold."""
    suspect: bool = False
    """Its step has to run alone."""
    turn: float = 0.0
    born: float = 0.0
    """When its task was submitted."""
    fence: int | None = None
    worker: str | None = None
    token: int | None = None
    version: int | None = None
    """The version of its step's input."""

    @property
    def lock(self) -> Resource | None:
        return next((need for need in self.needs.values() if need.lock), None)

    @property
    def width(self) -> int:
        """The most tickets of its line that are worth reading in one round."""
        return min(_WIDEST, *(min(need.slots or _WIDEST, need.starts or _WIDEST) for need in self.needs.values()))

    def __str__(self) -> str:
        return f"{self.agent} (step {self.step} of task {self.task!r})"


class Served(Struct):
    granted: list[Ticket] = []
    sent_back: list[Ticket] = []
    """Tickets that are now first in a line which has had its turn."""


def is_full(need: Resource, held: int, started: int) -> bool:
    return (need.slots is not None and held >= need.slots) or (need.starts is not None and started >= need.starts)


def serve(tickets: Iterable[Ticket], started: Mapping[str, int], now: float, take: Callable[[Ticket], bool]) -> Served:
    """Offer each ticket whose turn it is to `take`. One that is not taken keeps its place for another worker.

    `tickets` has all holders, and the front of each line in order. `started` counts what each rate has let through.
    """
    held: Counter[str] = Counter()
    starts = Counter(started)
    lines: dict[str, deque[Ticket]] = {}
    for ticket in tickets:
        if ticket.fence is None:
            lines.setdefault(ticket.line, deque()).append(ticket)
        else:
            held.update(ticket.needs.keys())
    served, awaited = Served(), set[str]()
    sent_back: dict[str, Ticket] = {}
    # A suspect goes first: a worker that has emptied itself for it would serve nobody ahead of it.
    order = sorted((0.0 if line[0].suspect else max(line[0].since, line[0].turn), 0, id) for id, line in lines.items())
    while order:
        name = heapq.heappop(order)[2]
        ticket = lines[name].popleft()
        full = {id for id, need in ticket.needs.items() if is_full(need, held[id], starts[id])}
        keeps_place = awaited.isdisjoint(full) and all(ticket.needs[id].key is None for id in full)
        if not keeps_place:
            continue
        awaited |= full
        held.update(ticket.needs.keys())
        starts.update(ticket.needs.keys())
        if not full and take(ticket):
            served.granted.append(ticket)
            sent_back.pop(name, None)
            if lines[name]:
                if keyed := any(need.key is not None for need in ticket.needs.values()):
                    sent_back[name] = lines[name][0]
                heapq.heappush(order, (now if keyed else lines[name][0].since, len(served.granted), name))
    served.sent_back = list(sent_back.values())
    return served


def explain(
    tickets: Collection[Ticket], started: Mapping[str, int], *, name_holders: bool = True
) -> dict[tuple[str, int], str]:
    """What the step of each waiting ticket waits for, and who has it."""
    holders: dict[str, list[Ticket]] = {}
    for ticket in tickets:
        for id in ticket.needs if ticket.fence is not None else ():
            holders.setdefault(id, []).append(ticket)
    return {(t.task, t.step): _obstacle(t, holders, started, name_holders) for t in tickets if t.fence is None}


def _obstacle(ticket: Ticket, holders: Mapping[str, list[Ticket]], started: Mapping[str, int], named: bool) -> str:
    for id, need in ticket.needs.items():
        holding = holders.get(id, [])
        if holding and is_full(need, len(holding), 0):
            more = f" and {len(holding) - 1:,} more" if holding[1:] else ""
            holder = f"{holding[0]} on {holding[0].worker}" if named else "another step"
            return f"{need}, held by {holder}{more}"
        if is_full(need, 0, started.get(id, 0)):
            return f"{need}, whose rate of {need.rate} is used up"
    return f"its turn at {' and '.join(map(str, ticket.needs.values()))}"
