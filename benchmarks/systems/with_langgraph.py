"""LangGraph in the caller's process, with a Postgres checkpoint written before each next step."""

import os
import uuid
from contextlib import asynccontextmanager
from functools import partial
from typing import TypedDict

from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, StateGraph
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from benchmarks.harness import postgres_alone
from benchmarks.workload import work

os.environ["LANGSMITH_TRACING"] = "false"


class State(TypedDict):
    value: str


async def node(step, state):
    return {"value": await work(state["value"], step)}


@asynccontextmanager
async def serve():
    async with postgres_alone() as url:
        async with AsyncPostgresSaver.from_conn_string(url) as saver:
            await saver.setup()
        yield url


@asynccontextmanager
async def connect(url, variant):
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    async with AsyncConnectionPool(url, min_size=10, kwargs=options, open=False) as pool:
        builder = StateGraph(State).add_sequence([(step, partial(node, step)) for step in "abc"]).add_edge(START, "a")
        graph = builder.compile(checkpointer=AsyncPostgresSaver(pool))

        async def call(value):
            config = {"configurable": {"thread_id": uuid.uuid4().hex}}
            return (await graph.ainvoke({"value": value}, config, durability="sync"))["value"]

        yield call
