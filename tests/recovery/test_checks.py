"""The log is checked against the database before it is written."""

import asyncio
import json
import time

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions

from tests.recovery.apps import app
from tests.recovery.stores import admin, administer, assert_in_order, lose_database, produce, rows
from tests.stack import until
from wayline.core.commands import Cancel, Handoff, Submit
from wayline.core.errors import Unavailable, WaylineError
from wayline.core.values import checked
from wayline.engine.engine import Engine
from wayline.engine.replay import replay, verify
from wayline.eventlog.cluster import Cluster
from wayline.eventlog.reader import reading


async def write(stack, *ids):
    """Two events for each task, from a process that starts and ends."""
    async with Engine(stack.settings(partitions=1)).running() as engine:
        for id in ids:
            await engine.execute(Submit(Handoff("nobody", checked(b"1", "input")), id, task=id))
            await engine.execute(Cancel(task=id))
        await engine.drain.flush()


async def delete_topics(stack, *topics):
    """The controller answers before the broker has forgotten them."""
    administer(stack, "delete_topics", list(topics))
    with admin(stack) as client:
        await until(lambda: client.list_topics(timeout=30).topics.keys().isdisjoint(topics))


async def test_a_reader_waits_for_a_leader_but_not_for_a_missing_topic(stack, monkeypatch):
    refusals = [KafkaError.NOT_LEADER_FOR_PARTITION, KafkaError.LEADER_NOT_AVAILABLE, KafkaError.UNKNOWN_TOPIC_OR_PART]

    class Early(Consumer):
        def get_watermark_offsets(self, *arguments):
            if refusals:
                raise KafkaException(KafkaError(refusals.pop()))
            return super().get_watermark_offsets(*arguments)

    monkeypatch.setattr("wayline.eventlog.cluster.Consumer", Early)
    cluster = Cluster(stack.settings())
    async with reading(cluster) as reader:
        assert (await reader.spans(), refusals) == ({0: range(0), 1: range(0)}, [])
    await delete_topics(stack, cluster.log)
    # Were the missing topic waited for, this would outlast the test's own timeout.
    monkeypatch.setattr("wayline.eventlog.reader.TIMEOUT", 600)
    with pytest.raises(Unavailable, match="wayline migrate"):
        async with reading(cluster) as reader:
            await reader.spans()


@pytest.mark.parametrize("loss", ["tail", "offsets used again", "records", "topic"])
async def test_lost_events_are_written_again_before_new_ones(stack, loss):
    log = f"{stack.namespace}.events"
    await write(stack, "a", "b", "c", "d")
    if loss == "records":
        administer(stack, "delete_records", [TopicPartition(log, partition, -1) for partition in (0, 1)])
    elif loss == "topic":
        await delete_topics(stack, log, f"{stack.namespace}.dead-letters")
    else:
        # No tool cuts a topic's tail off, so the database is given what the log would have lost.
        [(body,)] = stack.sql("SELECT body FROM events WHERE task = 'a' AND seq = 1")
        stack.sql("INSERT INTO events VALUES ('z', 1, %s)", body.replace(b'"task":"a"', b'"task":"z"'))
        stack.sql("UPDATE marks SET position = position + 1" if loss == "tail" else "UPDATE marks SET digest = ''")

    await write(stack, "new")

    if loss in ("records", "topic"):
        assert_in_order(stack)
        assert (await verify(stack.settings())).differences == []
    else:
        records = stack.records()
        assert [record.key() for record in records].count(b"z") == 1
        for partition in (0, 1):
            keys = [record.key() for record in records if record.partition() == partition]
            assert b"new" not in keys[:-2]


async def test_a_running_drain_notices_records_that_it_did_not_write(stack):
    async with Engine(stack.settings()).running() as engine:
        await engine.execute(Submit(Handoff("nobody", checked(b"1", "input")), "", task="a"))
        await engine.drain.flush()
        [record] = stack.records()
        produce(stack, [("a", b"not an event"), ("a", record.value())])
        await engine.execute(Cancel(task="a"))
        await stack.drained()
    report = await verify(stack.settings())
    assert [(found.task, "not a Wayline event" in found.detail) for found in report.differences] == [("", True)]
    assert stack.sql("SELECT position FROM marks") == [(stack.records()[-1].offset(),)]


async def test_a_drain_passes_over_copies_in_one_round(stack):
    """If it had to begin again, its own records would be the next drain's copies, and drains would take turns."""
    async with Engine(stack.settings()).running() as engine:
        await engine.execute(Submit(Handoff("nobody", checked(b"1", "input")), "", task="a"))
        await engine.drain.flush()
        produce(stack, [("a", stack.records()[0].value())])
        await engine.execute(Cancel(task="a"))
        await stack.drained()
    assert [json.loads(record.value())["seq"] for record in stack.records()] == [1, 1, 2]


async def test_the_log_takes_records_from_a_clock_that_is_far_ahead(stack):
    producer = Producer({"bootstrap.servers": stack.values["kafka_bootstrap_servers"]})
    errors, tomorrow = [], int(time.time() + 86_400) * 1000
    producer.produce(f"{stack.namespace}.events", timestamp=tomorrow, on_delivery=lambda error, _: errors.append(error))
    producer.flush()
    assert errors == [None]


async def test_starting_beside_a_busy_drain_rewrites_nothing(stack):
    await asyncio.gather(*(write(stack, *(f"{name}{number}" for number in range(15))) for name in "abcd"))
    assert len(stack.records()) == 120


@pytest.mark.parametrize(("name", "value"), [("retention.ms", "86400000"), ("cleanup.policy", "compact")])
async def test_a_topic_that_drops_events_is_refused(stack, name, value):
    entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", f"{stack.namespace}.events", incremental_configs=[entry])
    administer(stack, "incremental_alter_configs", [resource])
    assert f"--add-config {name}=" in await until(lambda: refusal(stack))


async def test_a_changed_partition_count_is_refused_and_its_remedy_works(stack):
    await write(stack, "a", "b")
    administer(stack, "create_partitions", [NewPartitions(f"{stack.namespace}.events", 5)])
    assert "had 2 partitions and now has 5" in await until(lambda: refusal(stack))
    administer(stack, "delete_topics", [f"{stack.namespace}.events"])
    await until(lambda: is_accepted(stack))
    await write(stack, "c")
    assert_in_order(stack)


async def refusal(stack):
    try:
        async with Engine(stack.settings()).running():
            return None
    except WaylineError as error:
        return str(error)


async def is_accepted(stack):
    return not await refusal(stack)


async def test_a_newer_format_stops_a_running_process(stack):
    async with Engine(stack.settings()).running() as engine:
        stack.sql("UPDATE meta SET format = 2")
        with pytest.raises(WaylineError, match="Upgrade Wayline"):
            await engine.execute(Submit(Handoff("nobody", checked(b"1", "input")), "", task="a"))
    assert not stack.sql("SELECT 1 FROM events")


async def test_a_gap_or_a_rival_is_reported_and_stops_writes_until_a_repair(stack):
    await write(stack, "late", "gap", "rival")
    before = rows(stack)
    bodies = {(task, seq): body for task, seq, body in before["events"]}
    administer(stack, "delete_records", [TopicPartition(f"{stack.namespace}.events", p, -1) for p in (0, 1)])
    order = [("late", 2), ("late", 1), ("gap", 2), ("rival", 1), ("rival", 1), ("rival", 2)]
    produce(stack, [(task, bodies[task, seq]) for task, seq in order])
    produce(stack, [("rival", bodies["rival", 2].replace(b'"seq":2,', b'"seq":2,"by":"another",'))])
    await lose_database(stack)

    report = await replay(stack.settings())

    assert sorted((found.task, found.field) for found in report.differences) == [
        ("gap", "events[1]"),
        ("rival", "events[2]"),
    ]
    assert rows(stack)["tasks"] == [row for row in before["tasks"] if row[0] != "gap"]
    with pytest.raises(WaylineError, match="wayline replay"):
        await write(stack, "new")
    assert not (await verify(stack.settings(), repair=True)).ok
    await write(stack, "new")


async def test_to_log_fills_a_log_that_lost_its_start(stack):
    await write(stack, "a", "b", "c", "d")
    ends = stack.sql("SELECT partition, position FROM marks")
    administer(stack, "delete_records", [TopicPartition(f"{stack.namespace}.events", *end) for end in ends])
    report = await verify(stack.settings())
    assert report.found == 8 - len(ends)
    assert all("--to-log" in found.detail for found in report.differences)

    written = await stack.command("replay", "--to-log", "--json")

    assert json.loads(written.stdout)["added"] == 8, written.stderr
    assert (await verify(stack.settings())).ok


async def test_a_failed_task_reaches_the_dead_letters(stack):
    client = await stack.start(app)
    await client.run("third", "fine")
    await client.run("broken", False, id="spent")
    await stack.drained()
    [letter] = stack.records("dead-letters")
    assert (letter.key(), json.loads(letter.value())["error"]["message"]) == (b"spent", "not now")
