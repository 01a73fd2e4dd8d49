"""The database names the encryption keys that it needs, and takes no write from a process that lacks one."""

import os
from collections.abc import AsyncIterator, Callable

from wayline.core.errors import WaylineError
from wayline.db.arrays import Blobs, Texts
from wayline.db.cipher import WrongKey
from wayline.db.database import Database, Row, Session, read_sealing
from wayline.db.rows import entry_row, read_entry

# Every settle locks its tasks and checks the secret, so none writes while this is held, and each later one sees it.
_ALONE = """
    SELECT set_config(name, '0', true) FROM pg_settings WHERE name IN ('statement_timeout', 'transaction_timeout');
    LOCK TABLE {schema}.tasks IN EXCLUSIVE MODE
"""
_LIST = "UPDATE {schema}.meta SET key_ids = $1, secret = $2::bytea"
_LACKING = "SELECT id FROM {schema}.workers WHERE expires_at > now() AND NOT key_ids @> $1 ORDER BY id LIMIT 3"
_LIVE = "SELECT id FROM {schema}.workers WHERE expires_at > now() LIMIT 1"
SEALED = (
    "tasks.data",
    "tasks.result",
    "steps.data",
    "steps.payload",
    "events.body",
    "deadlocks.data",
    "breakers.cause",
    "trials.data",
)
"""The encrypted columns, besides those of rows that are named with the secret."""
# No worker is alive, so nothing is held, and steps that waited in line draw their tickets again.
_FORGET_TICKETS = "DELETE FROM {schema}.tickets; DELETE FROM {schema}.starts"
_PAGE = 50


async def join(db: Database) -> None:
    """Enrol at a process's start, so that it fails then if it is going to."""
    if db.cipher.unlisted:
        async with db.session("BEGIN; SET LOCAL lock_timeout = '15s'") as session:
            await enrol(session)


async def enrol(session: Session) -> None:
    """In a transaction, check this process's keys against the database's, and add those that it uses."""
    cipher = session.cipher
    await read_sealing(session)
    if not cipher.unlisted:
        return
    await session.script(_ALONE)
    await read_sealing(session)
    if lacking := [id for (id,) in await session.fetch(_LACKING, Texts(cipher.unlisted))]:
        remedy = "Give every process the key in second place first" if cipher.listed else "Stop every worker first"
        raise WrongKey(
            f"Encryption key {', '.join(sorted(cipher.unlisted))} is new to this database, and live workers "
            f"lack it ({', '.join(lacking)}). {remedy}."
        )
    if not cipher.secret:
        await _new_secret(session, lambda count: None)
    await session.fetch(_LIST, Texts(sorted(cipher.listed | cipher.unlisted)), cipher.seal(cipher.secret))
    await read_sealing(session)


async def reencrypt(db: Database, advance: Callable[[int], object]) -> None:
    """Seal every row with the first key, all or nothing, after which the database needs no other."""
    cipher = db.cipher
    if not cipher.encrypts:
        raise WaylineError("No encryption key is set. Set WAYLINE_ENCRYPTION_KEYS or WAYLINE_ENCRYPTION_KEYS_FILE.")
    async with db.session(
        f"BEGIN; {_ALONE}; LOCK TABLE {{schema}}.steps, {{schema}}.events IN EXCLUSIVE MODE"
    ) as session:
        if live := await session.fetch(_LIVE):
            raise WaylineError(f"Worker {live[0][0]} is running. Stop every worker and API first.")
        await read_sealing(session)
        # Whoever has an old key and an old backup has the old secret.
        await _new_secret(session, advance)
        for place in SEALED:
            table, column = place.split(".")
            await _reseal(session, table, column, advance)
        await session.fetch(_LIST, Texts(cipher.ids[:1]), cipher.seal(cipher.secret))


async def _new_secret(session: Session, advance: Callable[[int], object]) -> None:
    session.cipher.secret = os.urandom(32)
    await session.script(_FORGET_TICKETS)
    async for page in _pages(session, "SELECT key, data FROM {schema}.entries"):
        rows = [
            entry_row(key.partition("/")[0], read_entry(data, session.cipher), session.cipher) for key, data in page
        ]
        await session.fetch("DELETE FROM {schema}.entries WHERE key = ANY($1)", Texts(key for key, _ in page))
        await session.fetch(
            "INSERT INTO {schema}.entries SELECT * FROM unnest($1::text[], $2::bytea[])",
            Texts(key for key, _ in rows),
            Blobs(data for _, data in rows),
        )
        advance(len(page))


async def _reseal(session: Session, table: str, column: str, advance: Callable[[int], object]) -> None:
    read, write = ("convert_to(result, 'UTF8')", "convert_from(%s, 'UTF8')") if column == "result" else (column, "%s")
    update = (
        f"UPDATE {{schema}}.{table} SET {column} = {write % '($2::bytea[])[array_position($1::text[], ctid::text)]'} "
        "WHERE ctid = ANY($1::text[]::tid[])"
    )
    cipher = session.cipher
    async for page in _pages(session, f"SELECT ctid::text, {read} FROM {{schema}}.{table} WHERE {column} IS NOT NULL"):
        sealed = Blobs(cipher.seal(cipher.unseal(data)) for _, data in page)
        await session.fetch(update, Texts(place for place, _ in page), sealed)
        advance(len(page))


async def _pages(session: Session, query: str) -> AsyncIterator[list[Row]]:
    """A cursor does not see the rows that are written while it is read."""
    await session.script(f"DECLARE stored NO SCROLL CURSOR FOR {query}")
    while page := await session.fetch(f"FETCH {_PAGE} FROM stored", prepare=False):
        yield page
    await session.script("CLOSE stored")
