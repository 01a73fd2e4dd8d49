"""Outages of Postgres and Kafka, on servers of this module's own. The slow cases have the default lease."""

import asyncio
import time

import pytest

from tests.faults.apps import app, starts
from tests.servers import local_servers
from tests.stack import Stack, until

LENGTHS = pytest.mark.parametrize(("lease", "seconds"), [(2, 3), pytest.param(10, 60, marks=pytest.mark.slow)])


@pytest.fixture(scope="module")
def own_servers():
    with local_servers() as servers:
        yield servers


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
