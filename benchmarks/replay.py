"""Replay's speed and memory on logs of three-step tasks with 1 KB values: python -m benchmarks.replay [TASKS...]"""

import asyncio
import json
import secrets
import sys
import time
from contextlib import suppress

import psutil
from confluent_kafka import Producer
from msgspec import Raw

from benchmarks.harness import local_servers
from tests.servers import data_folder
from tests.stack import Stack
from wayline.core.commands import Env, Handoff, Settle, Submit, Value
from wayline.core.events import read_label
from wayline.core.history import advance
from wayline.core.state import Head, Lease
from wayline.core.task import Task
from wayline.eventlog.records import split
from wayline.ids import new_id

WAVE = 500
"""Tasks in flight at once, whose events are interleaved."""


def kilobyte():
    return Raw(b'"%b"' % secrets.token_hex(512).encode())


def events(tasks):
    for done in range(0, tasks, WAVE):
        wave = [Task(Head(new_id())) for _ in range(min(WAVE, tasks - done))]
        for step in range(4):
            for task in wave:
                plan = Value(kilobyte()) if step == 3 else Handoff(f"agent{step}", kilobyte())
                task.leases[step] = Lease(1, "worker", time.time())
                id = task.head.id
                command = Settle(step, 1, plan=plan, task=id) if step else Submit(plan, id, task=id)
                yield advance(task, command, Env(time.time()))[1]


def write_log(stack, tasks):
    config = {"bootstrap.servers": stack.values["kafka_bootstrap_servers"], "partitioner": "murmur2_random"}
    producer = Producer({**config, "enable.idempotence": True})
    for number, body in enumerate(events(tasks)):
        label = read_label(body)
        for value, headers in split(label, body):
            producer.produce(f"{stack.namespace}.events", value, label.task, headers=headers)
        if number % 20_000 == 0:
            producer.flush()
    producer.flush()


async def measure(stack, events, *options):
    """The whole command, from the start of its process to the end."""
    started, peak, cpu = time.monotonic(), 0, 0.0
    process = stack.spawn("replay", "--json", *options)
    while process.popen.poll() is None:
        with suppress(psutil.NoSuchProcess):
            watched = psutil.Process(process.popen.pid)
            peak, cpu = max(peak, watched.memory_info().rss), sum(watched.cpu_times()[:2])
        await asyncio.sleep(0.02)
    seconds = time.monotonic() - started
    assert process.popen.returncode == 0, process.log.read_text()
    report = json.loads(process.log.read_text())
    assert report["events" if "--verify" in options else "added"] == events, report
    name = " ".join(["replay", *options])
    speed = f"{seconds:6.1f} s ({cpu:.1f} s of its own CPU) {events / seconds:>8,.0f} events/s"
    print(f"{name:16} {events:>10,} events {speed} {peak / 1e6:5.0f} MB", flush=True)


async def main(sizes):
    async with local_servers() as servers:
        for tasks in sizes:
            with data_folder() as folder:
                async with Stack(servers, folder, partitions=4) as stack:
                    write_log(stack, tasks)
                    for options in ([], ["--verify"], ["--to-log"]):
                        await measure(stack, 4 * tasks, *options)


if __name__ == "__main__":
    asyncio.run(main([int(tasks) for tasks in sys.argv[1:]] or [25_000, 100_000]))
