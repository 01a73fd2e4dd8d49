"""Locks tasks and loads the parts of them that a round of commands needs."""

from collections.abc import Iterable
from typing import NamedTuple

from wayline.core.errors import Unavailable
from wayline.core.task import Need, Task
from wayline.db.arrays import Texts
from wayline.db.cipher import Cipher, WrongKey
from wayline.db.database import INCARNATION, Session
from wayline.db.rows import LEASE_COLUMNS, PAYLOAD, entry_key, read_task, step_key, take_entry, take_step, under
from wayline.db.sealing import enrol

# Rows that others hold are skipped, not waited for, so no order of locking can deadlock or stall a neighbour.
_LOCK = f"""
    SELECT date_part('epoch', clock_timestamp()), (SELECT secret FROM {{schema}}.meta), array(
        SELECT data FROM {{schema}}.tasks WHERE id = ANY($1) FOR NO KEY UPDATE SKIP LOCKED
    ) || array(SELECT data FROM {{schema}}.tasks WHERE id = ANY($2)),
    {INCARNATION}
"""
_EXISTING = "SELECT id FROM {schema}.tasks WHERE id = ANY($1)"
# An agent's input is never needed to settle it. A small payload of a join is, and comes along to save a read.
_STEP = f"key, data, CASE WHEN agent = '' AND octet_length(payload) < 8192 THEN payload END, {LEASE_COLUMNS}"
_STEPS = {
    "step": f"SELECT {_STEP} FROM {{schema}}.steps WHERE key = ANY($1)",
    "payload": f"SELECT key, data, {PAYLOAD}, {LEASE_COLUMNS} FROM {{schema}}.steps WHERE key = ANY($1)",
    # These are read in order to stop or hold them, so they are locked: no claim may slip in after the read.
    "children": f"SELECT {_STEP} FROM {{schema}}.steps WHERE parent = ANY($1) FOR UPDATE",
    "steps": under("steps", "$1", _STEP, "FOR UPDATE"),
}
_ENTRIES = {
    "entry": "SELECT key, data FROM {schema}.entries WHERE key = ANY($1)",
    "group": under("entries", "$1", "key, data"),
}


class Locked(NamedTuple):
    now: float
    tasks: dict[str, Task]
    busy: set[str]
    """Tasks that another transaction holds."""
    incarnation: str


async def lock_tasks(session: Session, ids: set[str], unlocked: Iterable[str] = ()) -> Locked:
    """Lock `ids` and read `unlocked`. A task that does not exist is in neither part of the answer."""
    [(now, stamp, rows, incarnation)] = await session.fetch(_LOCK, Texts(ids), Texts(unlocked))
    if stamp != session.cipher.stamp or session.cipher.unlisted:
        try:
            await enrol(session)
        except WrongKey as error:
            # The keys changed after this process started. Another process can take the work.
            raise Unavailable(str(error)) from None
    tasks = {task.head.id: task for task in (read_task(data, None, session.cipher) for data in rows)}
    missing = ids - tasks.keys()
    busy = {id for (id,) in await session.fetch(_EXISTING, Texts(missing))} if missing else set()
    return Locked(now, tasks, busy, incarnation)


async def load(session: Session, tasks: dict[str, Task], needs: Iterable[tuple[str, Need]]) -> None:
    """One statement for each kind of need, however many there are."""
    by_kind: dict[str, list[tuple[str, Need]]] = {}
    for pair in needs:
        by_kind.setdefault(pair[1].kind, []).append(pair)
    for kind, wanted in by_kind.items():
        keys = Texts(_key(id, need, session.cipher) for id, need in wanted)
        if kind in _STEPS:
            for row in await session.fetch(_STEPS[kind], keys):
                take_step(tasks[row[0].partition("/")[0]], row, session.cipher)
        else:
            for key, data in await session.fetch(_ENTRIES[kind], keys):
                take_entry(tasks[key.partition("/")[0]], data, session.cipher)
        for id, need in wanted:
            if kind == "step":
                tasks[id].steps.setdefault(need.number, None)
            elif kind == "entry":
                tasks[id].entries.setdefault(need.group, {}).setdefault(need.name, None)
            else:
                tasks[id].loaded.add(need)


def _key(task: str, need: Need, cipher: Cipher) -> str:
    match need.kind:
        case "step" | "payload" | "children":
            return step_key(task, need.number)
        case "entry":
            return entry_key(task, (need.group, need.name), cipher)
        case "group":
            return f"{task}/{need.group}"
        case "steps":
            return task
