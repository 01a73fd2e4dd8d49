"""A LangGraph graph. Needs `langgraph`, `langchain-openai` and OPENAI_API_KEY."""

import os

from langchain_core.callbacks import AsyncCallbackHandler
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

from wayline import App, Context

app = App()
model = ChatOpenAI(model=os.environ.get("OPENAI_MODEL", "gpt-4o-mini"), stream_usage=True)


async def draft(state: MessagesState):
    return {"messages": await model.ainvoke([("system", "Write the article in this outline."), *state["messages"]])}


graph = StateGraph(MessagesState).add_node(draft).add_edge(START, "draft").compile()


class Spend(AsyncCallbackHandler):
    def __init__(self, ctx: Context):
        self.ctx = ctx

    async def on_llm_end(self, response, **_):
        self.ctx.spend(tokens=response.generations[0][0].message.usage_metadata["total_tokens"])


@app.agent
async def drafter(outline: str, ctx: Context) -> str:
    state = await graph.ainvoke({"messages": [outline]}, {"callbacks": [Spend(ctx)]})
    return state["messages"][-1].text
