"""What the database knows of its log: which topic it is, and how far each partition has got."""

from collections.abc import Mapping
from typing import NamedTuple

from wayline.core.errors import Unavailable
from wayline.db.arrays import Ints, Texts
from wayline.db.database import INCARNATION, WHOLE_TABLES, Database, Session, check_format

# A restore loads the rows first and adds the primary keys last.
_INCARNATION = f"""
    SELECT {INCARNATION}, (
        SELECT count(*) = 5 FROM pg_index WHERE indisprimary AND indrelid = ANY(array[
            '{{schema}}.tasks', '{{schema}}.steps', '{{schema}}.entries', '{{schema}}.events', '{{schema}}.marks'
        ]::regclass[])
    ) AND EXISTS (SELECT FROM {{schema}}.meta)
"""
_NOTED = f"""
    SELECT {INCARNATION}, topic_id, partitions, partition, position, digest
    FROM {{schema}}.meta LEFT JOIN {{schema}}.marks ON true
"""
_ADVANCE = """
    WITH named AS (UPDATE {schema}.meta SET topic_id = $1::text, partitions = $2::int8)
    INSERT INTO {schema}.marks AS old SELECT * FROM unnest($3::int8[], $4::int8[], $5::text[])
    ON CONFLICT (partition) DO UPDATE SET position = excluded.position, digest = excluded.digest
    WHERE excluded.position > old.position
"""
# With the clock in it, an old backup cannot have a higher one than a database that was rebuilt since.
_LEAVE_WITNESS = f"""
    UPDATE {{schema}}.meta SET witness = greatest(witness + 1, (date_part('epoch', now()) * 1e6)::int8)
    WHERE {INCARNATION} = $1::text RETURNING witness
"""
_WITNESSED = f"SELECT 1 FROM {{schema}}.meta WHERE witness >= $1::int8 AND {INCARNATION} = $2::text"
_START_OVER = f"{WHOLE_TABLES}; DELETE FROM {{schema}}.marks; DELETE FROM {{schema}}.outbox WHERE id < 0"
# Negative ids come before whatever is in the outbox or is yet to come. A row has at most 1,024 events or about 4 MiB.
_ENQUEUE_ALL = """
    WITH queued AS (
        INSERT INTO {schema}.outbox (id, tasks, seqs, bytes)
        SELECT share - (1::int8 << 62), array_agg(task ORDER BY task, seq), array_agg(seq ORDER BY task, seq), sum(size)
        FROM (
            SELECT task, seq, octet_length(body) AS size,
                sum(greatest(octet_length(body), 4096)) OVER (ORDER BY task, seq) >> 22 AS share
            FROM {schema}.events
        ) sized GROUP BY share RETURNING cardinality(seqs) AS events
    ) SELECT coalesce(sum(events), 0) FROM queued
"""
_UNWRITTEN = "SELECT coalesce(sum(cardinality(seqs)), 0) FROM {schema}.outbox WHERE id < 0"
_WAIT_FOR_KAFKA = f"{WHOLE_TABLES}; SET LOCAL idle_in_transaction_session_timeout = '60s'"


class Noted(NamedTuple):
    incarnation: str
    topic_id: str | None
    partitions: int | None
    marks: dict[int, tuple[int, str]]


async def incarnation(session: Session) -> str:
    """Raises unless the schema is whole, and in the format that this code writes."""
    [(found, whole)] = await session.fetch(_INCARNATION)
    if not whole:
        raise Unavailable(f"Schema {session.schema!r} is only partly there. Let its restore finish.")
    await check_format(session)
    return str(found)


async def leave_witness(db: Database, incarnation: str) -> int | None:
    """Any copy that has this number has all that was committed before it. None if the database is another by now."""
    rows = await db.fetch(_LEAVE_WITNESS, incarnation)
    return rows[0][0] if rows else None


async def has_witness(db: Database, incarnation: str, witness: int) -> bool:
    return bool(await db.fetch(_WITNESSED, witness, incarnation))


async def noted(session: Session) -> Noted:
    rows = await session.fetch(_NOTED)
    return Noted._make((*rows[0][:3], {row[3]: (row[4], row[5]) for row in rows if row[3] is not None}))


async def advance(session: Session, topic_id: str, partitions: int, marks: Mapping[int, tuple[int, str]]) -> None:
    positions, digests = Ints(mark[0] for mark in marks.values()), Texts(mark[1] for mark in marks.values())
    await session.fetch(_ADVANCE, topic_id, partitions, Ints(marks), positions, digests)


async def start_over(session: Session) -> int:
    """Forget the marks, and put every event at the head of the outbox. Returns how many there are."""
    await session.script(_START_OVER)
    return int((await session.fetch(_ENQUEUE_ALL))[0][0])


async def unwritten(session: Session) -> int:
    """How many of those events are still in the outbox."""
    return int((await session.fetch(_UNWRITTEN))[0][0])


async def allow_a_pause(session: Session) -> None:
    """Let this transaction stand idle while topics are created."""
    await session.script(_WAIT_FOR_KAFKA)
