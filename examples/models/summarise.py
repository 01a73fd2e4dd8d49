"""The plain Anthropic SDK: a call that streams, is counted and is never paid for twice.

Set ANTHROPIC_API_KEY and WAYLINE_MODEL, start `wayline dev examples/models/summarise.py`, then:
wayline submit summarise "Some long text" --id one && wayline events one --follow
"""

import os

from anthropic import AsyncAnthropic

from wayline import App, Context, WaylineError

app = App()
MODEL = os.environ.get("WAYLINE_MODEL", "").strip().removeprefix("anthropic:")
if not MODEL or not os.environ.get("ANTHROPIC_API_KEY"):
    raise WaylineError("Set WAYLINE_MODEL to a model such as anthropic:claude-haiku-4-5, and ANTHROPIC_API_KEY.")


@app.lifespan
async def claude():
    async with AsyncAnthropic(max_retries=0) as client:  # Wayline retries, and its waits hold no slot.
        yield client


async def complete(ctx: Context, prompt: str) -> str:
    messages = [{"role": "user", "content": prompt}]
    async with ctx.use(claude).messages.stream(model=MODEL, max_tokens=1024, messages=messages) as stream:
        async for text in stream.text_stream:
            ctx.emit(text)
        usage = (await stream.get_final_message()).usage
        ctx.spend(tokens=usage.input_tokens + usage.output_tokens)
        return await stream.get_final_text()


@app.agent
async def summarise(text: str, ctx: Context) -> str:
    points = await ctx.once("points", complete, ctx, f"List the main points of this text:\n\n{text}")
    return await ctx.once("summary", complete, ctx, f"Write one paragraph from these points:\n\n{points}")
