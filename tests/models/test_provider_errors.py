"""What the real SDKs raise for each of a provider's refusals, and what becomes of the step."""

import subprocess
import sys
import time
from email.utils import formatdate

import anthropic
import openai
import pydantic_ai
import pytest
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from tests.models.endpoint import Refusal
from tests.stack import until
from wayline import App, Retry, RetryPolicy
from wayline.agents.errors import FREE_THROTTLES, classify

app = App()
HELLO = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "hello"}]}


@app.agent(retry=RetryPolicy(attempts=2, first=0))
async def caller(_: None):
    async with openai.AsyncOpenAI(max_retries=0) as gpt:
        await gpt.chat.completions.create(**HELLO)


@pytest.fixture
async def errors(endpoint):
    """What each library raises for a refusal."""
    async with anthropic.AsyncAnthropic(max_retries=0) as claude, openai.AsyncOpenAI(max_retries=0) as gpt:

        async def streamed(create):
            return [part async for part in await create(**HELLO, stream=True)]

        async def through(model):
            async with pydantic_ai.Agent(model).run_stream("hello") as run:
                await run.get_output()

        async def raised(refusal):
            endpoint.script, found = lambda body: refusal, []
            for call in (
                streamed(claude.messages.create),
                streamed(gpt.chat.completions.create),
                through(AnthropicModel("m", provider=AnthropicProvider(anthropic_client=claude))),
                through(OpenAIChatModel("m", provider=OpenAIProvider(openai_client=gpt))),
            ):
                with pytest.raises(Exception, match="Refused") as caught:
                    await call
                found.append(caught.value)
            return found

        yield raised


async def test_each_refusal_has_its_kind(errors):
    for refusal, kind in [
        (Refusal(400, "invalid_request_error"), "business"),
        (Refusal(404, "not_found_error"), "business"),
        (Refusal(401, "authentication_error"), "critical"),
        (Refusal(403, "permission_error"), "critical"),
        (Refusal(402, "billing_error"), "critical"),
        (Refusal(408), "transient"),
        (Refusal(500, "api_error"), "transient"),
        (Refusal(529, "overloaded_error"), "transient"),
        (Refusal(200, "overloaded_error", in_stream=True), "transient"),
        (Refusal(200, "invalid_request_error", in_stream=True), "business"),
    ]:
        assert [classify(error, []) for error in await errors(refusal)] == [kind] * 4, refusal
    from_openai = (await errors(Refusal(429, "insufficient_quota")))[1::2]
    assert [classify(error, []) for error in from_openai] == ["critical"] * 2


async def test_a_rate_limit_waits_as_long_as_it_is_told(errors):
    for headers, least, most in [
        ({"Retry-After": "7"}, 7, 8.4),
        ({"retry-after-ms": "2500"}, 2.5, 3),
        ({"Retry-After": formatdate(time.time() + 1000, usegmt=True)}, 800, 1200),
        ({"Retry-After": "nan"}, 1, 1.2),
        ({}, 1, 1.2),
    ]:
        for error in await errors(Refusal(429, "rate_limit_error", headers)):
            retry = classify(error, [])
            assert isinstance(retry, Retry), error
            assert least <= retry.after <= most, (headers, error)


async def test_a_wrapped_error_counts_as_its_cause_unless_the_app_says_otherwise(errors):
    wrapped = RuntimeError()
    wrapped.__cause__ = (await errors(Refusal(401)))[0]
    assert classify(ExceptionGroup("", [wrapped]), []) == "critical"
    assert classify(wrapped, [lambda error: "transient"]) == "transient"


async def test_a_rate_limit_that_never_lifts_fails_the_task(client, endpoint):
    endpoint.script = lambda body: Refusal(429, "rate_limit_error", {"retry-after-ms": "1"})
    task = await client.run("caller", None)
    assert (task.status, task.error.type, len(endpoint.requests)) == ("failed", "RateLimitError", FREE_THROTTLES + 2)


@pytest.mark.parametrize(("status", "attempt"), [(429, "attempt 1 of 2"), (503, "attempt 2 of 2")])
async def test_a_task_says_that_it_waits_for_the_provider(client, endpoint, status, attempt):
    endpoint.script = lambda body: Refusal(status, headers={"Retry-After": "3000"})
    task = await client.submit("caller", None)

    async def waits():
        return " min, " in (where := (await client.get(task.id)).where) and where

    where = await until(waits)
    assert attempt in where
    assert str(status) in where


def test_no_model_library_is_imported():
    code = "import sys, wayline.agents.runner; print({'openai', 'anthropic', 'pydantic_ai'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
