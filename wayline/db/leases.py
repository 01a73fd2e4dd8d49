"""Taking leases, and finding the steps that need somebody's attention."""

from collections.abc import Container, Mapping, Sequence

from wayline.core.blackboard import assemble
from wayline.core.claim import Claim, Trigger
from wayline.core.entries import STATE, Call, Entry, call_group
from wayline.core.runs import ALONE_AFTER_DEATHS
from wayline.db.arrays import Ints, Texts
from wayline.db.database import Database, Session
from wayline.db.rows import PAYLOAD, entry_key, read_entry, read_step, split_step_key, step_key, under

# A worker that the sweep may already count as dead gets nothing, as nobody would look for its leases again.
_CLAIM = f"""
    UPDATE {{schema}}.steps SET lease = $2::int8, worker = $3::text, leased_at = coalesce(leased_at, clock_timestamp())
    WHERE key = ANY(array(
        SELECT key FROM {{schema}}.steps
        WHERE key = ANY($1) AND CASE WHEN lease IS NULL
            THEN runnable AND version <= ($6::int8[])[array_position($4::text[], agent)] ELSE lease = $2::int8 END
            AND deaths < $5::int8
        FOR NO KEY UPDATE SKIP LOCKED
    )) AND EXISTS (SELECT FROM {{schema}}.workers WHERE id = $3::text AND expires_at > now())
    RETURNING key, data, {PAYLOAD}, date_part('epoch', leased_at), traceparent
"""
_GROUPS = under("entries", "$1", "key, data")
_ENTRY = "SELECT data FROM {schema}.entries WHERE key = $1::text"
_OVERLOOKED = f"""
    SELECT key, coalesce(octet_length({PAYLOAD}), 0) FROM {{schema}}.steps
    WHERE runnable AND agent = $1::text AND ready_at < now() - make_interval(secs => $2) AND lease IS NULL
        AND version <= $6::int8 AND deaths < $4::int8 AND NOT ($5 AND EXISTS (
            SELECT FROM {{schema}}.tickets t WHERE t.step = steps.key AND t.run = steps.run AND t.fence IS NULL OFFSET 0
        ))
    ORDER BY ready_at LIMIT $3::int8
"""
_SUSPECTS = f"""
    SELECT key, agent FROM {{schema}}.steps
    WHERE runnable AND deaths >= {ALONE_AFTER_DEATHS} AND lease IS NULL
        AND version <= ($2::int8[])[array_position($1::text[], agent)]
    ORDER BY ready_at LIMIT 100
"""
_LEAST_TRIED = """
    SELECT key FROM (
        SELECT key, run, ready_at FROM {schema}.steps
        WHERE runnable AND agent = $1::text AND lease IS NULL AND deaths < $2::int8 AND version <= $3::int8
        ORDER BY ready_at DESC LIMIT 1000
    ) newest ORDER BY run, ready_at DESC LIMIT 1
"""
_DUE = "SELECT key FROM {schema}.steps WHERE wake_at <= now() AND lease IS NULL ORDER BY wake_at LIMIT $1::int8"
_STOPPING = "SELECT key FROM {schema}.steps WHERE wake_at <= now() AND worker = $1::text"
# A leased step is runnable or stopping, so two indexes find them all without reading the steps that only wait.
_HELD_BY = """
    SELECT key, lease FROM {schema}.steps WHERE runnable AND worker = ANY($1)
    UNION SELECT key, lease FROM {schema}.steps WHERE wake_at <= now() AND worker = ANY($1)
"""


async def claim(
    db: Database | Session,
    triggers: Sequence[Trigger],
    token: int,
    worker: str,
    agents: Mapping[str, int],
    alone: bool = False,
) -> list[Claim]:
    """Lease the steps that are open, unleased and for `agents`, up to the version of each.

    The same token gets the same steps again.
    A step that must run alone is leased only to a worker that says that it will see to that.
    """
    deaths = 2**62 if alone else ALONE_AFTER_DEATHS
    keys = Texts(step_key(trigger.task, trigger.step) for trigger in triggers)
    rows = await db.fetch(_CLAIM, keys, token, worker, Texts(agents), deaths, Ints(agents.values()))
    return [
        Claim(key.partition("/")[0], read_step(data, payload, db.cipher), token, since, traceparent or "")
        for key, data, payload, since, traceparent in rows
    ]


async def add_context(db: Database, claims: Sequence[Claim], agents: Container[str]) -> None:
    """Give the claims of `agents` their blackboards and recorded calls. Steps of one task share one reading."""
    claims = [claim for claim in claims if claim.step.agent in agents]
    if not claims:
        return
    prefixes = {f"{claim.task}/{STATE}" for claim in claims}
    prefixes.update(f"{claim.task}/{call_group(claim.step.number)}" for claim in claims if claim.step.calls)
    groups: dict[str, list[Entry]] = {}
    for key, data in await db.fetch(_GROUPS, Texts(prefixes)):
        groups.setdefault(key.rpartition("/")[0], []).append(read_entry(data, db.cipher))
    boards = {prefix: assemble(entries) for prefix, entries in groups.items()}
    for claim in claims:
        claim.board = boards.get(f"{claim.task}/{STATE}", claim.board)
        calls = groups.get(f"{claim.task}/{call_group(claim.step.number)}", ())
        claim.calls = {call.id: call.value for call in calls if isinstance(call, Call)}


async def task_call(db: Database, task: str, id: str) -> Entry | None:
    rows = await db.fetch(_ENTRY, entry_key(task, (call_group(0), id), db.cipher))
    return read_entry(rows[0][0], db.cipher) if rows else None


async def overlooked(
    db: Database, agent: str, seconds: float, limit: int, limited: bool, version: int
) -> list[Trigger]:
    """The oldest steps of an agent that have been ready for `seconds` and that nobody has claimed or put in line."""
    rows = await db.fetch(_OVERLOOKED, agent, seconds, limit, ALONE_AFTER_DEATHS, limited, version)
    return [Trigger(*split_step_key(key), agent, size) for key, size in rows]


async def suspects(db: Database, agents: Mapping[str, int]) -> list[Trigger]:
    """The oldest steps that wait to be run alone."""
    rows = await db.fetch(_SUSPECTS, Texts(agents), Ints(agents.values()))
    return [Trigger(*split_step_key(key), agent) for key, agent in rows]


async def least_tried(db: Database, agent: str, version: int) -> list[Trigger]:
    """A step to probe a dependency with. One that has failed before might fail for a reason of its own."""
    rows = await db.fetch(_LEAST_TRIED, agent, ALONE_AFTER_DEATHS, version)
    return [Trigger(*split_step_key(key), agent) for (key,) in rows]


async def due(db: Database, limit: int) -> list[tuple[str, int]]:
    return [split_step_key(key) for (key,) in await db.fetch(_DUE, limit)]


async def stopping(db: Database, worker: str) -> list[tuple[str, int]]:
    return [split_step_key(key) for (key,) in await db.fetch(_STOPPING, worker)]


async def held_by(db: Database, workers: Sequence[str]) -> list[tuple[str, int, int]]:
    """The (task, step, token) of each lease that these workers hold."""
    return [(*split_step_key(key), token) for key, token in await db.fetch(_HELD_BY, Texts(workers))]
