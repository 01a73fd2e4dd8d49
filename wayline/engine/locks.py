"""Limits and locks from outside: who holds and who waits, and the forced release."""

from collections.abc import Sequence
from contextlib import suppress

from wayline.core.commands import Release
from wayline.core.errors import LeaseLost, NotFound, shorten
from wayline.core.lock_views import LockList, LockView, Party
from wayline.core.state import Fault
from wayline.core.task import Task
from wayline.core.tickets import explain
from wayline.core.where import Waits
from wayline.db import breakers, deadlocks, tickets
from wayline.db.database import Database
from wayline.engine.engine import Engine

_WAITERS_SHOWN = 20


async def overview(db: Database) -> LockList:
    """Whatever is held or waited for, the longest queues first."""
    views: dict[str, LockView] = {}
    lengths = await tickets.lengths(db)
    for ticket in (await tickets.front(db, _WAITERS_SHOWN)).tickets:
        length = lengths.pop(ticket.line, 0) if ticket.fence is None else 0
        for id, need in ticket.needs.items():
            kind = LockView("lock" if need.lock else "limit", need.name, need.key, need.slots, need.rate)
            view = views.setdefault(id, kind)
            if ticket.fence is not None:
                view.holders.append(Party.of(ticket))
            elif len(view.waiters) < _WAITERS_SHOWN:
                view.waiters.append(Party.of(ticket))
            view.waiting += length
    locks = sorted(views.values(), key=lambda view: (-view.waiting, view.name, view.key or ""))
    return LockList(locks, await deadlocks.recent(db), list((await breakers.states(db)).values()))


async def waits(engine: Engine, tasks: Sequence[Task], *, name_holders: bool = True) -> Waits:
    """What the steps of these tasks wait for. While no step anywhere waits, this reads nothing."""
    if not engine.registry.contended:
        return {}
    steps = [(task.head.id, step.number) for task in tasks for step in task.steps.values() if step and step.runnable]
    if not steps:
        return {}
    picture = await tickets.of_steps(engine.db, steps)
    return explain(picture.tickets, picture.started, name_holders=name_holders)


async def force_release(engine: Engine, name: str, key: str | None, fence: int | None, by: str) -> list[Party]:
    """End the leases of the holders, so that they cannot write what they did without the lock. They run again."""
    released = []
    for ticket in (await tickets.front(engine.db)).tickets:
        need = next((need for need in ticket.needs.values() if (need.name, need.key) == (name, key)), None)
        if need and ticket.token and ticket.fence is not None and fence in (None, ticket.fence):
            cause = Fault("transient", "ForcedRelease", f"Its {need} was released by force, so it runs again.")
            with suppress(LeaseLost, NotFound):
                await engine.execute(Release(ticket.step, ticket.token, cause=cause, task=ticket.task, by=by))
                released.append(Party.of(ticket))
    if not released:
        which = "".join(f" with {field} {value!r}" for field, value in (("key", key), ("fence", fence)) if value)
        raise NotFound(
            f"Nobody holds {shorten(name, 80)!r}{shorten(which, 200)}. See what is held with `wayline locks`.", "name"
        )
    return released
