"""Reads what a step's `ctx` shows it: the blackboard, and the calls that earlier attempts recorded."""

from collections.abc import Callable, Collection, Mapping

from msgspec import Raw

from wayline.core.claim import Claim
from wayline.core.entries import STATE, Call, Entry, call_group
from wayline.core.errors import LeaseLost
from wayline.core.state import Head
from wayline.core.task import Task
from wayline.db.arrays import Ints, Texts
from wayline.db.database import INCARNATION, Database
from wayline.db.rows import entry_key, read_entry, read_task, split_step_key, step_key, take_entry, under

_GROUPS = under("entries", "$1", "key, data")
# One statement, so that each blackboard is as of its task's seq.
_BOARDS = f"SELECT id, data FROM {{schema}}.tasks WHERE id = ANY($2) UNION ALL {_GROUPS}"
# Calls are dropped with their step or task, so finding none means "not made" only if that was there at the same moment.
_STEP_CALLS = f"""
    {under("entries", "$1", "key, data, NULL::int8")}
    UNION ALL SELECT key, NULL, lease FROM {{schema}}.steps WHERE key = ANY($2)
"""
_TASK_CALL = f"""
    SELECT {INCARNATION}, EXISTS(SELECT FROM {{schema}}.tasks WHERE id = $2::text AND status <> 'deleted'),
        (SELECT data FROM {{schema}}.entries WHERE key = $1::text)
"""
_SINCE = """
    SELECT (SELECT data FROM {schema}.tasks WHERE id = wanted.id), array(
        SELECT body FROM (
            SELECT seq, body, sum(octet_length(body)) OVER (ORDER BY seq) AS bytes
            FROM {schema}.events WHERE task = wanted.id AND seq > after ORDER BY seq LIMIT 2000
        ) later WHERE bytes <= room ORDER BY seq
    ) FROM unnest($1::text[], $2::int8[], $3::int8[]) wanted(id, after, room)
"""


async def boards(db: Database, ids: Collection[str]) -> dict[str, Task]:
    """Tasks with their blackboards, and nothing else."""
    rows = await db.fetch(_BOARDS, Texts(f"{id}/{STATE}" for id in ids), Texts(ids))
    tasks = {key: read_task(data, None, db.cipher) for key, data in rows if "/" not in key}
    for key, data in rows:
        id, slash, _ = key.partition("/")
        if slash and id in tasks:
            take_entry(tasks[id], data, db.cipher)
    return tasks


async def since(db: Database, wanted: Mapping[str, tuple[int, int]]) -> list[tuple[Head, list[bytes]]]:
    """For tasks, each with a seq and a number of bytes: the head, and as many of the later events as fit."""
    seqs, rooms = zip(*wanted.values(), strict=True)
    return [
        (read_task(data, None, db.cipher).head, [db.cipher.unseal(body) for body in bodies])
        for data, bodies in await db.fetch(_SINCE, Texts(wanted), Ints(seqs), Ints(rooms))
        if data
    ]


async def step_calls(db: Database, claims: Collection[Claim]) -> dict[tuple[str, int], dict[str, Raw]]:
    """The results that these steps have recorded, by task and step. One that has lost its lease is left out."""
    steps = {step_key(claim.task, claim.step.number): claim for claim in claims}
    groups = Texts(f"{claim.task}/{call_group(claim.step.number)}" for claim in claims)
    rows = await db.fetch(_STEP_CALLS, groups, Texts(steps))
    calls: dict[tuple[str, int], dict[str, Raw]] = {
        split_step_key(key): {} for key, data, lease in rows if data is None and lease == steps[key].token
    }
    for key, data, _ in rows:
        call = None if data is None else read_entry(data, db.cipher)
        if isinstance(call, Call) and (step := (key.partition("/")[0], call.step)) in calls:
            calls[step][call.id] = call.value
    return calls


async def task_call(db: Database, task: str, id: str, confirm: Callable[[str], None]) -> Entry | None:
    """`confirm` is given the incarnation of the database that answered, as an older copy may lack the call."""
    [(incarnation, exists, data)] = await db.fetch(_TASK_CALL, entry_key(task, (call_group(0), id), db.cipher), task)
    confirm(incarnation)
    if not exists:
        raise LeaseLost(f"Task {task!r} is gone, and its recorded calls with it.")
    return None if data is None else read_entry(data, db.cipher)
