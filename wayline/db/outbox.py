"""The events that are committed and not yet on the log."""

from collections.abc import Mapping, Sequence

from wayline.db.arrays import Ints, Texts
from wayline.db.database import Database, Session

ROUND_ROWS = 1000

# Losing this commit in a crash only makes the drain send copies, so it need not wait for the disk.
BEGIN_DRAIN = """
    BEGIN; SET LOCAL synchronous_commit = off;
    SELECT pg_advisory_xact_lock(hashtextextended('wayline drain {schema}', 0))
"""
# Always from the lowest id: a row can commit after one with a higher id has been drained.
_OLDEST = """
    SELECT id, array(
        SELECT (SELECT body FROM {schema}.events WHERE task = named.task AND seq = named.seq)
        FROM unnest(tasks, seqs) WITH ORDINALITY named(task, seq, place) ORDER BY place
    ) FROM (
        SELECT id, tasks, seqs, sum(bytes) OVER (ORDER BY id) - bytes AS before
        FROM {schema}.outbox ORDER BY id LIMIT $2::int8
    ) oldest WHERE before < $1::int8 ORDER BY id
"""
_DONE = """
    WITH drained AS (DELETE FROM {schema}.outbox WHERE id = ANY($1)), marked AS (
        INSERT INTO {schema}.marks SELECT * FROM unnest($2::int8[], $3::int8[], $4::text[])
        ON CONFLICT (partition) DO UPDATE SET position = excluded.position, digest = excluded.digest
    ) SELECT partition, position, digest FROM {schema}.marks WHERE partition = ANY($2::int8[])
"""
_FORGET = """
    DELETE FROM {schema}.events WHERE task = ANY($1)
    AND seq < (SELECT seq FROM {schema}.tasks WHERE id = events.task AND status = 'deleted')
"""
_AGE = "SELECT date_part('epoch', clock_timestamp() - created_at) FROM {schema}.outbox ORDER BY id LIMIT 1"


async def oldest(session: Session, max_bytes: int) -> tuple[list[int], list[bytes]]:
    """The ids of the oldest rows, and their events in order."""
    rows = await session.fetch(_OLDEST, max_bytes, ROUND_ROWS)
    return [id for id, _ in rows], [body for _, bodies in rows for body in bodies if body is not None]


async def done(
    session: Session, ids: Sequence[int], marks: Mapping[int, tuple[int, str]]
) -> dict[int, tuple[int, str]]:
    """Delete rows whose events the log has confirmed, and move the marks. Returns them as they were."""
    positions, digests = Ints(mark[0] for mark in marks.values()), Texts(mark[1] for mark in marks.values())
    rows = await session.fetch(_DONE, Ints(ids), Ints(marks), positions, digests)
    return {partition: (position, digest) for partition, position, digest in rows}


async def forget(session: Session, tasks: Sequence[str]) -> None:
    """Remove the past of deleted tasks. It has to wait until the deletion is on the log, and so all before it."""
    await session.fetch(_FORGET, Texts(tasks))


async def keep_alive(session: Session) -> None:
    await session.fetch("SELECT")


async def age(db: Database) -> float | None:
    """Seconds that the oldest row has waited, or None if every event is on the log."""
    rows = await db.fetch(_AGE)
    return rows[0][0] if rows else None
