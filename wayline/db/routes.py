"""The routes file that is in force, and the steps that wait for an agent with no worker."""

from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from wayline.core.routes import Route
from wayline.core.state import Step
from wayline.core.values import encode
from wayline.db.database import Database
from wayline.db.rows import read_step

# Trials that have not started were asked for by the old routes.
_APPLY = """
    WITH dropped AS (DELETE FROM {schema}.trials WHERE state = 'waiting')
    INSERT INTO {schema}.routes VALUES (1, $1::text, $2::bytea, now(), $3::text)
    ON CONFLICT (id) DO UPDATE
    SET source = excluded.source, routes = excluded.routes, applied_at = now(), applied_by = excluded.applied_by
"""
_ROUTES = "SELECT routes FROM {schema}.routes WHERE id = 1"
_SOURCE = "SELECT source, applied_at, applied_by FROM {schema}.routes WHERE id = 1"
_QUEUED = """
    SELECT ready_at, key, data FROM {schema}.steps
    WHERE runnable AND agent = $1::text AND lease IS NULL AND ready_at >= $2 AND (ready_at, key) > ($2, $3::text)
    ORDER BY ready_at, key LIMIT $4::int8
"""
Position = tuple[datetime, str]
START: Position = (datetime.fromtimestamp(0, UTC), "")


class Source(NamedTuple):
    text: str | None = None
    applied_at: datetime | None = None
    applied_by: str | None = None


async def apply(db: Database, text: str, routes: list[Route], by: str) -> None:
    await db.fetch(_APPLY, text, encode(routes), by or None)


async def current(db: Database) -> list[Route] | None:
    """None if no file has ever been applied."""
    rows = await db.fetch(_ROUTES)
    return msgspec.json.decode(rows[0][0], type=list[Route]) if rows else None


async def source(db: Database) -> Source:
    return Source(*next(iter(await db.fetch(_SOURCE)), ()))


async def queued(db: Database, agent: str, after: Position, limit: int) -> list[tuple[Position, Step]]:
    """A page of an agent's untaken steps, the oldest first. A position's second part is the step's key."""
    rows = await db.fetch(_QUEUED, agent, *after, limit)
    return [((ready_at, key), read_step(data, None, db.cipher)) for ready_at, key, data in rows]
