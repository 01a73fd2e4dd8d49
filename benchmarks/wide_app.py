"""An agent for each feature, whose input says how much of it to use."""

from benchmarks import chain
from benchmarks.workload import text
from wayline import Context, gather, handoff, receive

app = chain.app
slots = app.limit("slots", slots=8)


@app.agent
def threaded(job: tuple[str, int]):
    value, left = job
    return handoff(threaded, (value, left - 1)) if left > 1 else value


@app.agent
async def deep(left: int):
    return handoff(deep, left - 1) if left > 1 else 0


@app.agent
async def nested(left: int):
    return handoff(nested, left - 1, then=plus_one) if left else 0


@app.agent
async def plus_one(number: int):
    return number + 1


@app.agent
async def wide(job: tuple[str, int]):
    agent, branches = job
    return gather([handoff(agent, number) for number in range(branches)])


@app.agent
async def appender(number: int, ctx: Context):
    ctx.state.append("notes", text(number, 100))


@app.agent
async def own_key(number: int, ctx: Context):
    ctx.state[f"key{number}"] = text(number, 100)


@app.agent
async def debit(_: int, ctx: Context):
    ctx.state["balance"] = ctx.state.get("balance", 0) - 1


@app.agent
async def conversation(message: str, ctx: Context):
    ctx.state.append("transcript", message)
    return None if message == "bye" else receive(then=conversation)


@app.agent
async def diarist(left: int, ctx: Context):
    ctx.state.append("pages", text(left, 20_000))
    return handoff(diarist, left - 1) if left > 1 else len(ctx.state["pages"])


@app.agent(uses=[slots])
async def limited(number: int):
    return number


@app.agent
async def locking(number: int, ctx: Context):
    async with ctx.lock("one"):
        return number


async def passage(number: int) -> str:
    return text(number)


@app.agent
async def caller(calls: int, ctx: Context):
    return len([await ctx.once("passage", passage, number) for number in range(calls)])


@app.agent
async def streamer(chunks: int, ctx: Context):
    for number in range(chunks):
        ctx.emit(f"token {number} ")


@app.agent
async def total(rows: list[dict[str, float | str]]):
    return rows


@app.agent
async def published(number: int):
    return number


@app.on("step_settled", agent=published)
async def subscriber(event):
    return None


@app.agent
async def sourced(value: str):
    return len(value)


SOURCE = "passages"
app.source(SOURCE, sourced)
