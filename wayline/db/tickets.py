"""Tickets for limits and locks. Names and keys are sealed, and are found by their digests."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple

import msgspec

from wayline.core.tickets import Needs, Served, Ticket
from wayline.core.values import encode
from wayline.db.arrays import Blobs, Bools, Floats, Ints, Texts
from wayline.db.database import Database, Row, Session
from wayline.db.rows import split_step_key, step_key

_read_needs = msgspec.json.Decoder(Needs).decode
NOW = "date_part('epoch', clock_timestamp())"
_TURN = "BEGIN; SELECT pg_advisory_xact_lock(hashtextextended('{schema}.tickets', 0))"
# No settle has to give anything back: a ticket is void once its step's run has ended. Only one that waits for
# limits, whose key ends in a slash, does without a lease.
_ITS_RUN = """
    {schema}.steps s WHERE s.key = t.step AND s.run = t.run
    AND (s.lease IS NOT NULL OR s.runnable AND t.fence IS NULL AND right(t.key, 1) = '/')
"""
_DRAW = f"""
    INSERT INTO {{schema}}.tickets (key, step, run, agent, line, width, needs, suspect, since, born)
    SELECT a, b, c, d, e, f, g, h, coalesce(i, {NOW}), coalesce(
        (SELECT date_part('epoch', created_at) FROM {{schema}}.tasks WHERE id = split_part(b, '/', 1) COLLATE "C"), 0
    )
    FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9) batch(a, b, c, d, e, f, g, h, i) ON CONFLICT (key) DO NOTHING
"""
_PARK = """
    WITH parked AS (
        UPDATE {schema}.steps SET lease = NULL, worker = NULL, leased_at = NULL WHERE key = ANY(array(
            SELECT key FROM {schema}.steps WHERE key = ANY($1) AND lease = ANY($2) FOR NO KEY UPDATE SKIP LOCKED
        )) RETURNING key
    )
    SELECT key FROM {schema}.steps WHERE key = ANY($1) AND lease = ANY($2) EXCEPT SELECT key FROM parked
"""
_WAITING = "FROM {schema}.tickets WHERE fence IS NULL"
_SHOWN = f"""
    SELECT t.key, t.step, t.run, t.agent, t.line, t.needs, t.since, t.suspect, t.turn, t.born, t.fence,
        s.worker, s.lease, s.version, s.key IS NOT NULL, {NOW}
    FROM seen t LEFT JOIN LATERAL (SELECT s.key, s.worker, s.lease, s.version FROM {_ITS_RUN} OFFSET 0) s ON true
    ORDER BY t.since, t.id
"""
# The holders, the front of each line, and what the holders wait for. Its cost does not grow with a line's length.
_FRONT = f"""
    WITH RECURSIVE lines AS (
        (SELECT line, width {_WAITING} ORDER BY line LIMIT 1) UNION ALL
        SELECT n.* FROM lines, LATERAL (SELECT line, width {_WAITING} AND line > lines.line ORDER BY line LIMIT 1) n
    ), held AS (SELECT * FROM {{schema}}.tickets WHERE fence IS NOT NULL), seen AS (
        SELECT * FROM held UNION SELECT front.* FROM lines, LATERAL (
            SELECT * {_WAITING} AND line = lines.line ORDER BY since, id
            LIMIT greatest(least(lines.width, 1000 / (SELECT count(*) FROM lines)) + 1, 2, $1::int8)
        ) front UNION SELECT more.* FROM held, LATERAL (SELECT * {_WAITING} AND step = held.step OFFSET 0) more
    ) {_SHOWN}
"""
_OF_STEPS = f"""
    WITH seen AS (
        SELECT * {_WAITING} AND step = ANY($1) UNION ALL SELECT * FROM {{schema}}.tickets WHERE fence IS NOT NULL
    ) {_SHOWN}
"""
_LENGTHS = f"SELECT line, count(*) {_WAITING} GROUP BY line"
_STARTED = f"""
    SELECT resource, sum(count)::int8 FROM {{schema}}.starts WHERE resource = ANY($1) AND expires_at > {NOW} GROUP BY 1
"""
_RETURN = "DELETE FROM {schema}.tickets WHERE key = ANY($1)"
_PURGE = f"""
    DELETE FROM {{schema}}.tickets WHERE key = ANY(array(
        SELECT key FROM {{schema}}.tickets t WHERE NOT EXISTS (SELECT FROM {_ITS_RUN} OFFSET 0)
    ))
"""
# The sequence keeps fences rising if the clock is set back, and the clock if the database is rebuilt or restored.
_GRANT = f"""
    WITH back AS (UPDATE {{schema}}.tickets SET turn = {NOW} WHERE key = ANY($2))
    UPDATE {{schema}}.tickets SET since = {NOW}, fence = (
        SELECT setval('{{schema}}.fences', greatest(nextval('{{schema}}.fences'), ({NOW} * 1e6)::int8))
    ) WHERE key = ANY($1) RETURNING fence
"""
_START = f"""
    WITH old AS (DELETE FROM {{schema}}.starts WHERE expires_at < date_part('epoch', now()))
    INSERT INTO {{schema}}.starts SELECT a, {NOW} + b, c FROM unnest($1, $2, $3) batch(a, b, c)
"""


class Picture(NamedTuple):
    """Some tickets at one moment, oldest first, with what their rates have let through."""

    now: float
    tickets: list[Ticket]
    void: list[Ticket]
    started: dict[str, int]


def turn(db: Database) -> AbstractAsyncContextManager[Session]:
    """The transaction in which tickets change. There is one at a time."""
    return db.session(_TURN)


async def draw(session: Session, tickets: Sequence[Ticket]) -> None:
    """A ticket that has been drawn already keeps its place."""
    await session.fetch(
        _DRAW,
        Texts(t.key for t in tickets),
        Texts(step_key(t.task, t.step) for t in tickets),
        Ints(t.run for t in tickets),
        Texts(t.agent for t in tickets),
        Texts(t.line for t in tickets),
        Ints(t.width for t in tickets),
        Blobs(session.cipher.seal(encode(t.needs)) for t in tickets),
        Bools(t.suspect for t in tickets),
        Floats(t.since or None for t in tickets),
    )


async def park(session: Session, tickets: Sequence[Ticket]) -> set[tuple[str, int]]:
    """Give up the leases of steps that have not started, with no event. Returns those whose rows were locked."""
    keys, tokens = Texts(step_key(t.task, t.step) for t in tickets), Ints({t.token for t in tickets})
    return {split_step_key(key) for (key,) in await session.fetch(_PARK, keys, tokens)}


async def give_back(session: Session, keys: Iterable[str]) -> None:
    await session.fetch(_RETURN, Texts(keys))


async def purge(session: Session) -> None:
    await session.fetch(_PURGE)


async def grant(session: Session, served: Served) -> int:
    """Returns the fencing number of these grants."""
    rows = await session.fetch(_GRANT, Texts(t.key for t in served.granted), Texts(t.key for t in served.sent_back))
    if starts := Counter((id, need.period) for t in served.granted for id, need in t.needs.items() if need.starts):
        ids, periods = zip(*starts, strict=True)
        await session.fetch(_START, Texts(ids), Floats(periods), Ints(starts.values()))
    return int(rows[0][0])


async def front(db: Database | Session, at_least: int = 0) -> Picture:
    return await _picture(db, await db.fetch(_FRONT, at_least))


async def of_steps(db: Database, steps: Iterable[tuple[str, int]]) -> Picture:
    """What these steps wait for, and every holder."""
    return await _picture(db, await db.fetch(_OF_STEPS, Texts(step_key(*step) for step in steps)))


async def lengths(db: Database) -> dict[str, int]:
    return dict(await db.fetch(_LENGTHS))


async def _picture(db: Database | Session, rows: list[Row]) -> Picture:
    picture = Picture(rows[0][-1] if rows else 0.0, [], [], {})
    needs: dict[str, Needs] = {}
    for key, step, run, agent, line, sealed, *rest, valid, _ in rows:
        if line not in needs:
            needs[line] = _read_needs(db.cipher.unseal(sealed))
        ticket = Ticket(key, *split_step_key(step), run, agent, line, needs[line], *rest)
        (picture.tickets if valid else picture.void).append(ticket)
    if rates := Texts({id for wanted in needs.values() for id, need in wanted.items() if need.starts}):
        picture.started.update(await db.fetch(_STARTED, rates))
    return picture
