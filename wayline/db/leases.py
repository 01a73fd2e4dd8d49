"""Taking leases, and finding the steps that need somebody's attention."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wayline.core.claim import Claim, Trigger
from wayline.core.runs import ALONE_AFTER_DEATHS
from wayline.db.arrays import Bools, Floats, Ints, Texts
from wayline.db.database import Database, Session
from wayline.db.rows import PAYLOAD, read_step, split_step_key, step_key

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
_OVERLOOKED = f"""
    SELECT found.* FROM unnest($1::text[], $2::float8[], $3::int8[], $4::bool[], $5::int8[])
        search(name, seconds, room, limited, newest),
    LATERAL (
        SELECT key, agent, coalesce(octet_length({PAYLOAD}), 0) FROM {{schema}}.steps
        WHERE runnable AND agent = name AND ready_at < now() - make_interval(secs => seconds) AND lease IS NULL
            AND version <= newest AND deaths < {ALONE_AFTER_DEATHS} AND NOT (limited AND EXISTS (
                SELECT FROM {{schema}}.tickets t
                WHERE t.step = steps.key AND t.run = steps.run AND t.fence IS NULL OFFSET 0
            ))
        ORDER BY ready_at LIMIT room
    ) found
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


class Search(NamedTuple):
    """Up to `room` steps of an agent, up to `version`, that have been ready for `seconds`."""

    agent: str
    seconds: float
    room: int
    limited: bool
    version: int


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


async def overlooked(db: Database, searches: Sequence[Search]) -> list[Trigger]:
    """The oldest steps that nobody has claimed or put in line."""
    kinds = Texts, Floats, Ints, Bools, Ints
    columns = (kind(column) for kind, column in zip(kinds, zip(*searches, strict=True), strict=True))
    return [Trigger(*split_step_key(key), agent, size) for key, agent, size in await db.fetch(_OVERLOOKED, *columns)]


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
