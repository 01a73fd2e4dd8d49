"""A log recorded in format 1, by scripts/record_log.py: it replays to known tasks, and shows up any change to them."""

import json
from pathlib import Path

import pytest

from tests.recovery.stores import produce, rows
from wayline.core.values import encode
from wayline.db.migrate import connect
from wayline.db.tables import metadata
from wayline.engine.replay import past, replay, verify

BODIES = Path(__file__).with_name("format-1.jsonl").read_bytes().splitlines()


@pytest.fixture(scope="module")
async def recorded(shared_stack):
    produce(shared_stack, [(json.loads(body)["task"], body) for body in BODIES])
    assert (await replay(shared_stack.settings())).differences == []
    return shared_stack


async def test_format_1_replays_to_known_tasks(recorded):
    assert len({json.loads(body)["type"] for body in BODIES}) == 19
    assert recorded.sql("SELECT id, status, seq, result FROM tasks ORDER BY id") == [
        ("cancelled", "cancelled", 3, None),
        ("deleted", "deleted", 3, None),
        ("done", "completed", 16, '{"a":"fine","b":true,"c":"post"}'),
        ("forked", "waiting", 1, None),
        ("late", "failed", 2, None),
    ]
    asking = await past(recorded.settings(), "done", 14)
    assert (asking.status, asking.usage.tokens) == ("waiting", 10)
    assert [(step.step, step.state) for step in asking.steps] == [(3, "asking"), (4, "receiving")]
    assert json.loads(encode(asking.state)) == {"topic": "tides", "seen": [1], "count": 2}
    assert (await verify(recorded.settings())).differences == []


def swap(column, old, new):
    return f"{column} = convert_to(replace(convert_from({column}, 'UTF8'), '{old}', '{new}'), 'UTF8')"


@pytest.mark.parametrize(
    ("change", "task", "field"),
    [
        ("UPDATE tasks SET status = 'failed' WHERE id = 'done'", "done", "tasks.status"),
        ("UPDATE tasks SET seq = 99 WHERE id = 'done'", "done", "tasks.seq"),
        ("UPDATE tasks SET updated_at = updated_at + '1 ms' WHERE id = 'late'", "late", "tasks.updated_at"),
        (f"UPDATE tasks SET {swap('data', ':10,', ':11,')} WHERE id = 'done'", "done", "tasks.data.usage.tokens"),
        ("UPDATE tasks SET data = 'junk' WHERE id = 'done'", "done", "tasks.data"),
        ("DELETE FROM tasks WHERE id = 'forked'", "forked", "tasks"),
        ("INSERT INTO tasks VALUES ('extra', 'a', 'running', 0, now(), now(), NULL, NULL, '')", "extra", "tasks"),
        ("UPDATE steps SET runnable = true WHERE key = 'forked/3'", "forked", "steps[3].runnable"),
        (f"UPDATE steps SET {swap('payload', 'Publish', 'Pay')}", "forked", "steps[3].payload.input"),
        ("DELETE FROM steps WHERE key = 'forked/4'", "forked", "steps[4]"),
        (f"UPDATE entries SET {swap('data', 'fine', 'bad')}", "forked", "entries[branches-1/0].data.value"),
        ("INSERT INTO entries VALUES ('nobody/state/x', '')", "nobody", "entries[state/x]"),
        (f"UPDATE events SET {swap('body', 'a draft', 'a lie')}", "done", "events[2].body."),
        ("DELETE FROM events WHERE task = 'done' AND seq = 5", "done", "events[5]"),
        ("INSERT INTO events VALUES ('deleted', 1, '{}')", "deleted", "events[1]"),
    ],
)
async def test_a_change_by_hand_is_named_and_mended(recorded, change, task, field):
    before = rows(recorded)
    recorded.sql(change)

    report = await verify(recorded.settings())
    assert not report.ok
    assert {(found.task, found.field[: len(field)]) for found in report.differences} == {(task, field)}

    assert (await verify(recorded.settings(), repair=True)).ok
    assert rows(recorded) == before


async def test_a_repair_never_rewinds_a_task(stack):
    produce(stack, [("done", body) for body in BODIES[:3]])
    await replay(stack.settings())
    stack.sql("UPDATE tasks SET seq = 4, " + swap("data", '"seq":3', '"seq":4'))
    assert not (await verify(stack.settings(), repair=True)).ok
    assert stack.sql("SELECT seq FROM tasks") == [(4,)]


def test_the_migrations_give_the_declared_tables(shared_stack):
    def described(connection, schema):
        columns = """
            SELECT table_name, column_name, udt_name, is_nullable, column_default, collation_name, is_identity
            FROM information_schema.columns WHERE table_schema = %(schema)s
        """
        indexes = "SELECT tablename, replace(indexdef, %(schema)s, '') FROM pg_indexes WHERE schemaname = %(schema)s"
        found = (row for sql in (columns, indexes) for row in connection.exec_driver_sql(sql, {"schema": schema}))
        return {tuple(row) for row in found if row[0] != "alembic_version"}

    migrated, declared = shared_stack.namespace, f"{shared_stack.namespace}_declared"
    # The transaction is never committed, so the second schema goes with it.
    with connect(shared_stack.settings()).connect() as connection:
        connection.exec_driver_sql(f"CREATE SCHEMA {declared}; SET search_path = {declared}")
        metadata.create_all(connection)
        assert described(connection, migrated) == described(connection, declared) != set()
