"""Agents that give the dashboard one of everything to show. Tests move them on through `gates`."""

import asyncio
from collections import defaultdict
from typing import Any, Literal

from pydantic import BaseModel

from wayline import App, Context, Fail, ask, gather, handoff, receive

app = App()
gates = defaultdict(asyncio.Event)


class Order(BaseModel):
    item: str
    serial: int
    note: str | None = None


class Decision(BaseModel):
    approved: bool
    speed: Literal["standard", "express"] = "standard"


@app.agent
async def intake(order: Order, ctx: Context):
    ctx.emit("Reading ")
    ctx.emit(order.item)
    await gates[ctx.task_id].wait()
    await ctx.once("quote", lambda: 12, spend=lambda _: {"tokens": 1234, "cost": 0.25})
    ctx.state["stage"] = "quoted"
    return ask(f"Ship {order.item}?", answer=Decision, then=ship, keep=order.serial)


@app.agent
async def ship(decision: Decision, kept: int, ctx: Context):
    ctx.state["stage"] = "shipped"
    return {"serial": kept, "speed": decision.speed}


@app.agent
async def fragile(text: str, ctx: Context):
    if not gates[ctx.task_id].is_set():
        raise Fail(text)
    return text


@app.agent
async def asker(text: str, ctx: Context):
    ctx.state[text] = {text: text}
    return ask(text, answer=str)


@app.agent
async def listener(_: Any):
    return receive()


@app.agent
async def echo(value: Any):
    return value


@app.agent(pure=True)
async def echo_v2(value: Any):
    return [value]


@app.agent
async def spread(width: int):
    return gather([handoff(echo, number) for number in range(width)], then=echo)


@app.agent
async def locker(names: list[str], ctx: Context):
    async with ctx.lock(names[0]):
        await gates["both hold"].wait()
        async with ctx.lock(names[1]):
            return "through"
