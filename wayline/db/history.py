"""Statements that set stored events beside the log's."""

from collections.abc import Sequence

from wayline.core.errors import WaylineError
from wayline.db.arrays import Blobs, Ints, Texts
from wayline.db.cipher import WrongKey
from wayline.db.database import Session

Stored = tuple[str, int, bytes]
"""An event's task, seq and stored body."""

# A deleted task's past is meant to be absent.
_UNLIKE = """
    SELECT place - 1, kept FROM (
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
    rows = await session.fetch(_UNLIKE, *columns(events)) if events else []
    return [(index, kept is None) for index, kept in rows if kept is None or not _same(session, kept, events[index][2])]


def _same(session: Session, kept: bytes, logged: bytes) -> bool:
    """The database's copy may have been encrypted anew."""
    try:
        return session.cipher.unseal(kept) == session.cipher.unseal(logged)
    except WrongKey:
        raise
    except WaylineError:
        return False
