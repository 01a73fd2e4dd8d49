"""Agents for the commands to work on."""

import asyncio

from pydantic import BaseModel

from wayline import App, Context, Fail, RetryPolicy, ask, gather, handoff, receive

app = App()
broken = set()


class Order(BaseModel):
    item: str
    count: int


@app.agent
async def echo(value: object):
    return value


@app.agent
async def shout(text: str):
    return text.upper()


@app.agent
async def order(order: Order):
    return order.count


@app.agent
async def writer(topic: str):
    return gather([handoff(shout, topic), handoff(flaky, topic)], then=editor)


@app.agent(retry=RetryPolicy(attempts=2, first=0.01))
async def flaky(topic: str, ctx: Context):
    length = await ctx.once("measure", len, topic)
    if ctx.attempt == 1:
        raise TimeoutError("no reply")
    return str(length)


@app.agent
async def editor(parts: list[str]):
    return " ".join(parts)


@app.agent
async def fragile(cause: str):
    if cause in broken:
        raise Fail(cause)
    return "mended"


@app.agent
async def curious(_: None):
    return gather([ask("Publish?", answer=bool), ask("Title?", answer=str), receive()])


@app.agent
async def spender(rounds: int, ctx: Context):
    ctx.spend(tokens=100, cost=0.5)
    return handoff(spender, rounds - 1) if rounds else "spent"


@app.agent
async def fan(width: int):
    return gather([handoff(echo, n) for n in range(width)], then=echo)


@app.agent
async def sleeper(seconds: float):
    await asyncio.sleep(seconds)
