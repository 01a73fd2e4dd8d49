"""Pydantic AI's agents as Wayline's, with the real library and the real OpenAI and Anthropic SDKs."""

import time
from collections import Counter
from datetime import date

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, BinaryContent, CallDeferred, ModelRetry, RunContext

from tests.models.endpoint import TOKENS, Calls, Refusal
from wayline import App, Context, Invalid, RetryPolicy
from wayline.integrations.pydantic_ai import as_agent

app = App()
used = Counter()
GPT = "openai-chat:gpt-4o-mini"
QUICK = RetryPolicy(first=0)


class Stock(BaseModel):
    count: int
    since: date


clerk = Agent(GPT, name="clerk", defer_model_check=True, instructions=lambda: f"The time is {time.time()}.")


@clerk.tool
async def stock(run: RunContext[Context], item: str) -> Stock:
    used[run.deps.task_id, item] += 1
    if item == "typo":
        raise ModelRetry("No such item.")
    if item == "slow" and run.deps.attempt == 1:
        raise ConnectionError
    return Stock(count=3, since=date(2020, 1, 2))


@clerk.tool_plain
def photo() -> BinaryContent:
    return BinaryContent(b"\x89PNG\xff", media_type="image/png")


@clerk.tool(requires_approval=True)
def order(run: RunContext[Context], item: str) -> str:
    used[run.deps.task_id, f"order {item}"] += 1
    return f"ordered {item}"


@clerk.tool_plain
def phone(who: str) -> str:
    raise CallDeferred


counter = Agent(GPT, name="counter", output_type=Stock, defer_model_check=True)
counter.output_validator(lambda stock: stock)

as_agent(app, clerk, retry=QUICK, capabilities=["shop"], hands_to=[])
as_agent(app, counter, stream=False)
as_agent(app, Agent("anthropic:unpriced", defer_model_check=True), name="claude")


def replies(*script):
    remaining = iter(script)
    return lambda body: next(remaining)


def tool_results(body):
    return [message["content"] for message in body["messages"] if message["role"] == "tool"]


@pytest.mark.parametrize(("agent", "priced"), [("clerk", True), ("claude", False)])
async def test_text_streams_and_usage_is_counted(client, endpoint, agent, priced):
    task = await client.submit(agent, {"any": "value"})
    chunks = [item["chunk"] async for item in client.events(task.id, follow=True) if item["type"] == "chunk"]
    task = await client.get(task.id)
    assert (task.error, chunks) == (None, ["re:", ' {"any":"value"}'])
    assert (task.result, task.usage.tokens, task.usage.cost > 0) == ("".join(chunks), TOKENS, priced)


async def test_a_later_attempt_repeats_no_request_and_no_tool(client, endpoint):
    first = Calls([("stock", {"item": "nails"}), ("photo", {}), ("stock", {"item": "typo"})])
    endpoint.script = replies(first, Calls([("stock", {"item": "slow"})]), "Three of each.")
    task = await client.run("clerk", "How many?")
    assert (task.error, task.result) == (None, "Three of each.")
    assert (len(endpoint.requests), task.usage.tokens) == (3, 3 * TOKENS)
    assert (used[task.id, "nails"], used[task.id, "slow"]) == (1, 2)
    assert tool_results(endpoint.requests[-1])[0] == '{"count":3,"since":"2020-01-02"}'
    assert "data:image/png;base64,iVBOR/8=" in str(endpoint.requests[-1])


async def test_tools_that_need_a_person_become_questions(client, endpoint):
    calls = [("order", {"item": "a"}), ("order", {"item": "b"}), ("phone", {"who": "c"}), ("stock", {"item": "d"})]
    endpoint.script = replies(Calls(calls), "Done.")
    task = await client.run("clerk", "Order.")
    assert [step.question for step in task.steps] == [{"tool": tool, "arguments": given} for tool, given in calls[:3]]
    with pytest.raises(Invalid):
        await client.answer(task.id, task.steps[0].step, "perhaps")
    for step, answer in zip(task.steps, (True, False, "no reply"), strict=True):
        await client.answer(task.id, step.step, answer)
    task = await client.wait(task.id)
    assert (task.error, task.result, task.usage.tokens) == (None, "Done.", 2 * TOKENS)
    assert [used[task.id, name] for name in ("order a", "order b", "d")] == [1, 0, 1]
    assert {"ordered a", "no reply"} < set(tool_results(endpoint.requests[-1]))


async def test_a_typed_output_is_the_steps_value(client, endpoint):
    endpoint.script = replies(Calls([("final_result", {"count": 1, "since": "2020-01-02"})]))
    task = await client.run("counter", "Count.")
    assert (task.result, task.usage.tokens) == ({"count": 1, "since": "2020-01-02"}, TOKENS)
    assert not endpoint.requests[0].get("stream")


@pytest.mark.parametrize(("reply", "kind"), [(Refusal(401), "critical"), (Calls([("final_result", {})]), "business")])
async def test_what_another_attempt_cannot_mend_is_not_retried(client, endpoint, reply, kind):
    endpoint.script = lambda body: reply
    task = await client.run("counter", "Count.")
    assert (task.error.kind, task.error.attempts) == (kind, 1)


async def test_a_capability_leads_only_to_the_agent_that_takes_prompts(client):
    [route] = (await client.routes()).routes
    assert (route.name, [target.agent for target in route.to]) == ("shop", ["clerk"])
