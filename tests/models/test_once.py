"""`ctx.once` and `ctx.idempotency_key`, with the providers' real SDKs."""

import asyncio
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

import anthropic
import openai
import pytest
from google.protobuf.api_pb2 import Method
from pydantic import BaseModel

from tests.models.endpoint import TOKENS, last_text
from tests.stack import until
from wayline import App, Context, RetryPolicy, handoff
from wayline.agents.calls import Result, fingerprint

app = App()
bodies = {}
HELLO = {"model": "m", "messages": [{"role": "user", "content": "hello"}]}


class Review(BaseModel):
    ok: bool


@app.agent(retry=RetryPolicy(first=0))
async def twice(name: str, ctx: Context):
    """Runs a test's code, fails, and runs it again."""
    bodies[name]["results"].append(await bodies[name]["body"](ctx))
    if ctx.attempt == 1:
        raise ConnectionError


@app.agent
def payer(left: int, ctx: Context):
    ctx.state.append("keys", ctx.idempotency_key("pay"))
    ctx.state.append("paid", ctx.run(ctx.once("pay", lambda: ctx.step, key="order-1")))
    return handoff(payer, left - 1) if left else None


@pytest.fixture
def attempts(client, request):
    async def run(body):
        bodies[request.node.name] = entry = {"body": body, "results": []}
        return await client.run("twice", request.node.name), entry["results"]

    return run


async def test_calls_recorded_before_a_worker_is_killed_are_not_made_again(stack, endpoint):
    async def script(body):
        if len(endpoint.requests) == 4:
            await asyncio.Future()
        return f"re: {last_text(body)}"

    endpoint.script = script
    file = Path(__file__).with_name("five_calls.py")
    _, doomed = await asyncio.gather(stack.api(lease_seconds=4), stack.spawn_worker(file, lease_seconds=4))
    client = stack.client()
    task = await client.submit("five", "q")
    await until(lambda: len(endpoint.requests) == 4)
    doomed.kill()
    await stack.spawn_worker(file, lease_seconds=4)
    task = await client.wait(task.id)
    assert task.result == [f"re: q {number}" for number in range(1, 6)]
    assert Counter(endpoint.prompts()) == {"q 1": 1, "q 2": 1, "q 3": 1, "q 4": 2, "q 5": 1}
    assert task.usage.tokens == 5 * TOKENS


@pytest.mark.parametrize(
    ("method", "options", "kind"),
    [
        (lambda: anthropic.AsyncAnthropic().messages.create, {"max_tokens": 9, "system": anthropic.omit}, "Message"),
        (lambda: anthropic.Anthropic().messages.create, {"max_tokens": 9}, "Message"),
        (lambda: openai.AsyncOpenAI().chat.completions.create, {"seed": openai.omit}, "ChatCompletion"),
        (lambda: partial(openai.OpenAI().chat.completions.create, seed=1), {}, "ChatCompletion"),
    ],
)
async def test_an_sdk_method_is_given_to_once_as_it_is(attempts, endpoint, method, options, kind):
    def spend(reply):
        return {"tokens": len(reply.model), "cost": 0.5}

    task, replies = await attempts(lambda ctx: ctx.once("reply", method(), **HELLO, **options, spend=spend))
    assert (task.error, len(endpoint.requests), task.usage.tokens, task.usage.cost) == (None, 1, 1, 0.5)
    assert replies[0] == replies[1]
    assert type(replies[1]).__name__ == kind
    assert "re: hello" in replies[1].to_json()


async def test_a_parsed_reply_comes_back_as_its_model(attempts, endpoint):
    endpoint.script = lambda body: '{"ok": true}'

    parse = openai.AsyncOpenAI().chat.completions.parse
    _, replies = await attempts(lambda ctx: ctx.once("review", parse, **HELLO, response_format=Review))
    assert [reply.choices[0].message.parsed for reply in replies] == [Review(ok=True)] * 2
    assert len(endpoint.requests) == 1


def test_a_reply_that_strays_from_the_sdks_types_is_kept():
    choice = {"finish_reason": "eos", "message": {"content": "hi"}}
    reply = openai.types.chat.ChatCompletion.model_construct(choices=[choice], timings={"ms": 1})
    result = Result("reply", openai.OpenAI(api_key="test").chat.completions.create, (), None)
    assert result.load(result.dump(reply)) == reply


@pytest.mark.parametrize(
    ("call", "remedy"),
    [
        (lambda ctx: ctx.once("a", openai.AsyncOpenAI().chat.completions.create, **HELLO, stream=True), "reads it"),
        (lambda ctx: ctx.once("a", lambda: Review(ok=True)), "returns=Review"),
        (lambda ctx: ctx.once("a", anthropic.Anthropic().messages.parse, output_format=Review), "parsed_output itself"),
        (lambda ctx: ctx.once("a", "a result"), "do not call fn"),
    ],
)
async def test_what_cannot_be_recorded_fails_with_a_remedy(attempts, endpoint, call, remedy):
    task, _ = await attempts(call)
    assert (task.error.kind, task.error.attempts) == ("business", 1)
    assert remedy in task.error.message


async def test_calls_are_matched_by_arguments_and_occurrence(attempts):
    made = []

    async def body(ctx):
        def draw(*arguments):
            made.append(arguments)
            ctx.spend(tokens=1, cost=0.1)
            if len(made) == 1:
                raise TimeoutError
            return len(made)

        with suppress(TimeoutError):
            await ctx.once("draw", draw)
        nested = partial(ctx.once, "outer", lambda: ctx.once("draw", draw))
        calls = [partial(ctx.once, "draw", draw), nested, partial(ctx.once, "draw", draw, ctx.attempt)]
        if ctx.attempt == 2:
            calls.pop(0)
        return [await call() for call in calls], ctx.idempotency_key("draw")

    task, [(first, key), (second, same_key)] = await attempts(body)
    assert (first, second, key) == ([2, 3, 4], [3, 5], same_key)
    assert (task.usage.tokens, task.usage.cost) == (5, 0.5)


async def test_spending_after_a_recorded_call_counts_once(attempts, caplog):
    async def body(ctx):
        ctx.spend(tokens=1)
        for tokens in (10, 100, 1000)[: ctx.attempt + 1]:
            ctx.spend(tokens=await ctx.once("reply", abs, tokens))

    task, _ = await attempts(body)
    assert (task.usage.tokens, "ctx.spend" in caplog.text) == (1112, False)


async def test_spending_that_may_be_for_a_new_call_counts_each_time_with_a_warning(attempts, caplog):
    async def body(ctx):
        await ctx.once("reply", abs, 1)
        await asyncio.sleep(0)
        ctx.spend(tokens=10)

    task, _ = await attempts(body)
    assert task.usage.tokens == 20
    assert "twice called ctx.spend after ctx.once" in caplog.text


async def test_a_call_is_counted_even_if_its_result_cannot_be_recorded(attempts):
    task, _ = await attempts(lambda ctx: ctx.once("a", lambda: Review(ok=True), spend=lambda _: {"tokens": 9}))
    assert (task.status, task.usage.tokens) == ("failed", 9)


async def test_a_keyed_call_holds_for_the_task_and_idempotency_keys_differ_between_steps(client):
    tasks = await asyncio.gather(client.run("payer", 2), client.run("payer", 0))
    assert tasks[0].state["paid"] == [1, 1, 1]
    assert len({key for task in tasks for key in task.state["keys"]}) == 4


def test_arguments_are_the_same_in_every_process():
    code = (
        "import datetime, threading; from wayline.agents.calls import fingerprint;"
        "print(fingerprint([set('abcdef'), object(), threading.Lock(), b'\\xff', datetime.date.min, iter('ab'), int]))"
    )
    assert len({subprocess.check_output([sys.executable, "-c", code]) for _ in range(2)}) == 1
    assert fingerprint({"a": 1, "b": 2}) == fingerprint({"b": 2, "a": 1})
    different = [1, "1", True, b"1", b"2", Path("a"), Path("b"), Review(ok=True), Review(ok=False), Review, "\ud800"]
    different += [Method(name="a"), Method(name="b")]
    assert len(set(map(fingerprint, different))) == len(different)
