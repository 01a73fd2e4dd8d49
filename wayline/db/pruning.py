"""Finds the finished tasks that are old enough to delete."""

from collections.abc import AsyncIterator, Sequence

from wayline.db.arrays import Texts
from wayline.db.database import Database

_CUTOFF = "SELECT now() - make_interval(secs => $1)"
# A task was created before it last changed, so the index of creation bounds the search.
_OLD = """
    SELECT created_at, id, status = ANY($2) AND updated_at < $1::timestamptz FROM {schema}.tasks
    WHERE created_at < $1::timestamptz AND (created_at, id) > (coalesce($3::timestamptz, '-infinity'), $4::text)
    ORDER BY created_at, id LIMIT 1000
"""


async def unchanged_for(db: Database, seconds: float, statuses: Sequence[str]) -> AsyncIterator[list[str]]:
    """Pages of ids, oldest first."""
    [(cutoff,)] = await db.fetch(_CUTOFF, seconds)
    after = (None, "")
    while rows := await db.fetch(_OLD, cutoff, Texts(statuses), *after):
        yield [id for _, id, wanted in rows if wanted]
        after = rows[-1][:2]
