"""Waiting clients and streams are woken by notices, here with no poll to fall back on."""

import asyncio

import pytest
from confluent_kafka import Producer

from wayline import App, receive
from wayline.eventlog.sender import Sender

app = App()


@app.agent
async def listener(_: None):
    return receive()


@pytest.mark.parametrize("first_is_lost", [False, True])
async def test_notices_wake_waits_and_streams_whatever_else_is_on_their_topic(stack, monkeypatch, first_is_lost):
    if first_is_lost:
        send = Sender.send
        monkeypatch.setattr(Sender, "send", lambda self, triggers, stopped: send(self, triggers, []))
    monkeypatch.setattr("wayline.engine.watch.POLL_SECONDS", 600)
    monkeypatch.setattr("wayline.api.stream._QUIET_SECONDS", 600)
    client = await stack.start(app)
    producer = Producer({"bootstrap.servers": stack.values["kafka_bootstrap_servers"]})
    for junk in (None, b"\xff", b"[]", b'{"tasks":[1],"stopped":true}', b'{"tasks":["nobody"],"stopped":true}'):
        producer.produce(f"{stack.namespace}.notices", junk)
    assert await asyncio.to_thread(producer.flush, 30) == 0

    # The client asks again after 30 s, which would hide a lost notice.
    async with asyncio.timeout(25):
        tasks = await asyncio.gather(*(client.run(listener, None) for _ in range(1500)))
        assert {task.status for task in tasks} == {"waiting"}
        types = []
        async for event in client.events(tasks[0].id, follow=True):
            types.append(event["type"])
            if event["seq"] == 2:
                await client.send(tasks[0].id, "hello")
    assert types == ["task_submitted", "step_settled", "message_sent"]
