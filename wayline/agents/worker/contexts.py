"""Gives claimed steps their blackboards and recorded calls.

A large blackboard is kept for a while, and brought up to date from its task's events. So a step costs what has
changed since the one before, and not the size of the blackboard.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from cachetools import TTLCache
from msgspec import Raw

from wayline.core.blackboard import Board, Rows
from wayline.core.claim import Claim
from wayline.core.entries import STATE, Call
from wayline.core.events import BrokenHistory, read_event
from wayline.core.history import follow
from wayline.core.limits import MIB
from wayline.core.task import Task
from wayline.db import contexts
from wayline.db.database import Database

_LARGE = 32 * 1024
_ROW_BYTES = 500
"""About what Python needs to keep a row, beside its value."""


class _Kept(NamedTuple):
    task: Task
    weight: int
    room: int
    """The bytes of events that it may still take in. Its values hold on to those, and a new reading lets them go."""


class Contexts:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._kept: TTLCache[str, _Kept] = TTLCache(128 * MIB, ttl=30, getsizeof=lambda kept: 2 * kept.weight)

    async def furnish(self, claims: Sequence[Claim]) -> None:
        """Steps of one task share one reading."""
        ids = {claim.task for claim in claims}
        boards = await self._catch_up(ids) if self._kept else {}
        if unknown := ids - boards.keys():
            for id, task in (await contexts.boards(self._db, unknown)).items():
                weight = task.head.books.state_bytes + _ROW_BYTES * len(task.entries.get(STATE, ()))
                boards[id] = self._keep(_Kept(task, weight, weight))
        calls: dict[tuple[str, int], dict[str, Raw]] = {}
        if resumed := {(claim.task, claim.step.number) for claim in claims if claim.step.calls}:
            for id, call in await contexts.step_calls(self._db, resumed):
                if isinstance(call, Call):
                    calls.setdefault((id, call.step), {})[call.id] = call.value
        for claim in claims:
            claim.board = boards.get(claim.task, claim.board)
            claim.calls = calls.get((claim.task, claim.step.number), claim.calls)

    def expire(self) -> None:
        self._kept.expire()

    async def _catch_up(self, ids: set[str]) -> dict[str, Board]:
        taken = {id: kept for id in ids if (kept := self._kept.pop(id, None))}
        wanted = {id: (kept.task.head.seq, kept.room) for id, kept in taken.items()}
        boards = {}
        for head, bodies in await contexts.since(self._db, wanted) if wanted else ():
            task, weight, room = taken[head.id]
            with suppress(BrokenHistory):
                for body in bodies:
                    follow(task, read_event(body), body)
            # The hash tells if events were left out, or if a restored database has had another history.
            if task.head.hash == head.hash:
                boards[head.id] = self._keep(_Kept(task, weight, room - sum(map(len, bodies))))
        return boards

    def _keep(self, kept: _Kept) -> Board:
        rows = kept.task.entries.get(STATE, {})
        if _LARGE <= kept.weight <= self._kept.maxsize / 2:
            # A copy, as running steps must not see later changes.
            bare = Task(kept.task.head, whole=False)
            bare.entries[STATE] = dict(rows)
            self._kept[bare.head.id] = kept._replace(task=bare)
        return Rows(rows)
