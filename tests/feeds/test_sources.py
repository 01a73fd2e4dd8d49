"""Sources, on real servers."""

import asyncio
import json

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from tests.servers import local_servers
from tests.stack import Stack, until
from wayline import App, Invalid

TRACE = "00-" + "a" * 32 + "-" + "b" * 16 + "-01"


class Orders:
    """A user's own topic, and an app that reads it."""

    def __init__(self, stack):
        self.stack, self.topic, self.seen = stack, f"{stack.namespace}.orders", []
        self.group = f"{stack.namespace}.source.take.{self.topic}"
        self.config = {"bootstrap.servers": stack.values["kafka_bootstrap_servers"]}
        self.admin = AdminClient(self.config)
        self.app = App()

        @self.app.agent
        async def take(order: int):
            self.seen.append(order)

        self.app.source(self.topic, take)

    async def create(self):
        await asyncio.wrap_future(self.admin.create_topics([NewTopic(self.topic, 1, 1)])[self.topic])

    async def delete(self):
        await asyncio.wrap_future(self.admin.delete_topics([self.topic])[self.topic])
        await until(lambda: self.topic not in self.admin.list_topics(timeout=10).topics)

    async def write(self, values, **options):
        producer = Producer(self.config)
        for value in values:
            producer.produce(self.topic, b"%d" % value if isinstance(value, int) else value, **options)
        assert await asyncio.to_thread(producer.flush, 60) == 0

    def position(self, new=None):
        consumer = Consumer({**self.config, "group.id": self.group})
        try:
            if new:
                consumer.commit(offsets=[TopicPartition(self.topic, 0, *new)], asynchronous=False)
            return consumer.committed([TopicPartition(self.topic, 0)], 10)[0]
        finally:
            consumer.close()

    def tasks(self):
        return self.stack.sql("SELECT count(*) FROM tasks")[0][0]


async def test_each_record_starts_one_task_whatever_happens_to_the_topic(stack):
    orders = Orders(stack)
    worker, _ = await asyncio.gather(stack.worker(orders.app), stack.api())
    client = stack.client()

    await orders.create()
    await orders.write([1, b"\xff{not json", b"", b"[" * 5000, b'"a word"', None, b"\xef\xbb\xbf 2\r\n"])
    await orders.write([3], headers={"traceparent": TRACE})
    await until(lambda: sorted(orders.seen) == [1, 2, 3])
    await until(lambda: stack.sql("SELECT count(*) FROM tasks WHERE status = 'failed'") == [(5,)])
    failed = sorted((await client.tasks(status="failed")).tasks, key=lambda task: task.id)
    assert [task.error.type for task in failed] == ["UnreadableRecord"] * 3 + ["Invalid"] * 2
    assert f"offset 1 of {orders.topic}" in failed[0].error.message
    assert len((await client.tasks(trace_id="a" * 32)).tasks) == 1
    await client.delete(failed[0].id)

    # The committed offset now names a record that the topic no longer has, as after a broker has lost data.
    await stack.stop(worker)
    stored = orders.position()
    assert stored.offset == 8
    await orders.write([4, 5, 6])
    orders.position((11, json.dumps({**json.loads(stored.metadata), "record": "another"})))
    await stack.worker(orders.app)
    await until(lambda: sorted(orders.seen) == [1, 2, 3, 4, 5, 6])
    assert orders.tasks() == 11

    await orders.delete()
    await orders.create()
    await orders.write([1, *range(100, 120)])
    await until(lambda: sorted(orders.seen) == [1, 1, 2, 3, 4, 5, 6, *range(100, 120)])
    assert orders.tasks() == 32


async def test_nothing_is_committed_before_it_is_accepted(stack, caplog):
    orders = Orders(stack)
    await orders.create()
    await orders.write(range(600))
    stack.sql("ALTER TABLE tasks ADD CONSTRAINT closed CHECK (id <> id)")
    worker = await stack.worker(orders.app)
    await until(lambda: "Starting tasks for" in caplog.text)
    await stack.stop(worker)
    assert orders.position().offset < 0

    stack.sql("ALTER TABLE tasks DROP CONSTRAINT closed")
    await stack.worker(orders.app)
    await until(lambda: sorted(orders.seen) == list(range(600)))


@pytest.mark.slow
async def test_aborted_records_start_nothing(tmp_path):
    def write(orders):
        producer = Producer({**orders.config, "transactional.id": "shop"})
        producer.init_transactions(60)
        for number, end in enumerate([producer.abort_transaction, producer.commit_transaction] * 2):
            producer.begin_transaction()
            producer.produce(orders.topic, b"%d" % number)
            producer.flush(60)
            end(60)

    with local_servers() as servers:
        async with Stack(servers, tmp_path) as stack:
            orders = Orders(stack)
            await orders.create()
            await asyncio.gather(stack.worker(orders.app), asyncio.to_thread(write, orders))
            await until(lambda: {1, 3} <= set(orders.seen))
            assert orders.tasks() == 2


def test_wiring_mistakes_are_named():
    app = App()
    app.source("orders", "take")
    with pytest.raises(Invalid, match="twice"):
        app.source("orders", "take")
    with pytest.raises(Invalid, match="cannot name a Kafka topic"):
        app.source("^orders.*", "take")
    with pytest.raises(Invalid, match="is not an agent"):
        app.source("orders", print)
