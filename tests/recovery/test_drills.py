"""Each store is lost under a running API and worker, with tasks in flight."""

import asyncio
import os
import subprocess

import httpx
import pytest

from tests.recovery.apps import app, hold, ran
from tests.recovery.stores import NEVER_THE_VICTIM, assert_in_order, finish_panel, lose_database, settled, waiting_panel
from tests.stack import Stack, until
from wayline import App, Context, handoff
from wayline.engine.replay import replay, verify


@pytest.fixture
async def stack(own_servers, tmp_path):
    async with Stack(own_servers, tmp_path) as running:
        _, running.working = await asyncio.gather(running.api(), running.worker(app))
        ran.clear()
        yield running


async def in_flight(client, name):
    """Twenty tasks that are in their second step until the event is set."""
    gate, ids = hold(name), [f"{name}-{number}" for number in range(20)]
    await client.submit_many({"agent": "first", "input": name, "id": id} for id in ids)
    await until(lambda: all((id, "second") in ran for id in ids))
    return gate, ids


async def all_complete(stack, client, ids, result):
    assert [(await client.wait(id, 90)).result for id in ids] == [result] * len(ids)
    assert [ran.count((id, "first")) for id in ids] == [1] * len(ids)
    assert await finish_panel(client, "waiting") == {"said": "HI!", "asked": True, "mail": "post"}
    await settled(stack)
    assert (await verify(stack.settings())).differences == []
    assert_in_order(stack)


async def refuses_until_replay(stack):
    events = stack.sql("SELECT count(*) FROM events")
    async with httpx.AsyncClient(base_url=stack.url, timeout=60) as http:

        async def says_so():
            answer = await http.post("/tasks", json={"agent": "third", "input": "too early"})
            assert answer.status_code == 503, answer.text
            return "Run `wayline replay`" in answer.json()["detail"]

        await until(says_so)
        assert (await http.get("/readyz")).status_code == 503
    assert stack.sql("SELECT count(*) FROM events") == events
    assert (await replay(stack.settings())).differences == []


async def dump(stack, servers):
    """Returns what restores the database as it is now."""

    async def run(program, *arguments):
        command = [servers.postgres.bin_dir / program, "--dbname", servers.database_url, *arguments]
        env = {**os.environ, "PGOPTIONS": f"-c {NEVER_THE_VICTIM}"}
        await asyncio.to_thread(subprocess.run, command, env=env, check=True)

    await run("pg_dump", "--schema", stack.namespace, "--format", "custom", "--file", stack.folder / "dump")
    # In one transaction, so that no process sees a connection or a table go.
    return lambda: run("pg_restore", "--clean", "--single-transaction", stack.folder / "dump")


async def test_the_database_is_lost(stack):
    client = stack.client()
    await waiting_panel(client, "waiting")
    gate, ids = await in_flight(client, "lost")
    await stack.drained()

    await lose_database(stack)
    gate.set()

    await refuses_until_replay(stack)
    await all_complete(stack, client, ids, "LOST!")


async def test_the_database_is_restored_from_an_older_dump(stack, own_servers):
    client = stack.client()
    early_gate, early = await in_flight(client, "early")
    restore = await dump(stack, own_servers)
    early_gate.set()
    await asyncio.gather(*map(client.wait, early))
    await waiting_panel(client, "waiting")
    gate, ids = await in_flight(client, "late")
    await stack.drained()

    await restore()
    gate.set()

    await refuses_until_replay(stack)
    await all_complete(stack, client, ids, "LATE!")
    assert [ran.count((id, "second")) for id in early] == [1] * len(early)


async def test_a_keyed_call_that_an_older_dump_lacks_is_not_made_again(stack, own_servers):
    shop, paid, reached, gates = App(), [], [], [asyncio.Event(), asyncio.Event()]

    @shop.agent
    async def buyer(turn: int, ctx: Context):
        reached.append(turn)
        await gates[turn].wait()
        await ctx.once("pay", lambda: paid.append(turn), key="order")
        return None if turn else handoff(buyer, 1)

    await stack.worker(shop)
    client = stack.client()
    task = await client.submit("buyer", 0)
    await until(lambda: 0 in reached)
    restore = await dump(stack, own_servers)
    gates[0].set()
    await until(lambda: 1 in reached)
    await stack.drained()

    await restore()
    gates[1].set()

    await refuses_until_replay(stack)
    assert ((await client.wait(task.id, 90)).status, paid) == ("completed", [0])


async def test_kafka_loses_its_data(stack, own_servers):
    client = stack.client()
    await waiting_panel(client, "waiting")
    gate, ids = await in_flight(client, "wiped")
    await stack.drained()

    [broker] = own_servers.brokers
    await asyncio.to_thread(broker.kill)
    # While Kafka is away tasks are accepted and steps settle, even if the connections to Postgres are cut.
    stack.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'wayline'")
    gate.set()
    assert (await client.run("third", "meanwhile")).result == "meanwhile!"
    broker.wipe()
    await asyncio.to_thread(broker.start)

    await all_complete(stack, client, ids, "WIPED!")

    async def delivered_by_kafka():
        lane = stack.working.lanes["third"]
        rescued = lane.rescued
        await client.run("third", "again")
        return lane.rescued == rescued

    await until(delivered_by_kafka)
