"""The database, rebuilt from the log and held against it."""

import asyncio
import json

from tests.recovery.apps import app, hold, ran
from tests.recovery.stores import finish_panel, lose_database, rows, waiting_panel
from tests.stack import until
from wayline.engine.replay import replay, verify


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
