"""An agent of the OpenAI Agents SDK. Needs `openai-agents` and OPENAI_API_KEY."""

import os

from agents import Agent, OpenAIChatCompletionsModel, RunHooks, Runner
from openai import AsyncOpenAI

from wayline import App, Context

app = App()
model = OpenAIChatCompletionsModel(os.environ.get("OPENAI_MODEL", "gpt-4o-mini"), AsyncOpenAI())
agent = Agent(name="Translator", instructions="Translate the text into French.", model=model)


class Spend(RunHooks[Context]):
    async def on_llm_end(self, context, agent, response):
        context.context.spend(tokens=response.usage.total_tokens)


@app.agent
async def translator(text: str, ctx: Context) -> str:
    return (await Runner.run(agent, text, context=ctx, hooks=Spend())).final_output
