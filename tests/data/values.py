"""Values that models and people produce, and an app that passes one through every place that holds data."""

from typing import Any

from wayline import App, Context, Fail, Failure, ask, gather, handoff, receive

app = App()
TEXT = "nul\0 \x1b[31m \u2028\r\n \ufeff\uffff 🧑‍🔬 \\u0000 \"'; -- %s {0} aes256gcm:"
AWKWARD = [TEXT, "", None, False, -0.0, 1e22, 5e-324, 1.0, 2**63, -(10**400), [], {"z": 1, "": {TEXT: [0.1]}, "a": {}}]


def nested(depth):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


@app.agent
async def everywhere(value, ctx: Context):
    ctx.state[TEXT] = await ctx.once(TEXT, lambda given: given, value)
    ctx.state.append("", value)
    branches = {TEXT: handoff(echo, value), "": value, "answer": ask(value, answer=Any), "message": receive()}
    return gather(branches, then=report, keep=value)


@app.agent
def echo(value):
    return value


@app.agent
async def report(values, kept, ctx: Context):
    return [*values.values(), kept, ctx.state[TEXT], *ctx.state[""], list(values)]


@app.agent
async def fails(_):
    raise Fail(TEXT + "\ud800")


@app.agent
async def chain(value):
    return handoff(echo, value, then=[echo, fan], keep=value)


@app.agent
async def fan(value, kept):
    assert value == kept
    return gather([handoff(echo, value)], then=trip)


@app.agent
async def trip(values):
    return gather([values[0], handoff(fails, None)], on_error=rescue, then=echo, keep=values[0])


@app.agent
async def rescue(failure: Failure, kept):
    assert failure.values == [kept]
    return kept


@app.agent
async def store(sizes: list[int], ctx: Context):
    for key, size in enumerate(sizes):
        ctx.state[str(key)] = "x" * size


@app.agent
async def spread(shape: tuple[int, int]):
    count, size = shape
    return gather([handoff(length, "x" * size) if size else 0 for _ in range(count)], then=length)


@app.agent
async def length(value):
    return len(value)
