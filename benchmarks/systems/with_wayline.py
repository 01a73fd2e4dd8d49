"""Wayline with its default settings: one API process and one worker process."""

import json
from contextlib import asynccontextmanager

from benchmarks.harness import deployed, local_servers
from benchmarks.systems.plain_http import poster
from wayline import AsyncClient


@asynccontextmanager
async def serve():
    async with local_servers() as servers, deployed(servers, "benchmarks.chain") as stack:
        yield stack.url
        await stack.drained()
        for worker in stack.workers:
            worker.popen.terminate()
            await worker.ended()
        loads = [load for (report,) in stack.sql("SELECT report FROM workers") for load in json.loads(report).values()]
        claimed, rescued = (sum(load.get(count, 0) for load in loads) for count in ("claimed", "rescued"))
        print(f"  Kafka delivered {claimed - rescued:,} of {claimed:,} steps")


@asynccontextmanager
async def connect(url, variant):
    async with AsyncClient(url) as client, poster() as post:

        async def through_client(value):
            return (await client.run("first", value)).result

        async def through_http(value):
            return (await post(f"{url}/tasks?wait=60", {"agent": "first", "input": value}))["result"]

        yield through_client if variant == "client" else through_http
