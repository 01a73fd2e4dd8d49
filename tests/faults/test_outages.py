"""Outages of Postgres and Kafka, on servers of this module's own. The slow cases have the default lease."""

import asyncio
import os
import shutil
import time

import pytest

from tests.faults.apps import app, starts
from tests.recovery.stores import assert_in_order
from tests.stack import Stack, until
from wayline.core.commands import Handoff, Submit
from wayline.core.errors import Unavailable
from wayline.core.values import checked
from wayline.db.database import Database
from wayline.engine.engine import Engine
from wayline.engine.replay import verify

LENGTHS = pytest.mark.parametrize(("lease", "seconds"), [(4, 5), pytest.param(10, 60, marks=pytest.mark.slow)])


@LENGTHS
async def test_an_outage_of_postgres_reruns_no_step(own_servers, tmp_path, lease, seconds):
    async with Stack(own_servers, tmp_path, lease_seconds=lease) as stack:
        await asyncio.gather(stack.api(), *(stack.worker(app, ["gated", "holder"]) for _ in range(2)))
        client = stack.client()
        agents = {"ends during": "gated", "ends after": "gated", "holds": "holder"}
        tasks = [await client.submit(agent, str(tmp_path / name)) for name, agent in agents.items()]
        await until(lambda: all(starts(tmp_path / name) for name in agents) and stack.sql("TABLE tickets")[1:])
        await asyncio.to_thread(own_servers.postgres.kill)
        (tmp_path / "ends during").touch()
        await asyncio.sleep(seconds)
        await asyncio.to_thread(own_servers.postgres.start)
        assert (await client.wait(tasks[0].id, 60)).status == "completed"
        # Long enough for every sweep to have begun reaping again.
        await asyncio.sleep(lease + 1)
        for name in agents:
            (tmp_path / name).touch()
        assert [(await client.wait(task.id, 60)).seq for task in tasks] == [2, 2, 2]
        assert [len(starts(tmp_path / name)) for name in agents] == [1, 1, 1]


async def test_a_process_keeps_trying_to_reconnect_while_its_callers_wait(own_servers, tmp_path):
    async with Stack(own_servers, tmp_path) as stack:
        db = Database(stack.settings())
        await db.open()
        await asyncio.to_thread(own_servers.postgres.kill)
        with pytest.raises(Unavailable):
            await db.fetch("SELECT")
        try:
            await until(lambda: db._pool.get_stats().get("connections_errors", 0) > 10)
        finally:
            await asyncio.to_thread(own_servers.postgres.start)
        await until(lambda: db._pool.get_stats()["pool_available"])
        await db.close()


@LENGTHS
async def test_an_outage_of_kafka_refuses_no_task(own_servers, tmp_path, lease, seconds):
    async with Stack(own_servers, tmp_path, lease_seconds=lease) as stack:
        await asyncio.gather(stack.api(), stack.worker(app, ["gated"]))
        client, path = stack.client(patience=0), tmp_path / "open"
        path.touch()
        await asyncio.to_thread(own_servers.brokers[0].kill)
        tasks, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            tasks.append(await client.submit("gated", str(path)))
            await asyncio.sleep(0.1)
        assert {(await client.wait(task.id, 60)).status for task in tasks} == {"completed"}
        await asyncio.to_thread(own_servers.brokers[0].start)
        await stack.drained()
        logged = {(record.key(), record.value()) for record in await asyncio.to_thread(stack.records)}
        assert (len(starts(path)), len(logged)) == (len(tasks), 2 * len(tasks))


async def accepts(engine, id):
    try:
        return await engine.execute(Submit(Handoff("nobody", checked(b"1", "input")), id, task=id))
    except Unavailable:
        return False


@pytest.mark.slow
async def test_with_kafka_away_a_restarted_postgres_is_written_and_an_older_copy_is_not(own_servers, tmp_path):
    postgres, [broker] = own_servers.postgres, own_servers.brokers
    async with Stack(own_servers, tmp_path) as stack, Engine(stack.settings()).running() as engine:
        await asyncio.to_thread(postgres.stop)
        older = shutil.copytree(postgres.data, tmp_path / "older")
        await asyncio.to_thread(postgres.start)
        await until(lambda: accepts(engine, "on the log"))
        await stack.drained()
        await asyncio.to_thread(broker.kill)
        await until(lambda: stack.sql("SELECT witness FROM meta")[0][0])

        await asyncio.to_thread(postgres.kill)
        await asyncio.to_thread(postgres.start)
        await until(lambda: accepts(engine, "after a restart"))

        await asyncio.to_thread(postgres.stop)
        shutil.rmtree(postgres.data / "pg_wal")
        shutil.copytree(older, postgres.data, dirs_exist_ok=True)
        for made in [postgres.data, *postgres.data.rglob("*")]:
            os.chown(made, *owner(postgres.data))
        await asyncio.to_thread(postgres.start)
        assert not stack.sql("TABLE tasks")
        await until(lambda: is_refused(engine, "Kafka at"))
        await asyncio.to_thread(broker.start)
        await until(lambda: is_refused(engine, "wayline replay"))


def owner(path):
    return path.stat().st_uid, path.stat().st_gid


async def is_refused(engine, reason):
    with pytest.raises(Unavailable) as refusal:
        await engine.execute(Submit(Handoff("nobody", checked(b"1", "input")), "", task="a fork"))
    return reason in str(refusal.value)


@pytest.mark.slow
async def test_a_segment_that_is_cut_short_is_written_again_before_new_events(own_servers, tmp_path):
    [broker] = own_servers.brokers
    async with Stack(own_servers, tmp_path, partitions=1) as stack, Engine(stack.settings()).running() as engine:
        for number in range(10):
            assert await accepts(engine, f"old {number}")
            await engine.drain.flush()
        await asyncio.to_thread(broker.kill)
        [segment] = (broker.data / f"{stack.namespace}.events-0").glob("*.log")
        os.truncate(segment, segment.stat().st_size * 55 // 100)
        await asyncio.to_thread(broker.start)
        await until(lambda: accepts(engine, "new"))
        await stack.drained()
        assert_in_order(stack)
        keys = [record.key().decode() for record in stack.records()]
        assert keys.count("old 0") == 2 and keys.count("old 9") == 1
        assert (await verify(stack.settings())).differences == []
