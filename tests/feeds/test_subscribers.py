"""Subscribers, on real servers."""

import asyncio
import base64
from collections import defaultdict

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from pydantic import BaseModel

from tests.stack import until
from wayline import App, Event, Fail, Invalid, ask, gather, handoff
from wayline.testing import Kit


class Draft(BaseModel):
    text: str


def pipeline():
    app = App()

    @app.agent
    async def start(size: int):
        return handoff(writer, size, then=editor)

    @app.agent
    async def writer(size: int):
        if size < 0:
            raise Fail("no ink")
        return Draft(text="x" * size)

    @app.agent
    async def editor(draft: Draft):
        return len(draft.text) if draft.text else gather([ask("Empty?", answer=bool), ask({"sure": 1})])

    return app


async def test_a_subscriber_is_told_what_happened_once(stack):
    app, seen = pipeline(), defaultdict(list)

    @app.on("step_settled", agent="writer")
    async def drafts(event: Event[Draft]):
        seen["drafts"].append((event.task, len(event.output.text)))

    @app.on("question_asked", "task_failed", "task_completed", "task_submitted", agent=["start", "writer", "editor"])
    def news(event: Event):
        seen[event.type].append(event)

    client = await stack.start(app, encryption_keys=base64.b64encode(bytes(32)).decode())
    for id, size in {"large": 2_000_000, "empty": 0, "broken": -1}.items():
        await client.run("start", size, id=id)
    await until(lambda: sum(map(len, seen.values())) == 8)

    assert sorted(seen["drafts"]) == [("empty", 0), ("large", 2_000_000)]
    [failed], [done], [asked] = seen["task_failed"], seen["task_completed"], seen["question_asked"]
    assert (failed.task, failed.agent, failed.failure.message) == ("broken", "writer", "no ink")
    assert (done.task, done.output) == ("large", 2_000_000)
    assert [question.question for question in asked.questions] == ["Empty?", {"sure": 1}]
    assert sorted(event.handoffs[0].input for event in seen["task_submitted"]) == [-1, 0, 2_000_000]
    await client.answer(asked.task, asked.questions[0].step, True)
    assert {task.origin.task for task in (await client.tasks(origin="broken")).tasks} == {"broken"}

    # Copies of every record, and records that are not events, in each partition.
    await stack.drained()
    producer, log = (
        Producer({"bootstrap.servers": stack.values["kafka_bootstrap_servers"]}),
        f"{stack.namespace}.events",
    )
    for record in stack.records():
        producer.produce(log, record.value(), record.key(), record.partition(), headers=record.headers())
    for partition in (0, 1):
        producer.produce(log, b"junk", partition=partition, headers={"type": "step_settled"})
    assert producer.flush(60) == 0
    await client.submit_many({"agent": "writer", "input": 1} for _ in range(20))
    await until(lambda: len(seen["drafts"]) == 22)
    assert stack.sql("SELECT count(*) FROM tasks WHERE agent = 'drafts'") == [(22,)]


async def test_now_is_the_first_start_and_outlives_the_offsets(stack):
    await asyncio.gather(stack.api(), stack.worker(pipeline()))
    client, app, seen = stack.client(), App(), defaultdict(list)

    @app.on("task_completed", agent="writer")
    async def recent(event: Event):
        seen["recent"].append(event.task)

    @app.on("task_completed", agent="writer", start="beginning")
    async def every(event: Event):
        seen["every"].append(event.task)

    await client.run("writer", 1, id="before")
    await client.delete((await client.run("writer", 1)).id)
    worker = await stack.worker(app)
    await client.run("writer", 1, id="during")
    await until(lambda: seen["recent"] and len(seen["every"]) == 2)
    await until(lambda: not stack.sql("SELECT 1 FROM steps"))
    await stack.stop(worker)

    await client.run("writer", 1, id="while stopped")
    admin = AdminClient({"bootstrap.servers": stack.values["kafka_bootstrap_servers"]})
    await asyncio.wrap_future(*admin.delete_consumer_groups([f"{stack.namespace}.subscriber.recent"]).values())
    worker = await stack.worker(app)
    await until(lambda: len(seen["recent"]) == 2 and len(seen["every"]) == 3)
    await until(lambda: not stack.sql("SELECT 1 FROM steps"))
    await stack.stop(worker)

    # The starting time is not on the log, so after the loss of the database only the group remembers it.
    await client.run("writer", 1, id="while lost")
    stack.sql("DELETE FROM subscribers")
    await stack.worker(app)
    await until(lambda: len(seen["recent"]) == 3 and len(seen["every"]) == 4)
    assert seen["recent"] == ["during", "while stopped", "while lost"]
    assert sorted(seen["every"]) == ["before", "during", "while lost", "while stopped"]


async def test_a_log_that_is_written_anew_repeats_nothing_and_hides_nothing(stack):
    app, seen = pipeline(), []
    app.on("task_completed", agent="writer", name="audit")(lambda event: seen.append(event["task"]))
    client = await stack.start(app)
    await client.submit_many({"agent": "writer", "input": 1, "id": f"old {n}"} for n in range(10))
    await until(lambda: len(seen) == 10)
    await stack.drained()

    admin, log = (
        AdminClient({"bootstrap.servers": stack.values["kafka_bootstrap_servers"]}),
        f"{stack.namespace}.events",
    )
    await asyncio.wrap_future(admin.delete_topics([log])[log])
    await client.submit_many({"agent": "writer", "input": 1, "id": f"new {n}"} for n in range(10))
    rewritten = await stack.command("replay", "--to-log")
    assert rewritten.returncode == 0, rewritten.stdout + rewritten.stderr
    await until(lambda: len(set(seen)) == 20)
    assert stack.sql("SELECT count(*) FROM tasks WHERE agent = 'audit'") == [(20,)]


async def test_subscribers_do_not_trigger_each_other_for_ever(stack):
    app = pipeline()
    for name in ("ping", "pong"):
        app.on("task_completed", name=name)(lambda event: None)
    client = await stack.start(app)
    await client.run("writer", 1)
    await until(lambda: stack.sql("SELECT count(*) FROM tasks WHERE status = 'completed'")[0][0] >= 5)
    await stack.drained()
    # Whatever the first five tasks start comes before these, in each partition.
    await client.submit_many({"agent": "writer", "input": 1} for _ in range(20))
    await until(lambda: stack.sql("SELECT count(*) FROM tasks WHERE status = 'completed'")[0][0] >= 105)
    counts = dict(stack.sql("SELECT agent, count(*) FROM tasks GROUP BY agent"))
    assert counts == {"writer": 21, "ping": 42, "pong": 42}


def test_the_kit_runs_subscribers():
    app, seen = pipeline(), []
    app.on("task_completed", name="audit")(lambda event: seen.append(event["output"]))
    with Kit(app) as kit:
        kit.run("start", 3)
        kit.advance()
    assert seen == [3]


def test_wiring_mistakes_are_named():
    app = App()
    with pytest.raises(Invalid, match="Did you mean 'task_failed'"):
        app.on("task_fail")
    with pytest.raises(Invalid, match="needs the types"):
        app.on(lambda event: None)
    with pytest.raises(Invalid, match="beginning"):
        app.on("task_failed", start="earliest")
    with pytest.raises(Invalid, match="subscribes twice"):
        app.on("task_failed")(app.on("task_completed", name="both")(lambda event: None))


def test_a_subscriber_follows_an_agent_through_a_rollout():
    app = pipeline()

    @app.agent(capabilities=["drafting"])
    async def writer_v2(size: int):
        return Draft(text="new")

    @app.on("step_settled", agent=["writer", "drafting"])
    def audit(event: Event[Draft]):
        return event.agent

    with Kit(app) as kit:
        kit.apply_routes("routes: {writer: {to: writer_v2}}")
        for name in ("start", "drafting", "writer_v2"):
            kit.run(name, 1)
        kit.advance()
        assert [kit.get(task.id).result for task in kit.tasks(agent="audit").tasks] == ["writer_v2"] * 2
