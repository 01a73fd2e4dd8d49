"""A LangGraph graph. Needs `langgraph`, `langchain-openai` and OPENAI_API_KEY."""

import os

from langchain_core.callbacks import UsageMetadataCallbackHandler
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

from wayline import App, Context

app = App()
model = ChatOpenAI(model=os.environ.get("OPENAI_MODEL", "gpt-4o-mini"), stream_usage=True)


async def draft(state: MessagesState):
    return {"messages": await model.ainvoke([("system", "Write the article in this outline."), *state["messages"]])}


graph = StateGraph(MessagesState).add_node(draft).add_edge(START, "draft").compile()


@app.agent
async def drafter(outline: str, ctx: Context) -> str:
    counted = UsageMetadataCallbackHandler()
    try:
        state = await graph.ainvoke({"messages": [outline]}, {"callbacks": [counted]})
    finally:
        ctx.spend(tokens=sum(usage["total_tokens"] for usage in counted.usage_metadata.values()))
    return state["messages"][-1].text
