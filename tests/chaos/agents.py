"""The agents of the chaos run. Each writes what it does to a journal of its own process, which outlives a kill."""

import asyncio
import hashlib
import json
import os
import random
import secrets
import time
from pathlib import Path

from wayline import App, Context, Fail, Failure, RetryPolicy, ask, gather, handoff, receive

app = App()
pool = app.limit("pool", slots=2)
agent = app.agent(concurrency=500, retry=RetryPolicy(first=0.05))
FOLDER = Path(os.environ["CHAOS_FOLDER"])
journal = os.open(FOLDER / f"{os.getpid()}.journal", os.O_WRONLY | os.O_APPEND | os.O_CREAT)


def note(ctx, what="started", *details):
    """Returns a stamp that names this run of the step."""
    stamp = [ctx.step, ctx._claim.step.run, os.getpid()]
    os.write(journal, json.dumps([what, ctx.task_id, *stamp, *details]).encode() + b"\n")
    return stamp


def stamped(value, *stamps):
    return {"n": value, "stamps": list(stamps)}


@agent
async def first(job: dict, ctx: Context):
    return handoff(second, {**job, "n": job["n"] + 1, "stamps": [note(ctx)]})


@agent
async def second(job: dict, ctx: Context):
    stamp = note(ctx)
    if job["nap"]:
        await asyncio.sleep(job["nap"])
    return handoff(third, stamped(job["n"] * 2, *job["stamps"], stamp))


@agent
async def third(job: dict, ctx: Context):
    return stamped(job["n"] - 3, *job["stamps"], note(ctx))


@agent
async def mixed(job: dict, ctx: Context):
    n, stamp = job["n"], note(ctx)
    match job["kind"]:
        case "tree":
            late = handoff(square, n, delay=20)
            return gather(
                {
                    "squares": gather([handoff(square, n + i) for i in range(3)]),
                    "race": gather([late, handoff(refuse, None), handoff(square, n)], need=1),
                    "saved": gather([handoff(square, n), handoff(refuse, None)], on_error=excuse),
                }
            )
        case "debits":
            return gather([handoff(debit, amount) for amount in range(1, 5)])
        case "once":
            receipt = await ctx.once("pay", lambda: pay(ctx), returns=str)
            if ctx.attempt < 3:
                raise OSError("not yet")
            return stamped(receipt, stamp)
        case "locks":
            one, other = random.Random(n).sample(range(8), 2)
            async with ctx.lock(f"lock-{one}") as outer:
                since = time.monotonic()
                async with ctx.lock(f"lock-{other}") as inner:
                    await hold(ctx, f"lock-{other}", inner)
                note(ctx, "held", f"lock-{one}", outer, since, time.monotonic())
            return stamped(n, stamp)
        case "limit":
            return handoff(pooled, stamped(n, stamp))
        case "talk":
            return gather([ask("Which number?", answer=int), receive(), receive()])
        case "retry":
            if not (FOLDER / f"{ctx.task_id}.mended").exists():
                raise Fail("broken")
            return stamped(n, stamp)
        case "cancel":
            return gather([handoff(linger, None), ask("Never answered", answer=int)])
        case "big":
            return handoff(weigh, job["text"][::-1])


async def pay(ctx):
    note(ctx, "paid", receipt := secrets.token_hex(8))
    return receipt


async def hold(ctx, name, fence):
    since = time.monotonic()
    await asyncio.sleep(0.02)
    note(ctx, "held", name, fence, since, time.monotonic())


@agent
def square(n: int, ctx: Context):
    return stamped(n * n, note(ctx))


@agent
async def refuse(_: None, ctx: Context):
    note(ctx)
    raise Fail("no")


@agent
async def excuse(failure: Failure, ctx: Context):
    return stamped("excused", note(ctx))


@agent
async def debit(amount: int, ctx: Context):
    stamp = note(ctx)
    ctx.state["balance"] = ctx.state.get("balance", 100) - amount
    ctx.state.add("debits", 1)
    return stamped(None, stamp)


@app.agent(uses=[pool])
async def pooled(job: dict, ctx: Context):
    stamp = note(ctx)
    await hold(ctx, "pool", None)
    return stamped(job["n"], *job["stamps"], stamp)


@agent
async def linger(_: None, ctx: Context):
    note(ctx)
    await asyncio.sleep(1500)


@agent
async def weigh(text: str, ctx: Context):
    return stamped(hashlib.sha256(text.encode()).hexdigest(), note(ctx))
