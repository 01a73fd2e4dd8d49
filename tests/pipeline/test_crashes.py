"""Processes are killed under load, and nothing is lost, doubled or out of order."""

import asyncio
import json
from collections import defaultdict

from tests.stack import until

APP = "tests.pipeline.apps"
TASKS = 10_000


async def test_killing_a_worker_and_the_api_loses_and_doubles_nothing(stack):
    stack.values["lease_seconds"] = 3
    api, victim, _ = await asyncio.gather(stack.spawn_api(), stack.spawn_worker(APP), stack.spawn_worker(APP))
    client = stack.client(patience=120)
    numbers = iter(range(TASKS))
    results = {}

    async def submit_in_turn():
        for number in numbers:
            results[number] = (await client.run("first", number, id=number)).result

    load = asyncio.gather(*(submit_in_turn() for _ in range(1000)))
    await until(lambda: len(results) > TASKS // 4, 120)
    await until(lambda: stack.sql("SELECT 1 FROM steps WHERE worker = %s LIMIT 1", victim.id))
    victim.kill()
    api.kill()
    assert len(results) < TASKS
    await stack.spawn_api(port=api.url.rpartition(":")[2])
    await load

    assert results == {number: (number + 1) * 2 - 3 for number in range(TASKS)}
    await stack.drained()
    histories, partitions = defaultdict(dict), defaultdict(set)
    for record in await asyncio.to_thread(stack.records):
        event, history = json.loads(record.value()), histories[record.key().decode()]
        assert event["seq"] <= len(history) + 1, "an event came before the one that it follows"
        assert history.setdefault(event["seq"], event) == event, "a copy differs"
        partitions[record.key()].add(record.partition())
    assert len(histories) == TASKS
    assert all(len(used) == 1 for used in partitions.values())
    for history in histories.values():
        assert [event["step"] for event in history.values() if event["type"] == "step_settled"] == [1, 2, 3]


async def test_waiting_tasks_survive_a_restart_of_every_process(stack):
    processes = await asyncio.gather(stack.spawn_api(), stack.spawn_worker(APP))
    client = stack.client()
    tasks = await asyncio.gather(*(client.run("question", number) for number in range(200)))
    assert {task.status for task in tasks} == {"waiting"}
    assert stack.sql("SELECT count(*) FROM steps WHERE worker IS NOT NULL") == [(0,)]
    for process in processes:
        process.kill()

    await asyncio.gather(stack.spawn_api(), stack.spawn_worker(APP))
    client = stack.client()
    await asyncio.gather(*(client.answer(task.id, 2, task.steps[0].question) for task in tasks))
    assert [(await client.wait(task.id)).result for task in tasks] == [number - 3 for number in range(200)]
