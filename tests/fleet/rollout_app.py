"""An agent, its next version, and shadows that misbehave."""

import asyncio
import os

from pydantic import BaseModel

from wayline import App, Context, Fail, handoff

app = App()


class Brief(BaseModel):
    topic: str


class Briefs(BaseModel):
    topics: list[str]


@app.agent
async def front(topic: str, ctx: Context):
    ctx.state["tone"] = "dry"
    return handoff("writer", {"topic": topic})


@app.agent
async def writer(brief: Brief):
    return f"dry {brief.topic}"


@app.agent(version=2, pure=True)
async def writer_v2(brief: Briefs, ctx: Context):
    ctx.spend(tokens=7, cost=0.5)
    return f"{ctx.state['tone']} {brief.topics[0]}"


@writer_v2.upgrade(1)
def from_brief(old: Brief):
    return Briefs(topics=[old.topic])


@app.agent(pure=True, timeout=1)
async def wild(brief: Brief, ctx: Context):
    if brief.topic == "agree":
        return f"{ctx.state['tone']} {brief.topic}"
    ctx.state["tone"] = "wild"
    ctx.spend(tokens=10**6)
    ctx.emit("noise")
    async with ctx.lock("all"):
        await ctx.once("paid", str, key="k")
    if brief.topic == "raise":
        raise Fail("no")
    if brief.topic == "hang":
        await asyncio.Event().wait()
    if brief.topic == "kill":
        os._exit(1)
    return handoff("writer", {"topic": "again"})


@app.agent
async def strict(brief: Briefs):
    raise AssertionError("a check never calls the agent")
