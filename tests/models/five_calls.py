"""An agent for a worker that is killed in the middle of it."""

from openai import AsyncOpenAI

from wayline import App, Context

app = App()


@app.agent
async def five(topic: str, ctx: Context):
    async def complete(model: AsyncOpenAI, prompt: str) -> str:
        reply = await model.chat.completions.create(model="m", messages=[{"role": "user", "content": prompt}])
        ctx.spend(tokens=reply.usage.total_tokens)
        return reply.choices[0].message.content

    async with AsyncOpenAI() as model:
        return [await ctx.once("call", complete, model, f"{topic} {number}") for number in range(1, 6)]
