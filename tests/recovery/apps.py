"""Agents whose tasks leave every kind of row."""

import asyncio

from wayline import App, Context, Fail, RetryPolicy, ask, gather, handoff, receive

app = App()
ran = []
gates = {}


@app.agent
async def first(text: str, ctx: Context):
    ran.append((ctx.task_id, "first"))
    ctx.state["length"] = await ctx.once("length", len, text)
    return handoff(second, text, then=third)


@app.agent
async def second(text: str, ctx: Context):
    ran.append((ctx.task_id, "second"))
    if text in gates:
        await gates[text].wait()
    ctx.state.append("seen", "second")
    return text.upper()


@app.agent
async def third(text: str):
    return text + "!"


@app.agent
async def panel(text: str):
    return gather({"said": handoff(first, text), "asked": ask(text, answer=bool), "mail": receive()})


@app.agent(retry=RetryPolicy(attempts=2, first=0.01))
async def broken(business: bool):
    raise Fail("no") if business else ValueError("not now")


def hold(text):
    """Make `second` wait with this input until the event is set."""
    gates[text] = asyncio.Event()
    return gates[text]
