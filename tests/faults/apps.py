"""Agents that harm their workers. Each is given a path, and notes its starts in a file beside it."""

import asyncio
import os
import signal
import time
from pathlib import Path

from wayline import App, Context, RetryPolicy

app = App()
gpu = app.limit("gpu", slots=1)
once = RetryPolicy(attempts=1)


def starts(path):
    """The process of each start."""
    file = Path(f"{path}.starts")
    return [int(line) for line in file.read_text().split()] if file.exists() else []


def note(path):
    with open(f"{path}.starts", "a") as file:
        file.write(f"{os.getpid()}\n")


async def until_exists(path):
    note(path)
    while not os.path.exists(path):
        await asyncio.sleep(0.02)


@app.agent
async def gated(path: str):
    await until_exists(path)


@app.agent(uses=[gpu])
async def holder(path: str, ctx: Context):
    async with ctx.lock("row") as fence:
        await until_exists(path)
    return fence


@app.agent
async def killer(path: str):
    await until_exists(path)
    os.kill(os.getpid(), signal.SIGKILL)


@app.agent(timeout=1.5, retry=once)
async def blocker(path: str):
    async def child():
        time.sleep(1000)

    note(path)
    await asyncio.gather(child())


@app.agent(timeout=7, retry=once)
async def deaf(path: str):
    note(path)
    while True:
        try:
            time.sleep(1000)
        except BaseException:
            continue


@app.agent(timeout=0.3, retry=RetryPolicy(attempts=2, first=0.01), concurrency=1)
def hung(path: str):
    note(path)
    while not os.path.exists(path):
        time.sleep(0.05)
    return "late"
