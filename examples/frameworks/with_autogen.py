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


class Model(OpenAIChatCompletionClient):
    def __init__(self, ctx: Context):
        super().__init__(model=os.environ.get("OPENAI_MODEL", "gpt-4o-mini"))
        self.ctx, self.error = ctx, None

    async def create(self, *args, **kwargs):
        try:
            reply = await super().create(*args, **kwargs)
        except Exception as error:
            self.error = error
            raise
        self.ctx.spend(tokens=reply.usage.prompt_tokens + reply.usage.completion_tokens)
        return reply


@app.agent
async def headliner(text: str, ctx: Context) -> str:
    model = Model(ctx)  # A team holds a run's state, so each step needs its own.
    try:
        return (await make_team(model).run(task=text)).messages[-1].to_text()
    except RuntimeError as error:
        raise error from model.error  # A team keeps only the text of a provider's error.
    finally:
        await model.close()
