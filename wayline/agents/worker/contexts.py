"""Gives claimed steps their blackboards and recorded calls.

A large blackboard is kept for a while, and brought up to date from its task's events. So a step costs what has
changed since the one before, and not the size of the blackboard.
"""

import time
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from cachetools import TTLCache

from wayline.core.blackboard import Rows
from wayline.core.claim import Claim
from wayline.core.entries import STATE
from wayline.core.events import BrokenHistory, read_event
from wayline.core.history import follow
from wayline.core.limits import MIB
from wayline.core.task import Task
from wayline.db import contexts
from wayline.db.database import Database

_SECONDS = 30
"""After this long it is read anew, in use or not: `replay --repair` changes rows with no event."""
_LARGE = 32 * 1024
_ROW_BYTES = 500
"""About what Python needs to keep a row, beside its value."""


class _Kept(NamedTuple):
    task: Task
    weight: int
    room: int
    """The bytes of events that it may still take in. Its values hold on to those, and a new reading lets them go."""
    read_at: float


class Contexts:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._kept: TTLCache[str, _Kept] = TTLCache(128 * MIB, ttl=_SECONDS, getsizeof=lambda kept: 2 * kept.weight)

    async def furnish(self, claims: Sequence[Claim]) -> None:
        """Steps of one task share one reading."""
        sharing = Counter(claim.task for claim in claims)
        tasks = await self._catch_up(sharing) if self._kept else {}
        if unknown := sharing.keys() - tasks.keys():
            for id, task in (await contexts.boards(self._db, unknown)).items():
                tasks[id] = task
                self._keep(_Kept(task, _weight(task), _weight(task), time.monotonic()))
        boards = {id: (Rows(task.entries.get(STATE, {})), _weight(task) // sharing[id]) for id, task in tasks.items()}
        for claim in claims:
            claim.board, claim.board_bytes = boards.get(claim.task, (claim.board, 0))
            claim.lost = claim.task not in tasks or tasks[claim.task].head.status == "deleted"
        if resumed := [claim for claim in claims if claim.step.calls and not claim.lost]:
            calls = await contexts.step_calls(self._db, resumed)
            for claim in resumed:
                found = calls.get((claim.task, claim.step.number))
                claim.calls, claim.lost = found or {}, found is None

    def expire(self) -> None:
        self._kept.expire()

    async def _catch_up(self, ids: Iterable[str]) -> dict[str, Task]:
        oldest = time.monotonic() - _SECONDS
        taken = {id: kept for id in ids if (kept := self._kept.pop(id, None)) and kept.read_at > oldest}
        wanted = {id: (kept.task.head.seq, kept.room) for id, kept in taken.items()}
        tasks = {}
        for head, bodies in await contexts.since(self._db, wanted) if wanted else ():
            kept = taken[head.id]
            with suppress(BrokenHistory):
                for body in bodies:
                    follow(kept.task, read_event(body), body)
            # The hash tells if events were left out, or if a restored database has had another history.
            if kept.task.head.hash == head.hash:
                tasks[head.id] = kept.task
                self._keep(kept._replace(room=kept.room - sum(map(len, bodies))))
        return tasks

    def _keep(self, kept: _Kept) -> None:
        if _LARGE <= kept.weight <= self._kept.maxsize / 2:
            # A copy, as running steps must not see later changes.
            bare = Task(kept.task.head, whole=False)
            bare.entries[STATE] = dict(kept.task.entries.get(STATE, {}))
            self._kept[bare.head.id] = kept._replace(task=bare)


def _weight(task: Task) -> int:
    return task.head.books.state_bytes + _ROW_BYTES * len(task.entries.get(STATE, ()))
