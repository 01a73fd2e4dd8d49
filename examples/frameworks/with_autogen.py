"""An AutoGen team. Needs `autogen-agentchat`, `autogen-ext[openai]` and OPENAI_API_KEY."""

import os

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient

from wayline import App, Context

app = App()


def make_team(model: OpenAIChatCompletionClient) -> RoundRobinGroupChat:
    proposer = AssistantAgent("proposer", model, system_message="Propose three headlines for the text.")
    chooser = AssistantAgent("chooser", model, system_message="Reply with the best headline alone.")
    return RoundRobinGroupChat([proposer, chooser], max_turns=2)


@app.agent
async def headliner(text: str, ctx: Context) -> str:
    # A team and its client hold a run's state and usage, so each step needs its own.
    model = OpenAIChatCompletionClient(model=os.environ.get("OPENAI_MODEL", "gpt-4o-mini"))
    try:
        return (await make_team(model).run(task=text)).messages[-1].to_text()
    finally:
        usage = model.total_usage()
        ctx.spend(tokens=usage.prompt_tokens + usage.completion_tokens)
        await model.close()
