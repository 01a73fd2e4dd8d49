"""Reads tasks and their events in order to show them. Nothing here locks."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from wayline.core.entries import STATE
from wayline.core.events import read_label
from wayline.core.limits import MIB
from wayline.core.task import Task
from wayline.db.arrays import Texts
from wayline.db.database import Database
from wayline.db.rows import LEASE_COLUMNS, read_task, take_entry, take_step, under

_NOW = "date_part('epoch', clock_timestamp())"
_HEADS = f"""
    SELECT {_NOW}, data, convert_to(result, 'UTF8') FROM {{schema}}.tasks
    WHERE id = ANY($1) AND status <> 'deleted' AND NOT ($2 AND status = 'running')
"""
_STATUSES = "SELECT id, status FROM {schema}.tasks WHERE id = ANY($1) AND status <> 'deleted'"
_PROGRESS = "SELECT status, seq FROM {schema}.tasks WHERE id = $1::text AND status <> 'deleted'"
_DERIVED = "SELECT data FROM {schema}.tasks WHERE origin = $1::text ORDER BY created_at DESC LIMIT 100"
_STEP = f"key, data, CASE WHEN state = 'asking' THEN payload END, {LEASE_COLUMNS}"
_OTHER = "NULL::int8, NULL::text, NULL::float8"
# One statement, so that all of a task is from one moment.
_WHOLE = f"""
    SELECT 0, id, data, convert_to(result, 'UTF8'), {_OTHER} FROM {{schema}}.tasks WHERE id = ANY($1)
    UNION ALL SELECT 1, * FROM ({under("steps", "$1", _STEP, "AND state <> 'joining'")}) steps
    UNION ALL SELECT 2, key, data, NULL, {_OTHER} FROM ({under("entries", "$2", "key, data")}) entries
"""
_FIRST_STEPS = under("steps", "$1", _STEP, "AND state <> 'joining' LIMIT 20")
_EVENTS = """
    SELECT body FROM (
        SELECT seq, body, sum(octet_length(body)) OVER (ORDER BY seq) - octet_length(body) AS before
        FROM {schema}.events WHERE task = $1::text AND seq > $2::int8 ORDER BY seq LIMIT $3::int8
    ) page WHERE before < $4::int8 ORDER BY seq
"""
# The index of tasks that are not completed answers this, however many are.
_UNFINISHED = "SELECT status, count(*) FROM {schema}.tasks WHERE status IN ('running', 'waiting', 'failed') GROUP BY 1"


class Found(NamedTuple):
    now: float
    tasks: list[Task]


@dataclass(frozen=True)
class Filter:
    status: str | None = None
    agent: str | None = None
    trace_id: str | None = None
    origin: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    agents: tuple[str, ...] | None = None
    ids: tuple[str, ...] | None = None


async def tasks(db: Database, ids: Iterable[str], *, stopped: bool = False, state: bool = True) -> Found:
    """Tasks with their results, open steps and blackboards; with `stopped`, only those that are not running."""
    rows = await db.fetch(_HEADS, Texts(ids), stopped)
    found = {task.head.id: task for task in (read_task(data, result, db.cipher) for _, data, result in rows)}
    if more := [id for id, task in found.items() if task.head.books.open or task.head.books.state_bytes]:
        parts = await db.fetch(_WHOLE, Texts(more), Texts(f"{id}/{STATE}" for id in more if state))
        found.update((row[1], read_task(row[2], row[3], db.cipher)) for row in parts if row[0] == 0)
        for kind, key, data, *rest in parts:
            if kind == 1:
                take_step(found[key.partition("/")[0]], (key, data, *rest), db.cipher)
            elif kind == 2:
                take_entry(found[key.partition("/")[0]], data, db.cipher)
    hidden = ("deleted", "running") if stopped else ("deleted",)
    return Found(rows[0][0] if rows else 0.0, [task for task in found.values() if task.head.status not in hidden])


async def statuses(db: Database, ids: Iterable[str]) -> dict[str, str]:
    return dict(await db.fetch(_STATUSES, Texts(ids)))


async def progress(db: Database, id: str) -> tuple[str, int] | None:
    """A task's status and seq."""
    return next(iter(await db.fetch(_PROGRESS, id)), None)


async def forks(db: Database, id: str) -> list[str]:
    """The newest tasks that were forked from one. The link is theirs alone, so that the source stays untouched."""
    heads = (read_task(data, None, db.cipher).head for (data,) in await db.fetch(_DERIVED, id))
    return [head.id for head in heads if head.origin and not head.origin.seq]


async def newest(
    db: Database, which: Filter, limit: int, before: tuple[datetime, str] | None = None
) -> tuple[Found, tuple[datetime, str] | None]:
    """A page of tasks, each with a few open steps and no result or blackboard, and where the next page starts."""
    params: list[Any] = []

    def param(value: Any) -> str:
        params.append(value)
        return f"${len(params)}"

    tests = {
        "status =": which.status,
        "agent =": which.agent,
        "trace_id =": which.trace_id,
        "origin =": which.origin,
        "created_at >=": which.since,
        "created_at <": which.until,
    }
    conditions = ["status <> 'deleted'", *(f"{test} {param(value)}" for test, value in tests.items() if value)]
    if which.agents is not None:
        conditions.append(f"agent = ANY({param(Texts(which.agents))})")
    if which.ids is not None:
        conditions.append(f"id = ANY({param(Texts(which.ids))})")
    if before:
        conditions.append(f"(created_at, id) < ({param(before[0])}, {param(before[1])})")
    # Given ids are looked up and sorted. Left to itself, the planner may walk the whole table by age to find them.
    age = "created_at" if which.ids is None else "created_at + interval '0'"
    sql = (
        f"SELECT {_NOW}, data, created_at, id FROM {{schema}}.tasks WHERE {' AND '.join(conditions)} "
        f"ORDER BY {age} DESC, id DESC LIMIT {param(limit + 1)}"
    )
    # Which index is best depends on the values asked for.
    async with db.session("BEGIN; SET LOCAL plan_cache_mode = force_custom_plan") as session:
        rows = await session.fetch(sql, *params)
    found = {id: read_task(data, None, db.cipher) for _, data, _, id in rows[:limit]}
    if unfinished := Texts(id for id, task in found.items() if task.head.books.open):
        for row in await db.fetch(_FIRST_STEPS, unfinished):
            take_step(found[row[0].partition("/")[0]], row, db.cipher)
    following = (rows[limit - 1][2], rows[limit - 1][3]) if len(rows) > limit else None
    return Found(rows[0][0] if rows else 0.0, list(found.values())), following


async def events(db: Database, task: str, after: int = 0, limit: int = 1000) -> list[bytes]:
    """A task's next events as JSON: fewer than `limit` if they are large, but at least one if there is any."""
    return [db.cipher.unseal(body) for (body,) in await db.fetch(_EVENTS, task, after, limit, 16 * MIB)]


async def history(db: Database, task: str) -> list[bytes]:
    """All of a task's events."""
    bodies: list[bytes] = []
    while page := await events(db, task, read_label(bodies[-1]).seq if bodies else 0):
        bodies += page
    return bodies


async def unfinished(db: Database) -> dict[str, int]:
    """How many tasks are running, waiting and failed."""
    return dict(await db.fetch(_UNFINISHED))
