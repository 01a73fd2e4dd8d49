"""Agents for the tests that need worker processes."""

import asyncio
import os
from pathlib import Path

from wayline import App, Context, ask, gather, handoff

app = App()


@app.agent
async def first(number: int):
    return handoff(second, number + 1)


@app.agent
async def second(number: int):
    await asyncio.sleep(0.01)
    return handoff(third, number * 2)


@app.agent
async def third(number: int):
    return number - 3


@app.agent(concurrency=20)
async def gated(path: str):
    """Notes each start in a file, then runs until `path` exists."""
    with open(f"{path}.starts", "a") as starts:
        starts.write(f"{os.getpid()}\n")
    while not Path(path).exists():
        await asyncio.sleep(0.05)
    return os.getpid()


@app.agent
async def spread(job: tuple[str, list]):
    agent, inputs = job
    return gather([handoff(agent, input) for input in inputs])


@app.agent
async def comment(text: str, ctx: Context):
    ctx.state.append("comments", text)


@app.agent
async def debit(amount: int, ctx: Context):
    balance = ctx.state.get("balance", 100)
    await asyncio.sleep(0.005)
    ctx.state["balance"] = balance - amount


@app.agent
async def question(number: int):
    return ask(number, answer=int, then=third)
