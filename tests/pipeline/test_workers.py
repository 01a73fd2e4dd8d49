"""Two worker processes share the work."""

import asyncio

import pytest
from confluent_kafka import Consumer, TopicPartition

from tests.stack import Stack, until

APP = "tests.pipeline.apps"


@pytest.fixture(scope="module")
async def client(shared_stack):
    await asyncio.gather(shared_stack.api(), shared_stack.spawn_worker(APP), shared_stack.spawn_worker(APP))
    return shared_stack.client()


def starts(gate):
    path = gate.with_suffix(".starts")
    return path.read_text().split() if path.exists() else []


async def test_a_slow_step_delays_nothing_on_its_partition_and_outlives_a_rebalance(servers, tmp_path):
    async with Stack(servers, tmp_path, partitions=1, lease_seconds=3) as stack:
        await asyncio.gather(stack.api(), stack.spawn_worker(APP))
        client, gate = stack.client(), tmp_path / "gate"
        slow = await client.submit("gated", str(gate))
        await until(lambda: starts(gate))
        assert (await client.run("gated", str(tmp_path))).status == "completed"

        inbox = f"{stack.namespace}.inbox.gated"
        observer = Consumer({"bootstrap.servers": servers.bootstrap_servers, "group.id": inbox})
        await until(lambda: observer.committed([TopicPartition(inbox, 0)], 10)[0].offset == 2)
        observer.close()

        await stack.spawn_worker(APP)
        # Longer than a lease and than the wait for an overlooked step, so anything that would restart it has had time.
        later = await client.run("gated", str(tmp_path), delay=5)
        assert later.status == "completed"
        assert (await client.get(slow.id)).where.startswith("running in gated on ")
        gate.touch()
        assert [str((await client.wait(slow.id)).result)] == starts(gate)


async def test_parallel_comments_all_survive(client):
    task = await client.run("spread", ["comment", ["security", "speed", "style"]])
    assert sorted(task.state["comments"]) == ["security", "speed", "style"]


@pytest.mark.parametrize(("amounts", "left"), [([20, 40], 40), ([1, 2] * 100, -200)])
async def test_parallel_debits_end_right(client, amounts, left):
    assert (await client.run("spread", ["debit", amounts])).state == {"balance": left}


async def test_a_gather_of_ten_thousand_keeps_its_order(client):
    task = await client.run("spread", ["third", list(range(10_000))])
    assert task.result == [number - 3 for number in range(10_000)]


async def test_both_workers_share_a_gather_of_slow_branches(client, tmp_path):
    gate = tmp_path / "gate"
    task = await client.submit("spread", ["gated", [str(gate)] * 40])
    await until(lambda: len(starts(gate)) == 40)
    gate.touch()
    assert len(set((await client.wait(task.id)).result)) == 2


async def test_a_cancelled_step_is_asked_to_stop_and_then_has_stopped(client, tmp_path):
    gate = tmp_path / "gate"
    task = await client.submit("gated", str(gate))
    await until(lambda: starts(gate))
    await client.cancel(task.id)

    async def stopped():
        return (await client.get(task.id)).where == "cancelled: every step has stopped"

    await until(stopped)
    cancelled, stop = [event async for event in client.events(task.id)][1:]
    assert (cancelled["changed"][0]["state"], stop["type"]) == ("stopping", "step_stopped")
