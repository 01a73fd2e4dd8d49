"""Every feature, small and large, through the client: `python -m benchmarks.wide [NAME...]`."""

import asyncio
import base64
import gc
import json
import os
import sys
import time
from pathlib import Path
from unittest.mock import patch

import uvloop
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks.harness import deployed, local_servers
from benchmarks.load import at_full_load
from benchmarks.wide_app import SOURCE
from benchmarks.workload import expected, text
from tests.monitoring.programs import collector, free_address, running
from tests.stack import until

APP = "benchmarks.wide_app"
CASES = {}


def case(label, *sizes):
    return lambda function: CASES.setdefault(function.__name__, (label, sizes, function))


async def done(client, agent, input):
    task = await client.run(agent, input)
    assert task.status == "completed", task.where
    return task


async def finished(stack, agent, count):
    query = "SELECT count(*) FROM tasks WHERE agent = %s AND status = 'completed'"
    await until(lambda: stack.sql(query, agent)[0][0] >= count, 300)


@case("A value of n bytes through three steps", 100, 100_000, 1_000_000, 10_000_000)
async def value(client, stack, n):
    assert (await done(client, "first", text(n, n))).result == expected(text(n, n))


@case("A list of n small objects, in and out", 1000, 100_000)
async def objects(client, stack, n):
    rows = [{"name": f"row {number}", "score": number / 7} for number in range(n)]
    assert (await done(client, "total", rows)).result == rows


@case("n tasks of three `def` steps", 1000, 10_000)
async def threads(client, stack, n):
    tasks = await asyncio.gather(*(done(client, "threaded", (text(number), 3)) for number in range(n)))
    assert [task.result for task in tasks] == [text(number) for number in range(n)]


@case("A chain of n steps", 50, 500)
async def deep(client, stack, n):
    assert (await done(client, "deep", n)).summary.messages == n


@case("`then` nested n deep", 20, 200)
async def nested(client, stack, n):
    assert (await done(client, "nested", n)).result == n


@case("A gather of n branches", 1000, 10_000)
async def gather(client, stack, n):
    assert (await done(client, "wide", ("plus_one", n))).result == list(range(1, n + 1))


@case("n branches append to the blackboard", 1000, 10_000)
async def append(client, stack, n):
    assert len((await done(client, "wide", ("appender", n))).state["notes"]) == n


@case("n branches set a key each", 1000, 10_000)
async def keys(client, stack, n):
    assert len((await done(client, "wide", ("own_key", n))).state) == n


@case("n branches read and write one key", 20, 200)
async def debits(client, stack, n):
    assert (await done(client, "wide", ("debit", n))).state == {"balance": -n}


@case("A chain of n steps, each adding 20 KB to the blackboard", 50, 500)
async def board(client, stack, n):
    assert (await done(client, "diarist", n)).result == n


@case("A conversation of n messages of 1 KB, kept on the blackboard", 100, 1000)
async def conversation(client, stack, n):
    task = await client.submit("conversation", "hello")
    for number in range(n):
        await client.send(task.id, text(number))
    await client.send(task.id, "bye")
    await finished_task(client, task.id)
    assert len((await client.get(task.id)).state["transcript"]) == n + 2


async def finished_task(client, id):
    while (await client.wait(id)).status == "waiting":
        pass


@case("n tasks share 8 slots", 200, 2000)
async def limit(client, stack, n):
    await asyncio.gather(*(done(client, "limited", number) for number in range(n)))


@case("n tasks take one lock", 100, 1000)
async def lock(client, stack, n):
    await asyncio.gather(*(done(client, "locking", number) for number in range(n)))


@case("n calls of `once` in one step", 100, 1000)
async def once(client, stack, n):
    assert (await done(client, "caller", n)).result == n


@case("n chunks streamed to a reader", 1000, 10_000)
async def stream(client, stack, n):
    task = await client.submit("streamer", n)
    assert sum([event["type"] == "chunk" async for event in client.events(task.id, follow=True)]) == n


@case("n events each start a subscriber's task", 1000, 10_000)
async def subscriber(client, stack, n):
    [(before,)] = stack.sql("SELECT count(*) FROM tasks WHERE agent = 'subscriber'")
    await asyncio.gather(*(client.submit("published", number) for number in range(n)))
    await finished(stack, "subscriber", before + n)


@case("n records of a source each start a task", 1000, 10_000)
async def source(client, stack, n):
    [(before,)] = stack.sql("SELECT count(*) FROM tasks WHERE agent = 'sourced'")
    for number in range(n):
        stack.producer.produce(SOURCE, json.dumps(text(number)))
    stack.producer.flush()
    await finished(stack, "sourced", before + n)


async def features(servers, names):
    async with deployed(servers, APP) as stack:
        client = stack.client()
        stack.producer = Producer({"bootstrap.servers": servers.bootstrap_servers})
        await at_full_load(stack, 3)
        for label, sizes, run in [CASES[name] for name in names]:
            await run(client, stack, min(sizes[0], 100))
            times = []
            for n in sizes:
                started = time.perf_counter()
                await run(client, stack, n)
                times.append(f"{n:,}: {(time.perf_counter() - started) * 1000:,.0f} ms")
                await stack.drained()
            print(f"| {label} | {' · '.join(times)} |", flush=True)


async def deployments(servers):
    choices = {
        "1 worker": {},
        "2 workers": {"workers": 2},
        "4 workers": {"workers": 4},
        "1 worker, encrypted": {"encryption_keys": base64.b64encode(os.urandom(32)).decode()},
    }
    for label, options in choices.items():
        async with deployed(servers, "benchmarks.chain", **options) as stack:
            await chain_rate(stack, label)
    http, grpc = free_address(), free_address()
    receiver = [
        collector(),
        "start",
        "--otlp-http-endpoint",
        http,
        "--otlp-grpc-endpoint",
        grpc,
        "--exporter",
        "blackhole",
    ]
    for share in (1, 0.01):
        traced = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{http}",
            "OTEL_TRACES_SAMPLER": "parentbased_traceidratio",
            "OTEL_TRACES_SAMPLER_ARG": str(share),
        }
        with running(Path(os.devnull), *receiver), patch.dict(os.environ, traced):
            async with deployed(servers, "benchmarks.chain") as stack:
                await chain_rate(stack, f"1 worker, {share:.0%} of tasks traced")


async def chain_rate(stack, label):
    await at_full_load(stack, 2)
    print(f"| The three-step chain, {label} | {(await at_full_load(stack, 5))[1]:,.0f} tasks/s |", flush=True)


async def main(names):
    async with local_servers() as servers:
        admin = AdminClient({"bootstrap.servers": servers.bootstrap_servers})
        admin.create_topics([NewTopic(SOURCE, 4)])[SOURCE].result()
        gc.freeze()
        if chosen := [name for name in CASES if name in names or not names]:
            await features(servers, chosen)
        if "deployments" in names or not names:
            await deployments(servers)


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1:]))
