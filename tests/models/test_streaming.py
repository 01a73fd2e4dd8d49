"""`ctx.emit`, from the step to the reader."""

import asyncio
import base64
import os
import socket
from collections import defaultdict
from types import SimpleNamespace

from msgspec import Raw

from tests.stack import Stack, until
from wayline import App, Context, Retry, RetryPolicy, Unavailable, handoff
from wayline.client.transport import lines
from wayline.core.chunks import Chunk
from wayline.core.values import encode
from wayline.db.cipher import Cipher
from wayline.engine import chunks
from wayline.eventlog.chunks import ChunkSender
from wayline.eventlog.cluster import Cluster
from wayline.testing import Kit

app = App()
gates = defaultdict(asyncio.Event)
runs = defaultdict(int)


@app.agent
async def counter(n: int, ctx: Context):
    for number in range(n):
        ctx.emit(number)
        await asyncio.sleep(0)
    return handoff(threaded, "two\nlines")


@app.agent
def threaded(text: str, ctx: Context):
    ctx.emit({"text": text})


@app.agent(retry=RetryPolicy(first=0))
async def shaky(_: None, ctx: Context):
    runs[ctx.task_id] += 1
    ctx.emit(runs[ctx.task_id])
    if runs[ctx.task_id] < 3:
        raise Retry(after=0) if runs[ctx.task_id] == 1 else ConnectionError()


@app.agent
async def gated(text: str, ctx: Context):
    ctx.emit(text)
    await gates[ctx.task_id].wait()
    ctx.emit("after")


@app.agent
async def flood(sizes: list[int], ctx: Context):
    for size in sizes:
        ctx.emit("x" * size)


def brief(item):
    return item["chunk"] if item["type"] == "chunk" else item["type"]


async def followed(client, agent, input):
    task = await client.submit(agent, input)
    return [item async for item in client.events(task.id, follow=True)]


async def test_200_tasks_stream_at_once_in_order_and_lose_nothing(client):
    expected = ["task_submitted", *range(50), "step_settled", {"text": "two\nlines"}, "step_settled"]
    for items in await asyncio.gather(*(followed(client, "counter", 50) for _ in range(200))):
        assert list(map(brief, items)) == expected


async def test_reruns_are_told_apart_even_within_one_attempt(client):
    items = await followed(client, "shaky", None)
    ordered = [brief(item) for item in items if item["type"] != "step_released"]
    assert ordered == ["task_submitted", 1, "step_postponed", 2, "attempt_failed", 3, "step_settled"]
    emitted = [item for item in items if item["type"] == "chunk"]
    assert [(item["step"], item["attempt"], item["index"]) for item in emitted] == [(1, 1, 1), (1, 1, 1), (1, 2, 1)]
    assert len({item["run"] for item in emitted}) == 3
    assert not any("seq" in item for item in emitted)


async def test_a_late_reader_gets_recent_chunks_and_a_resumed_one_only_what_is_new(client):
    task = await client.run("counter", 2)
    assert list(map(brief, [item async for item in client.events(task.id, follow=True)]))[1:3] == [0, 1]
    resumed = [brief(item) async for item in client.events(task.id, after=2, follow=True)]
    assert resumed == [{"text": "two\nlines"}, "step_settled"]
    assert [item["seq"] async for item in client.events(task.id)] == [1, 2, 3]


async def test_a_broken_connection_repeats_no_chunk(client, monkeypatch):
    async def cut_after_the_first_chunk(response):
        async for arrived in lines(response):
            yield arrived
            if not gates[task.id].is_set() and any(b"before" in line and b'"chunk"' in line for line in arrived):
                gates[task.id].set()
                raise Unavailable("cut")

    monkeypatch.setattr("wayline.client.events.lines", cut_after_the_first_chunk)
    task = await client.submit("gated", "before")
    seen = [brief(item) async for item in client.events(task.id, follow=True)]
    assert seen == ["task_submitted", "before", "after", "step_settled"]


async def test_a_reader_that_reads_nothing_holds_up_nobody(client):
    task = await client.submit("flood", [400_000] * 50, delay=0.2)
    async with client.transport.open("GET", "tasks", task.id, "events", accept="text/event-stream"):
        items = [item async for item in client.events(task.id, follow=True)]
    assert [item["index"] for item in items if item["type"] == "chunk"] == list(range(1, 51))


async def test_a_chunk_that_is_too_large_is_refused(client):
    assert "Emit smaller pieces" in (await client.run("flood", [600_000])).error.message


async def test_chunks_are_encrypted_stay_off_the_log_and_reach_every_api(servers, tmp_path):
    async with Stack(servers, tmp_path, encryption_keys=base64.b64encode(os.urandom(32)).decode()) as stack:
        first, other = await asyncio.gather(stack.api(), stack.api())
        await stack.worker(app, ["gated"])
        task = await stack.client(first.url).submit("gated", "a secret")
        async for item in stack.client(other.url).events(task.id, follow=True):
            if brief(item) == "a secret":
                gates[task.id].set()
        await stack.drained()
        assert len(await asyncio.to_thread(stack.records)) == 2
        records = await asyncio.to_thread(stack.records, "chunks")
        assert [record.value()[:9] for record in records] == [b"aes256gcm"] * 2


def test_with_kafka_away_chunks_are_dropped_and_nothing_waits(shared_stack):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        sender = ChunkSender(
            Cluster(shared_stack.settings(kafka_bootstrap_servers=f"127.0.0.1:{mute.getsockname()[1]}"))
        )
        for _ in range(200):
            sender.send("t", b"x" * 500_000)
        assert 0 < len(sender._producer) < 200
        sender.close()


def test_the_kit_keeps_chunks():
    with Kit(app) as kit:
        assert kit.chunks(kit.run("counter", 2).id) == [0, 1, {"text": "two\nlines"}]


async def test_memory_is_bounded_however_far_behind_a_reader_is(monkeypatch):
    monkeypatch.setattr(chunks, "KEPT_BYTES", 10_000)
    feeds = chunks.Feeds(Cipher())
    bodies = [encode(Chunk("t", 1, "a", 1, 0, index, Raw(b"0"))) for index in range(1, 1001)]
    with feeds.follow("t", asyncio.Event()) as feed:
        feeds.arrived([SimpleNamespace(value=lambda body=body: body) for body in [b"junk", None, *bodies]])
        await until(lambda: feed.end == 1000)
        kept, position = feed.read(0, feed.end)
    assert 0 < feeds.bytes <= 10_000
    assert (kept, position) == (bodies[-len(kept) :], 1000)
    monkeypatch.setattr(chunks, "KEPT_SECONDS", -1)
    feeds.expire()
    assert (feeds.bytes, feed.chunks, feed.runs) == (0, {}, {})
