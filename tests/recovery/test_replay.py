"""The database, rebuilt from the log and held against it."""

import asyncio
import json
from contextlib import suppress

import pytest

from tests.recovery.apps import app, hold, ran
from tests.recovery.stores import administer, finish_panel, lose_database, rows, settled, waiting_panel
from tests.stack import until
from wayline.core.errors import Unavailable, WaylineError
from wayline.db.cipher import new_key
from wayline.db.database import Database
from wayline.db.sealing import reencrypt
from wayline.engine.prune import prune
from wayline.engine.replay import replay, to_log, verify
from wayline.eventlog import reader


async def test_a_dropped_schema_comes_back_and_unfinished_tasks_go_on(stack):
    api, worker = await asyncio.gather(stack.api(), stack.worker(app))
    client, gate = stack.client(), hold("held")
    await client.run("first", "done", id="done")
    await client.run("first", "é" * 2_000_000, id="large")
    await client.run("broken", False, id="failed")
    await client.run("first", "secret", id="deleted")
    await client.delete("deleted")
    await waiting_panel(client, "waiting")
    await client.submit("first", "held", id="running")
    await until(lambda: ("running", "second") in ran)
    await asyncio.gather(stack.stop(api), stack.stop(worker))
    await stack.drained()
    before = rows(stack)

    await lose_database(stack)
    rebuilt = await stack.command("replay", "--json")
    assert rebuilt.returncode == 0, rebuilt.stdout + rebuilt.stderr
    assert json.loads(rebuilt.stdout)["added"] >= len(before["events"])
    assert rows(stack) == before
    again = await replay(stack.settings())
    assert (again.ok, again.added) == (True, 0)

    gate.set()
    client = await stack.start(app)
    assert (await client.wait("running")).result == "HELD!"
    assert await finish_panel(client, "waiting") == {"said": "HI!", "asked": True, "mail": "post"}
    assert (await client.get("large")).result == "É" * 2_000_000 + "!"
    assert ran.count(("running", "first")) == 1
    assert (await verify(stack.settings())).differences == []

    stack.sql("UPDATE tasks SET result = '\"forged\"' WHERE id = 'done'")
    checked = await stack.command("replay", "--verify")
    assert checked.returncode == 1
    assert "Task 'done', tasks.result: the database has 'forged', the log gives 'DONE!'" in checked.stdout


async def test_a_replay_that_was_stopped_goes_on(stack, monkeypatch):
    api, worker = await asyncio.gather(stack.api(), stack.worker(app))
    await stack.client().submit_many({"agent": "panel", "input": "hi"} for _ in range(300))
    await settled(stack)
    await asyncio.gather(stack.stop(api), stack.stop(worker))
    before = rows(stack)
    await lose_database(stack)
    monkeypatch.setattr(reader, "_BATCH_RECORDS", 1)

    def stop(*_):
        raise InterruptedError

    with pytest.raises(InterruptedError):
        await replay(stack.settings(), stop)
    assert 0 < len(rows(stack)["events"]) < len(before["events"])
    assert (await replay(stack.settings())).ok
    assert rows(stack) == before


async def test_verify_passes_while_tasks_run_and_are_deleted(stack):
    client = await stack.start(app)
    passes = 0

    async def traffic():
        while passes < 4:
            await client.delete((await client.run("first", "x")).id)

    running = asyncio.gather(*(traffic() for _ in range(8)))
    await until(lambda: stack.sql("SELECT 1 FROM tasks WHERE status = 'deleted'"))
    try:
        for passes in range(4):
            assert (await verify(stack.settings())).differences == [], passes
    finally:
        passes = 4
        await running


async def test_an_encrypted_log_needs_its_key_and_outlives_a_rotation(stack):
    old, new = new_key(), new_key()
    api, worker = await asyncio.gather(stack.api(encryption_keys=old), stack.worker(app, encryption_keys=old))
    before = await waiting_panel(stack.client(), "waiting")
    await asyncio.gather(stack.stop(api), stack.stop(worker))
    await lose_database(stack)

    with pytest.raises(WaylineError, match="wrong encryption key"):
        await replay(stack.settings(encryption_keys=new))
    assert not any(rows(stack).values())
    assert (await replay(stack.settings(encryption_keys=old))).ok

    both = stack.settings(encryption_keys=f"{new},{old}")
    db = Database(both)
    await db.open()
    await reencrypt(db, lambda count: None)
    await db.close()
    assert (await replay(both)).differences == (await verify(both)).differences == []
    entries = stack.sql("DELETE FROM entries RETURNING key")
    assert (await verify(both, repair=True)).mended == len(entries) > 0
    client = await stack.start(app, encryption_keys=f"{new},{old}")
    assert (await client.get("waiting")).state == before.state
    assert await finish_panel(client, "waiting") == {"said": "HI!", "asked": True, "mail": "post"}


async def test_pruned_tasks_stay_gone_and_leave_the_log_when_it_is_rewritten(stack):
    client = await stack.start(app)
    await client.run("first", "private", id="old")
    await client.run("third", "new", id="new")
    await waiting_panel(client, "waiting")
    stack.sql("UPDATE tasks SET created_at = '2020-01-01', updated_at = '2020-01-01' WHERE id <> 'new'")

    assert await prune(stack.settings(), 86_400, dry_run=True) == 1
    assert (await stack.command("prune", "--older-than", "30d")).stdout == "Deleted 1 task.\n"
    await stack.drained()
    assert stack.sql("SELECT count(*) FROM events WHERE task = 'old'") == [(1,)]
    shown = await stack.command("replay", "--task", "old", "--until", "1", "--json")
    assert json.loads(shown.stdout)["where"] == "queued for first"

    administer(stack, "delete_topics", [f"{stack.namespace}.events"])
    await until(lambda: rewritten(stack))
    assert [b"private" in record.value() for record in stack.records() if record.key() == b"old"] == [False]
    await lose_database(stack)
    assert (await replay(stack.settings())).ok
    assert dict(stack.sql("SELECT id, status FROM tasks")) == {
        "old": "deleted",
        "new": "completed",
        "waiting": "waiting",
    }


async def rewritten(stack):
    with suppress(Unavailable):
        return await to_log(stack.settings())
