"""Statements that set stored events beside the log's."""

from collections.abc import Sequence

from wayline.db.arrays import Blobs, Ints, Texts
from wayline.db.database import Session

Stored = tuple[str, int, bytes]
"""An event's task, seq and stored body."""

# A deleted task's past is meant to be absent.
_UNLIKE = """
    SELECT place - 1, kept IS NULL FROM (
        SELECT batch.*, (SELECT body FROM {schema}.events WHERE task = batch.task AND seq = batch.seq) AS kept
        FROM unnest($1::text[], $2::int8[], $3::bytea[]) WITH ORDINALITY batch(task, seq, body, place) OFFSET 0
    ) batch WHERE kept IS DISTINCT FROM body
    AND (SELECT status = 'deleted' AND seq > batch.seq FROM {schema}.tasks WHERE id = batch.task) IS NOT TRUE
    ORDER BY place
"""


def columns(events: Sequence[Stored]) -> tuple[Texts, Ints, Blobs]:
    return Texts(event[0] for event in events), Ints(event[1] for event in events), Blobs(event[2] for event in events)


async def unlike(session: Session, events: Sequence[Stored]) -> list[tuple[int, bool]]:
    """The index of each event that the database does not hold as it is, and whether it holds none with that seq."""
    return await session.fetch(_UNLIKE, *columns(events)) if events else []
