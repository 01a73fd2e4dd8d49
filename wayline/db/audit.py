"""What `replay --verify` and `--repair` read and write.

Their notes on the log are in temporary tables of one connection, so that no memory grows with the log.
"""

from collections import Counter
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from wayline.core.errors import WaylineError
from wayline.core.limits import MIB
from wayline.core.task import Task
from wayline.core.values import encode
from wayline.db import tables
from wayline.db.arrays import Ints, Texts
from wayline.db.cipher import Cipher
from wayline.db.database import WHOLE_TABLES, Row, Session
from wayline.db.history import Stored, columns
from wayline.db.rows import PAYLOAD, entry_row, is_event, read_payload, split_step_key, step_row, task_row, under

Rows = dict[tuple[str, str], Row]
"""One task's rows, by table and key."""

_PAGE_BYTES = 8 * MIB
_SHARE = 200
"""The most events of one task in a page."""
_TABLES = {table.name: table for table in (tables.tasks, tables.steps, tables.entries, tables.events)}
_UNCOMPARED = ("lease", "worker", "leased_at", "opened_by")
COLUMNS = {name: [c.name for c in table.columns if c.name not in _UNCOMPARED] for name, table in _TABLES.items()}

# Whatever has a row anywhere is a subject. `due` is its last event that had left the outbox before the log was read.
_BEGIN = f"""
    BEGIN; {WHOLE_TABLES};
    DROP TABLE IF EXISTS pg_temp.logged, pg_temp.subjects;
    CREATE TEMP TABLE logged (task text COLLATE "C", seq int8, hash text, body bytea, PRIMARY KEY (task, seq));
    CREATE TEMP TABLE subjects AS
    SELECT task COLLATE "C", least(coalesce(max(seq), 0), min(pending) - 1) AS due, coalesce(sum(bytes), 0) AS bytes
    FROM (
        SELECT task, seq, NULL::int8 AS pending, NULL::int AS bytes FROM {{schema}}.events
        UNION ALL SELECT unnest(tasks), NULL, unnest(seqs), NULL FROM {{schema}}.outbox
        UNION ALL SELECT id, NULL, NULL, octet_length(result) FROM {{schema}}.tasks
        UNION ALL SELECT split_part(key, '/', 1), NULL, NULL, octet_length({PAYLOAD}) FROM {{schema}}.steps
        UNION ALL SELECT split_part(key, '/', 1), NULL, NULL, octet_length(data) FROM {{schema}}.entries
    ) everything GROUP BY 1;
    ALTER TABLE pg_temp.subjects ADD PRIMARY KEY (task);
    COMMIT
"""
# The log's body is kept only if the database's is not the same.
_NOTE = """
    WITH named AS (INSERT INTO pg_temp.subjects SELECT DISTINCT unnest($1::text[]), 0, 0 ON CONFLICT DO NOTHING)
    INSERT INTO pg_temp.logged SELECT task, seq, hash,
        nullif(body, (SELECT body FROM {schema}.events WHERE task = batch.task AND seq = batch.seq))
    FROM unnest($1::text[], $2::int8[], $3::bytea[], $4::text[]) batch(task, seq, body, hash)
    ON CONFLICT DO NOTHING RETURNING 1
"""
_RIVALS = """
    SELECT place - 1 FROM unnest($1::text[], $2::int8[], $3::text[]) WITH ORDINALITY batch(task, seq, hash, place)
    WHERE hash <> (SELECT hash FROM pg_temp.logged WHERE task = batch.task AND seq = batch.seq)
"""
_COUNT = "SELECT count(*) FROM pg_temp.subjects"
_SUBJECTS = """
    SELECT task, due FROM (
        SELECT task, due, sum(bytes) OVER (ORDER BY task) - bytes AS before
        FROM pg_temp.subjects WHERE task > $1::text ORDER BY task LIMIT 1000
    ) page WHERE before < $2::int8 ORDER BY task
"""
_TOPS = "SELECT id, (SELECT max(seq) FROM {schema}.events WHERE task = id) FROM unnest($1::text[]) id"
_VERSIONS = """
    SELECT task, seq, kept, hash IS NOT NULL, body FROM (
        SELECT *, sum(size) OVER (ORDER BY task, seq) - size AS before FROM (
            SELECT id COLLATE "C" AS task, found.*,
                coalesce(octet_length(kept), 0) + coalesce(octet_length(body), 0) AS size
            FROM unnest($1::text[], $2::int8[]) wanted(id, after), LATERAL (
                SELECT seq, kept, hash, body FROM (
                    SELECT seq, body AS kept FROM {schema}.events WHERE task = id AND seq > after
                    ORDER BY seq LIMIT $4::int8
                ) stored FULL JOIN (
                    SELECT seq, hash, body FROM pg_temp.logged WHERE task = id AND seq > after
                    ORDER BY seq LIMIT $4::int8
                ) logged USING (seq) ORDER BY seq LIMIT $4::int8
            ) found
        ) sized
    ) page WHERE before < $3::int8 ORDER BY task, seq
"""
# It writes the row, so that a settle which has read the task with no lock sees that something came between.
_LOCK = """
    WITH touched AS (UPDATE {schema}.tasks SET seq = seq WHERE id = $1::text RETURNING data)
    SELECT (SELECT data FROM touched)
"""
_DROP_EVENTS = "DELETE FROM {schema}.events WHERE task = $1::text AND seq = ANY($2)"
_TAKE_EVENTS = """
    INSERT INTO {schema}.events SELECT task, seq, body FROM pg_temp.logged WHERE task = $1::text AND seq = ANY($2)
"""


class Version(NamedTuple):
    """One seq of one task, as each store has it."""

    task: str
    seq: int
    kept: bytes | None
    logged: bytes | None


async def begin(session: Session) -> None:
    """Note what the log must hold. Call it before asking where the log ends."""
    await session.script(_BEGIN)


async def note(session: Session, events: Sequence[Stored], digests: Sequence[str]) -> list[int]:
    """Note events of the log. Returns the index of each whose seq came before with other content."""
    tasks, seqs, bodies = columns(events)
    if len(await session.fetch(_NOTE, tasks, seqs, bodies, Texts(digests))) == len(events):
        return []
    return [index for (index,) in await session.fetch(_RIVALS, tasks, seqs, Texts(digests))]


async def count(session: Session) -> int:
    return int((await session.fetch(_COUNT))[0][0])


async def subjects(session: Session) -> AsyncIterator[dict[str, int]]:
    """Pages of task ids, each with the last seq that the log must hold."""
    after = ""
    while page := await session.fetch(_SUBJECTS, after, _PAGE_BYTES):
        yield dict(page)
        after = page[-1][0]


async def snapshot(session: Session, ids: Sequence[str]) -> tuple[dict[str, Rows], dict[str, int | None]]:
    """The rows of some tasks, and the seq of each one's last event, all at one moment."""
    found: dict[str, Rows] = {id: {} for id in ids}
    await session.script("BEGIN ISOLATION LEVEL REPEATABLE READ")
    for row in await session.fetch(f"SELECT {_read('tasks')} FROM {{schema}}.tasks WHERE id = ANY($1)", Texts(ids)):
        found[row[0]]["tasks", row[0]] = row
    for table in ("steps", "entries"):
        for row in await session.fetch(under(table, "$1::text[]", _read(table)), Texts(ids)):
            whole = _with_own_payload(row, session.cipher) if table == "steps" else row
            found[row[0].partition("/")[0]][table, row[0]] = whole
    tops: dict[str, int | None] = dict(await session.fetch(_TOPS, Texts(ids)))
    await session.script("COMMIT")
    return found, tops


async def versions(session: Session, ids: Sequence[str]) -> AsyncIterator[Version]:
    """Every event of these tasks in either store, each task's in order."""
    after = dict.fromkeys(ids, -(2**63))
    while rows := await session.fetch(_VERSIONS, Texts(after), Ints(after.values()), _PAGE_BYTES, _SHARE):
        for task, seq, kept, is_logged, body in rows:
            after[task] = seq
            yield Version(task, seq, kept, (kept if body is None else body) if is_logged else None)
        # Tasks come in order, so those before the last are done, unless they filled their share of the page.
        counts = Counter(row[0] for row in rows)
        after = {id: seq for id, seq in after.items() if id >= rows[-1][0] or counts[id] == _SHARE}


def rows_of(task: Task, cipher: Cipher) -> Rows:
    """The rows that a whole task should have, not encrypted."""
    plain, id = Cipher(secret=cipher.secret), task.head.id
    found = [("tasks", task_row(task, plain))]
    found += (("steps", step_row(task.head, step, plain, with_payload=True)) for step in task.open_steps())
    found += (("entries", entry_row(id, entry, plain)) for group in task.entries for entry in task.group(group))
    return {(table, row[0]): row for table, row in found}


async def mend(
    session: Session, id: str, seen: Row | None, rows: Mapping[tuple[str, str], Row | None], events: Mapping[int, bool]
) -> bool:
    """Replace or remove rows, and take events from the log (True) or remove them, unless the task has moved on."""
    await session.script("BEGIN")
    [(data,)] = await session.fetch(_LOCK, id)
    if data != (seen and seen[COLUMNS["tasks"].index("data")]):
        await session.script("ROLLBACK")
        return False
    for (table, key), row in rows.items():
        await session.fetch(f"DELETE FROM {{schema}}.{table} WHERE {COLUMNS[table][0]} = $1::text", key)
        if row:
            sealed = (session.cipher.seal(value) if isinstance(value, bytes) else value for value in row)
            await session.fetch(_insert(table), *sealed)
    await session.fetch(_DROP_EVENTS, id, Ints(events))
    await session.fetch(_TAKE_EVENTS, id, Ints(seq for seq, take in events.items() if take))
    await session.script("COMMIT")
    return True


def _with_own_payload(row: Row, cipher: Cipher) -> Row:
    """A step is the same whether it holds its payload or names its event. What cannot be read stays, and differs."""
    with suppress(WaylineError, ValueError, msgspec.DecodeError, RecursionError):
        if row[-1] and is_event(cipher.unseal(row[-1])):
            return *row[:-1], encode(read_payload(split_step_key(row[0])[1], row[-1], cipher))
    return row


def _read(table: str) -> str:
    return ", ".join(
        _spell(table, name, PAYLOAD if name == "payload" else name, "date_part('epoch', %s)", "convert_to(%s, 'UTF8')")
        for name in COLUMNS[table]
    )


def _insert(table: str) -> str:
    values = (
        _spell(table, name, f"${number}", "to_timestamp(%s::float8)", "convert_from(%s::bytea, 'UTF8')")
        for number, name in enumerate(COLUMNS[table], 1)
    )
    return f"INSERT INTO {{schema}}.{table} ({', '.join(COLUMNS[table])}) VALUES ({', '.join(values)})"


def _spell(table: str, column: str, value: str, time: str, result: str) -> str:
    """In memory a time is a float, and a result is bytes."""
    if isinstance(_TABLES[table].columns[column].type, sa.DateTime):
        return time % value
    return result % value if column == "result" else value
