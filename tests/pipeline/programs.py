"""Generated nested programs: an app that runs them, and an evaluator that shares no code with Wayline.

A program is JSON. Its races and timeouts are against work that never gives a value, so it has one right result.
"""

import asyncio
from typing import Any

from wayline import App, Context, Fail, Failure, RetryPolicy, ask, gather, handoff, receive

app = App()
mended = set()
NEVER = "never"


def generate(random, depth, failing="broken"):
    """`failing` is the kind of failure allowed here: one that a retry mends, one that is handled, or none."""
    if depth <= 0:
        kind = random.choice(["value", "value", "flaky", "ask", "receive", *[failing or "value"] * 2])
        return {"kind": kind, "n": random.randrange(1000)}
    node = {
        "kind": random.choice(["step", "step", "list", "list", "dict", "dict", "race", "late"]),
        "then": random.choice([0, 0, 1, 2]),
    }
    if node["kind"] == "late":
        return {**node, "mend": True, "timeout": random.uniform(0, 0.4), "of": [endless(random, depth - 1)]}
    if random.random() < 0.25:
        node["mend"], failing = True, "fail"
    if node["kind"] == "race":
        winners = [generate(random, depth - 1, None) for _ in range(random.randint(1, 2))]
        losers = [{**endless(random, depth - 1), "loses": True} for _ in range(random.randint(1, 2))]
        branches = winners + losers
        return {**node, "need": len(winners), "of": random.sample(branches, len(branches))}
    size = 1 if node["kind"] == "step" else random.choice([0, 1, 2, 3, 3, 4])
    return {**node, "of": [generate(random, depth - random.randint(1, 2), failing) for _ in range(size)]}


def endless(random, depth):
    stuck = {"kind": random.choice(["hang", "sleep", "unanswered"])}
    return {"kind": "list", "of": [generate(random, depth, "fail"), stuck]}


class Failed(Exception):
    pass


def evaluate(node):
    try:
        match node["kind"]:
            case "fail" | "late":
                raise Failed
            case "step":
                value = evaluate(node["of"][0])
            case "list" | "race":
                value = [evaluate(branch) for branch in node["of"] if not branch.get("loses")]
            case "dict":
                value = {f"k{slot}": evaluate(branch) for slot, branch in enumerate(node["of"])}
            case "ask":
                value = node["n"] + 1
            case "receive":
                value = "hello"
            case _:
                value = node["n"]
    except Failed:
        if not node.get("mend"):
            raise
        value = "mended"
    for _ in range(node.get("then", 0)):
        value = {node["kind"]: value}
    return value


def outcome(node):
    options = {"timeout": node.get("timeout"), "on_error": mend if node.get("mend") else None}
    if node.get("then"):
        options.update(then=[wrap] * node["then"], keep=node["kind"])
    match node["kind"]:
        case "step":
            return handoff(work, node["of"][0], **options)
        case "list" | "race" | "late":
            return gather([outcome(branch) for branch in node["of"]], need=node.get("need"), **options)
        case "dict":
            return gather({f"k{slot}": outcome(branch) for slot, branch in enumerate(node["of"])}, **options)
        case "ask" | "unanswered":
            return ask(node.get("n", NEVER), answer=int)
        case "receive":
            return receive()
        case "sleep":
            return handoff(work, node, delay=3600)
        case "value" if node["n"] % 2:
            return node["n"]
    return handoff(work, node)


async def echo(n: int) -> int:
    return n


@app.agent(retry=RetryPolicy(attempts=2, first=0.01), concurrency=2000)
async def work(node: dict[str, Any], ctx: Context):
    ctx.state.append("seen", ctx.step)
    ctx.state.add("added", 1)
    if ctx.step % 3 == 0:
        await ctx.once("echo", echo, ctx.step)
    match node["kind"]:
        case "hang":
            await asyncio.Event().wait()
        case "fail":
            raise Fail("for good")
        case "flaky" if ctx.attempt == 1:
            raise ConnectionError("for now")
        case "broken" if (ctx.task_id, ctx.step) not in mended:
            raise Fail("until it is retried")
    ctx.state["counted"] = ctx.state.get("counted", 0) + 1
    return node["n"] if node["kind"] in ("value", "flaky", "broken") else outcome(node)


@app.agent
async def wrap(value: Any, kept: str):
    return {kept: value}


@app.agent
def mend(failure: Failure):
    return "mended"
