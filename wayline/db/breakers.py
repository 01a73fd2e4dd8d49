"""Each agent's circuit breaker. A closed one has no row."""

from wayline.core.lock_views import BreakerView
from wayline.db.database import Database

_ALL = """
    SELECT agent, CASE WHEN exhausted_at > now() THEN 'open' ELSE 'exhausted' END, opened_at, probe_at, cause
    FROM {schema}.breakers ORDER BY agent
"""
_OPEN = """
    INSERT INTO {schema}.breakers (agent, opened_at, probe_at, exhausted_at, cause)
    VALUES ($1::text, now(), now() + make_interval(secs => $2), now() + make_interval(secs => $3), $4::bytea)
    ON CONFLICT (agent) DO NOTHING RETURNING agent
"""
# The pause is as long as the outage has been, so it doubles.
_PROBE = """
    UPDATE {schema}.breakers SET probe_at = now() + least(now() - opened_at, make_interval(secs => $2))
    WHERE agent = $1::text AND probe_at <= now() RETURNING agent
"""
_CLOSE = "DELETE FROM {schema}.breakers WHERE agent = $1::text"


async def states(db: Database) -> dict[str, BreakerView]:
    """The breakers that are not closed, by agent."""
    return {
        agent: BreakerView(agent, state, since, probe_at, db.cipher.unseal(cause).decode())
        for agent, state, since, probe_at, cause in await db.fetch(_ALL)
    }


async def trip(db: Database, agent: str, cause: str, first_probe: float, patience: float) -> bool:
    """Returns False if another worker had opened it."""
    return bool(await db.fetch(_OPEN, agent, float(first_probe), float(patience), db.cipher.seal(cause.encode())))


async def win_probe(db: Database, agent: str, longest_pause: float) -> bool:
    """Whether a probe is due. Only one caller is told so."""
    return bool(await db.fetch(_PROBE, agent, float(longest_pause)))


async def close(db: Database, agent: str) -> None:
    await db.fetch(_CLOSE, agent)
