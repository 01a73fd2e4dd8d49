"""Reads what a step's `ctx` shows it: the blackboard, and the calls that earlier attempts recorded."""

from collections.abc import Collection, Mapping

from wayline.core.entries import STATE, Entry, call_group
from wayline.core.state import Head
from wayline.core.task import Task
from wayline.db.arrays import Ints, Texts
from wayline.db.database import Database
from wayline.db.rows import entry_key, read_entry, read_task, take_entry, under

_GROUPS = under("entries", "$1", "key, data")
# One statement, so that each blackboard is as of its task's seq.
_BOARDS = f"SELECT id, data FROM {{schema}}.tasks WHERE id = ANY($2) UNION ALL {_GROUPS}"
_ENTRY = "SELECT data FROM {schema}.entries WHERE key = $1::text"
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


async def step_calls(db: Database, steps: Collection[tuple[str, int]]) -> list[tuple[str, Entry]]:
    """The recorded calls of these steps, each with its task."""
    rows = await db.fetch(_GROUPS, Texts(f"{task}/{call_group(number)}" for task, number in steps))
    return [(key.partition("/")[0], read_entry(data, db.cipher)) for key, data in rows]


async def task_call(db: Database, task: str, id: str) -> Entry | None:
    rows = await db.fetch(_ENTRY, entry_key(task, (call_group(0), id), db.cipher))
    return read_entry(rows[0][0], db.cipher) if rows else None
