"""Restate: one partition, and its Python SDK served by granian."""

import asyncio
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, asynccontextmanager, suppress
from itertools import count
from pathlib import Path

import aiohttp
import restate
from platformdirs import user_cache_path

from benchmarks.systems.plain_http import poster
from benchmarks.workload import work
from tests.servers import data_folder
from tests.stack import until

PACKAGE = "@restatedev/restate-server@1.8.1"
HOME = user_cache_path("wayline") / "restate-1.8.1"

chain = restate.Workflow("chain")
first, second, third = map(restate.Service, ("first", "second", "third"))


@chain.main(name="run")
async def run_chain(ctx: restate.WorkflowContext, value: str) -> str:
    for step in "abc":
        value = await ctx.run_typed(step, work, value=value, step=step)
    return value


# A service's call to the next, and its result, are already durable, so its work needs no `ctx.run` on top.
@first.handler(name="run")
async def run_first(ctx: restate.Context, value: str) -> str:
    return await ctx.service_call(run_second, await work(value, "a"))


@second.handler(name="run")
async def run_second(ctx: restate.Context, value: str) -> str:
    return await ctx.service_call(run_third, await work(value, "b"))


@third.handler(name="run")
async def run_third(ctx: restate.Context, value: str) -> str:
    return await work(value, "c")


app = restate.app([chain, first, second, third])


def fetch() -> Path:
    """The server's binary, from the npm package that its makers publish."""
    if not any(HOME.glob("node_modules/@restatedev/*/bin/restate-server")):
        subprocess.run(["npm", "install", "--silent", "--ignore-scripts", "--prefix", HOME, PACKAGE], check=True)
    return next(HOME.glob("node_modules/@restatedev/*/bin/restate-server"))


@asynccontextmanager
async def serve():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == [], "Restate needs isolation"
    settings = {
        "RESTATE_DEFAULT_NUM_PARTITIONS": "1",
        "RESTATE_DISABLE_TELEMETRY": "true",
        "RESTATE_LOG_FILTER": "restate=error",
    }
    granian = [
        sys.executable,
        "-m",
        "granian",
        "--interface",
        "asgi",
        "--http",
        "2",
        "--loop",
        "uvloop",
        "--port",
        "9080",
    ]
    with data_folder() as folder, ExitStack() as stack:
        for command in ([fetch(), "--base-dir", folder, "--no-logo"], [*granian, "--no-log", f"{__name__}:app"]):
            process = subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.DEVNULL, process_group=0)
            stack.callback(process.wait)
            stack.callback(os.killpg, process.pid, 9)
        async with poster() as post:

            async def ready():
                with suppress(aiohttp.ClientError):
                    await post("http://127.0.0.1:9070/deployments", {"uri": "http://127.0.0.1:9080"})
                    return await post("http://127.0.0.1:8080/third/run", "ready")
                return await asyncio.sleep(0.2)

            await until(ready)
        yield "http://127.0.0.1:8080"


@asynccontextmanager
async def connect(url, variant):
    keys = (f"{os.getpid()}-{number}" for number in count())
    async with poster() as post:
        if variant == "workflow":
            yield lambda value: post(f"{url}/chain/{next(keys)}/run", value)
        else:
            yield lambda value: post(f"{url}/first/run", value)
