"""What the dashboard reads. No statement takes longer for there being more completed tasks."""

from itertools import groupby

from wayline.core.limits import MIB
from wayline.core.state import Step
from wayline.db.arrays import Texts
from wayline.db.database import Database
from wayline.db.rows import read_step

Agents = tuple[str, ...] | None
"""The agents to whose tasks a reader is limited, if it is."""
MOST_COUNTED = 1000

_ALLOWED = "($1 OR agent = ANY($2))"
_ASKING = f"""
    SELECT key, data, payload, (
        SELECT agent FROM {{schema}}.tasks
        WHERE id = split_part(key, '/', 1) AND status IN ('running', 'waiting') AND {_ALLOWED}
    ) AS owner FROM {{schema}}.steps WHERE state = 'asking' ORDER BY ready_at, key OFFSET 0
"""
_QUESTIONS = f"SELECT * FROM ({_ASKING}) asking WHERE owner IS NOT NULL OFFSET $3::int8 LIMIT $4::int8"
_COUNTS = f"""
    SELECT (SELECT count(*) FROM (SELECT FROM ({_ASKING}) asking WHERE owner IS NOT NULL LIMIT {MOST_COUNTED}) asked), (
        SELECT count(*) FROM (
            SELECT FROM {{schema}}.tasks WHERE status = 'failed' AND {_ALLOWED}
            ORDER BY created_at DESC LIMIT {MOST_COUNTED}
        ) failed
    )
"""
# The last code point ends the range of the ids that start with the text.
_MATCHING = """
    (SELECT id FROM {schema}.tasks WHERE id >= $1::text AND id < $1::text || chr(1114111) ORDER BY id LIMIT $2::int8)
    UNION (SELECT id FROM {schema}.tasks WHERE trace_id = lower($1::text) LIMIT $2::int8)
"""
# Behind a backlog the newest tasks have not run yet, so the newest completed ones are taken too.
_RECENT = f"""
    WITH newest AS NOT MATERIALIZED (
        SELECT id, status, created_at FROM {{schema}}.tasks ORDER BY created_at DESC, id DESC LIMIT 20000
    ), chosen AS (
        (SELECT id, created_at FROM newest WHERE status <> 'deleted' LIMIT $1::int8)
        UNION (SELECT id, created_at FROM newest WHERE status = 'completed' LIMIT $1::int8)
    )
    SELECT id, body FROM (
        SELECT id, body, sum(octet_length(body)) OVER (ORDER BY seq, created_at DESC, id) AS bytes, seq
        FROM chosen, LATERAL (
            SELECT seq, body, sum(octet_length(body)) OVER (ORDER BY seq) AS own
            FROM {{schema}}.events WHERE task = id ORDER BY seq LIMIT 100
        ) first WHERE own < {MIB} ORDER BY seq, created_at DESC, id LIMIT 4000
    ) sample WHERE bytes < {8 * MIB} ORDER BY id, seq
"""


async def counts(db: Database, agents: Agents) -> dict[str, int]:
    """How many questions are open, and how many tasks have failed, each up to `MOST_COUNTED`."""
    [(asked, failed)] = await db.fetch(_COUNTS, agents is None, Texts(agents or ()))
    return {"questions": asked, "failed": failed}


async def questions(db: Database, agents: Agents, skip: int, limit: int) -> list[tuple[str, str, Step]]:
    """The questions that can be answered, oldest first: each one's task, that task's agent, and its step."""
    rows = await db.fetch(_QUESTIONS, agents is None, Texts(agents or ()), skip, limit)
    return [(key.partition("/")[0], agent, read_step(data, payload, db.cipher)) for key, data, payload, agent in rows]


async def matching(db: Database, text: str, limit: int) -> tuple[str, ...]:
    """The ids that start with `text`, and those of the tasks whose trace it names."""
    return tuple(id for (id,) in await db.fetch(_MATCHING, text, limit))


async def recent_histories(db: Database, tasks: int) -> list[list[bytes]]:
    """The first events of the newest tasks, and of the newest completed ones."""
    rows = await db.fetch(_RECENT, tasks)
    return [[db.cipher.unseal(body) for _, body in own] for _, own in groupby(rows, lambda row: row[0])]
