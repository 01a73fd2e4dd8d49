"""Finds cycles in the wait-for graph: each step that waits for a lock points at the step that holds it.

Limits add no edges, since a step that waits for them holds nothing.
"""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from wayline.core.tickets import Ticket

Cycle = list[Ticket]
"""Waiting tickets. Each waits for a lock that the step of the next one holds, and the last for one of the first's."""

_Node = tuple[float, str, int]
_SPELLED_OUT = 20


def cycles(tickets: Iterable[Ticket]) -> list[Cycle]:
    """Each cycle starts at its youngest step. Once those steps are stopped, no cycle is left.

    A step is as old as its task, which a retry does not change, so the oldest always gets through.
    """
    locks = sorted((ticket for ticket in tickets if ticket.lock), key=_node)
    holders = {ticket.line: _node(ticket) for ticket in locks if ticket.fence is not None}
    waits: dict[_Node, dict[_Node, Ticket]] = {}
    for ticket in locks:
        if ticket.fence is None and (holder := holders.get(ticket.line)) and holder != _node(ticket):
            waits.setdefault(_node(ticket), {})[holder] = ticket
    found = []
    while ring := _ring(waits):
        cycle = [waits[waiter][holder] for waiter, holder in pairwise(ring)]
        youngest = ring.index(max(ring))
        found.append(cycle[youngest:] + cycle[:youngest])
        del waits[max(ring)]
    return found


def in_words(cycle: Cycle) -> str:
    links = [f"waits for {waiter.lock}, held by {holder}" for waiter, holder in pairwise([*cycle, cycle[0]])]
    if len(links) > _SPELLED_OUT:
        links[_SPELLED_OUT - 1 : -1] = [f"waits through {len(links) - _SPELLED_OUT - 1:,} more steps for {cycle[-1]}"]
    return (
        f"{cycle[0]} {', which '.join(links)}. It was the youngest, so it was stopped and runs again. "
        "Take locks in one order to avoid this."
    )


def _node(ticket: Ticket) -> _Node:
    return ticket.born, ticket.task, ticket.step


def _ring(waits: dict[_Node, dict[_Node, Ticket]]) -> list[_Node]:
    """Some cycle, from waiter to holder, with its first node again at its end."""
    try:
        TopologicalSorter(waits).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []
