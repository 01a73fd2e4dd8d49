"""Things that happen to the two stores, and tasks to lose."""

import asyncio

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient

from tests.stack import until
from wayline.engine.setup import migrate

NEVER_THE_VICTIM = "deadlock_timeout=30000"
"""Dropping tables under live processes can deadlock with them. Whoever looks for the deadlock first is aborted."""


async def lose_database(stack):
    await asyncio.to_thread(stack.sql, f'SET {NEVER_THE_VICTIM}; DROP SCHEMA "{stack.namespace}" CASCADE')
    await asyncio.to_thread(migrate, stack.settings())


async def waiting_panel(client, id, text="hi"):
    """A task that has open steps, a join, a branch value and a blackboard, and that nothing moves."""
    await client.submit("panel", text, id=id)
    task = await client.wait(id)
    assert task.status == "waiting", task
    return task


async def finish_panel(client, id):
    task = await client.get(id)
    await client.answer(id, next(step.step for step in task.steps if step.state == "asking"), True)
    await client.send(id, "post")
    return (await client.wait(id)).result


def rows(stack):
    """Everything that replay must bring back."""
    steps = "key, agent, state, runnable, parent, ready_at, wake_at, run, version, deaths, traceparent, data, payload"
    tables = {"tasks": "*", "steps": steps, "entries": "*", "events": "*"}
    return {table: stack.sql(f"SELECT {columns} FROM {table} ORDER BY 1, 2") for table, columns in tables.items()}


async def settled(stack):
    await until(lambda: not stack.sql("SELECT 1 FROM steps WHERE state IN ('queued', 'delayed', 'stopping')"))
    await stack.drained()


def admin(stack):
    return AdminClient({"bootstrap.servers": stack.values["kafka_bootstrap_servers"], "log_level": 0})


def administer(stack, call, *arguments):
    client = admin(stack)
    for future in getattr(client, call)(*arguments).values():
        future.result()


def assert_in_order(stack):
    """Each task's events first appear on the log as 1, 2, 3..., and the database has exactly those."""
    reached = {}
    for record in stack.records():
        task, seq = record.key().decode(), int(dict(record.headers())["seq"])
        assert seq <= reached.get(task, 0) + 1, (task, seq)
        reached[task] = max(seq, reached.get(task, 0))
    assert reached == dict(stack.sql("SELECT id, seq FROM tasks"))


def produce(stack, records):
    producer = Producer({"bootstrap.servers": stack.values["kafka_bootstrap_servers"], "partitioner": "murmur2_random"})
    for key, value in records:
        producer.produce(f"{stack.namespace}.events", value, key)
    producer.flush()
