"""What subscribers need of the database."""

from collections.abc import Iterable

from wayline.core.state import Head
from wayline.db.arrays import Texts
from wayline.db.database import Database
from wayline.db.rows import read_task

_ENROL = """
    INSERT INTO {schema}.subscribers AS old
    VALUES ($1::text, CASE WHEN $2::bool THEN clock_timestamp() ELSE 'epoch' END)
    ON CONFLICT (name) DO UPDATE SET since = least(old.since, excluded.since) RETURNING date_part('epoch', since)
"""
_HEADS = "SELECT data FROM {schema}.tasks WHERE id = ANY($1) AND status <> 'deleted'"


async def enrol(db: Database, name: str, *, from_now: bool) -> float:
    """The time from which a subscriber gets events. Its first start fixes it, and it never moves forward."""
    [(since,)] = await db.fetch(_ENROL, name, from_now)
    return float(since)


async def heads(db: Database, ids: Iterable[str]) -> dict[str, Head]:
    found = (read_task(data, None, db.cipher).head for (data,) in await db.fetch(_HEADS, Texts(ids)))
    return {head.id: head for head in found}
