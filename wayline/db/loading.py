"""Loads the tasks, and the parts of them, that a round of commands needs: under their locks, or all at one moment."""

from collections.abc import Iterable
from typing import NamedTuple

from wayline.core.errors import Unavailable
from wayline.core.task import Need, Task
from wayline.db.arrays import Texts
from wayline.db.cipher import Cipher, WrongKey
from wayline.db.database import INCARNATION, Row, Session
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
_PARTS = {
    "step": f"SELECT {_STEP} FROM {{schema}}.steps WHERE key = ANY($1)",
    "payload": f"SELECT key, data, {PAYLOAD}, {LEASE_COLUMNS} FROM {{schema}}.steps WHERE key = ANY($1)",
    # These are read in order to stop or hold them, so they are locked: no claim may slip in after the read.
    "children": f"SELECT {_STEP} FROM {{schema}}.steps WHERE parent = ANY($1) FOR UPDATE",
    "steps": under("steps", "$1", _STEP, "FOR UPDATE"),
    "entry": "SELECT key, data FROM {schema}.entries WHERE key = ANY($1)",
    "group": under("entries", "$1", "key, data"),
}
_NO_LEASE = "NULL::int8, NULL::text"
_AT_ONCE = f"""
    SELECT 0, {INCARNATION}, secret, NULL::bytea, {_NO_LEASE}, date_part('epoch', clock_timestamp())
    FROM {{schema}}.meta
    UNION ALL SELECT 1, id, data, NULL, NULL, xmin::text, NULL FROM {{schema}}.tasks WHERE id = ANY($1)
    UNION ALL SELECT 2, {_STEP} FROM {{schema}}.steps WHERE key = ANY($2)
    UNION ALL SELECT 3, key, data, NULL, {_NO_LEASE}, NULL FROM {{schema}}.entries WHERE key = ANY($3)
"""


class Seen(NamedTuple):
    """What was read with no lock. A write that rests on it must check that none of it has changed."""

    now: float
    tasks: dict[str, Task]
    writers: dict[str, str]
    """The transaction that last wrote each task's row, as every event and every repair does."""
    incarnation: str
    stamp: bytes | None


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


async def read_at_once(session: Session, ids: set[str], needs: set[tuple[str, Need]]) -> Seen | None:
    """Tasks with single steps and entries, in one statement. None if the encryption keys need attention first."""
    cipher = session.cipher
    steps, entries = (Texts(_key(id, n, cipher) for id, n in needs if n.kind == kind) for kind in ("step", "entry"))
    rows = sorted(await session.fetch(_AT_ONCE, Texts(ids), steps, entries), key=lambda row: row[0])
    if not rows or rows[0][0] or rows[0][2] != cipher.stamp or cipher.unlisted:
        return None
    _, incarnation, stamp, *_, now = rows[0]
    tasks = {row[1]: read_task(row[2], None, cipher) for row in rows if row[0] == 1}
    for row in rows:
        if row[0] > 1 and row[1].partition("/")[0] in tasks:
            _take(tasks, row[1:] if row[0] == 2 else row[1:3], cipher)
    _note_loaded(tasks, [(id, need) for id, need in needs if id in tasks])
    return Seen(now, tasks, {row[1]: row[5] for row in rows if row[0] == 1}, incarnation, stamp)


async def load(session: Session, tasks: dict[str, Task], needs: Iterable[tuple[str, Need]]) -> None:
    """One statement for each kind of need, however many there are."""
    by_kind: dict[str, list[tuple[str, Need]]] = {}
    for pair in needs:
        by_kind.setdefault(pair[1].kind, []).append(pair)
    for kind, wanted in by_kind.items():
        keys = Texts(_key(id, need, session.cipher) for id, need in wanted)
        for row in await session.fetch(_PARTS[kind], keys):
            _take(tasks, row, session.cipher)
        _note_loaded(tasks, wanted)


def _take(tasks: dict[str, Task], row: Row, cipher: Cipher) -> None:
    task = tasks[row[0].partition("/")[0]]
    if len(row) == 2:
        take_entry(task, row[1], cipher)
    else:
        take_step(task, row, cipher)


def _note_loaded(tasks: dict[str, Task], needs: list[tuple[str, Need]]) -> None:
    """What was asked for and did not come is known to be absent."""
    for id, need in needs:
        if need.kind == "step":
            tasks[id].steps.setdefault(need.number, None)
        elif need.kind == "entry":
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
