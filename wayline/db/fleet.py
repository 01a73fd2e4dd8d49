"""The agents that have been published, and the workers that are alive."""

from collections.abc import Mapping, Sequence

import msgspec

from wayline.core.registry import AgentSpec, Load, WorkerInfo
from wayline.core.runs import ALONE_AFTER_DEATHS
from wayline.core.values import encode
from wayline.db.arrays import Blobs, Ints, Texts
from wayline.db.database import Database

_PUBLISH = """
    INSERT INTO {schema}.agents SELECT * FROM unnest($1::text[], $2::int8[], $3::bytea[]) ORDER BY 1
    ON CONFLICT (name, version) DO UPDATE SET spec = excluded.spec
"""
_SPECS = "SELECT spec FROM {schema}.agents ORDER BY name, version"
_BEAT = """
    INSERT INTO {schema}.workers (id, seen_at, expires_at, report, key_ids)
    VALUES ($1::text, now(), now() + make_interval(secs => $2), $3::bytea, $4)
    ON CONFLICT (id) DO UPDATE SET seen_at = now(), expires_at = excluded.expires_at, report = excluded.report
    RETURNING (SELECT expires_at > now() FROM {schema}.workers WHERE id = $1::text)
"""
_LIVE = """
    SELECT id, date_part('epoch', started_at), date_part('epoch', seen_at), report
    FROM {schema}.workers WHERE expires_at > now() ORDER BY id
"""
_DEAD = """
    SELECT id, expires_at < now() - make_interval(secs => $1) FROM {schema}.workers WHERE expires_at <= now()
"""
_QUEUES = """
    SELECT agent, count(*), greatest(date_part('epoch', now() - min(ready_at)), 0)
    FROM {schema}.steps WHERE runnable AND lease IS NULL GROUP BY agent
"""
_TROUBLES = f"""
    SELECT EXISTS (SELECT FROM {{schema}}.breakers), EXISTS (SELECT FROM {{schema}}.tickets WHERE fence IS NULL),
        array(SELECT DISTINCT agent FROM {{schema}}.steps WHERE runnable AND deaths >= {ALONE_AFTER_DEATHS})
"""
_FORGET = "DELETE FROM {schema}.workers WHERE id = ANY($1) AND expires_at <= now()"
_LEAVE = "UPDATE {schema}.workers SET expires_at = now() WHERE id = $1::text"


async def publish(db: Database, specs: Sequence[AgentSpec]) -> None:
    await db.fetch(_PUBLISH, Texts(s.name for s in specs), Ints(s.version for s in specs), Blobs(map(encode, specs)))


async def specs(db: Database) -> list[AgentSpec]:
    """Every version of every agent, each agent's newest last."""
    return [msgspec.json.decode(spec, type=AgentSpec) for (spec,) in await db.fetch(_SPECS)]


async def beat(db: Database, worker: str, lease_seconds: float, report: Mapping[str, Load]) -> bool:
    """Renew a worker's leases. Returns False if they had run out, so that some may have been taken from it."""
    [(alive,)] = await db.fetch(_BEAT, worker, lease_seconds, encode(report), Texts(db.cipher.ids))
    return bool(alive)


async def leave(db: Database, worker: str) -> None:
    """End a worker's life now. The sweep frees any lease that it could not hand back."""
    await db.fetch(_LEAVE, worker)


async def live_workers(db: Database) -> list[WorkerInfo]:
    rows = await db.fetch(_LIVE)
    return [
        WorkerInfo(id, since, seen, msgspec.json.decode(load, type=dict[str, Load])) for id, since, seen, load in rows
    ]


async def troubles(db: Database) -> tuple[bool, bool, set[str]]:
    """Whether any breaker is not closed, whether any ticket waits, and the agents with steps that must run alone."""
    [(tripped, contended, suspected)] = await db.fetch(_TROUBLES)
    return tripped, contended, set(suspected)


async def dead_workers(db: Database, long_ago: float) -> dict[str, bool]:
    """Each dead worker, and whether it died more than `long_ago` seconds ago."""
    return dict(await db.fetch(_DEAD, long_ago))


async def forget(db: Database, workers: Sequence[str]) -> None:
    await db.fetch(_FORGET, Texts(workers))


async def queues(db: Database) -> dict[str, tuple[int, float]]:
    """For each agent with steps that are ready and untaken: how many, and the seconds that the oldest has waited."""
    return {agent: (count, age) for agent, count, age in await db.fetch(_QUEUES)}
