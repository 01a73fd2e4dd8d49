"""The examples that use a model, and `wayline demo --model`, against the scripted endpoint."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.models.endpoint import TOKENS, Calls
from wayline import Invalid, WaylineError
from wayline.agents.loading import load_app
from wayline.demo.library import read_documents

EXAMPLES = Path(__file__).parents[2] / "examples" / "models"


@pytest.fixture
def example(monkeypatch, endpoint):
    def load(name, model="openai-chat:m"):
        monkeypatch.setenv("WAYLINE_MODEL", model)
        monkeypatch.setattr(sys, "path", list(sys.path))
        monkeypatch.delitem(sys.modules, "wayline.demo.research", raising=False)
        return load_app(str(EXAMPLES / f"{name}.py"))

    return load


@pytest.fixture
async def payments(monkeypatch):
    """The idempotency keys that a payment API has been sent. Its first reply is lost."""
    keys = []

    async def refunds(request):
        keys.append(request.headers["Idempotency-Key"])
        return web.json_response({"id": "re_1"}, status=504 if len(keys) == 1 else 200)

    api = web.Application()
    api.router.add_post("/refunds", refunds)
    async with TestServer(api) as server:
        monkeypatch.setenv("PAYMENTS_URL", str(server.make_url("")))
        yield keys


def output(body, kind, **fields):
    [tool] = [name for tool in body["tools"] if (name := tool["function"]["name"]).endswith(kind)]
    return Calls([(tool, fields)])


@pytest.mark.parametrize("name", ["research", "coder", "support", "summarise"])
def test_with_no_model_an_example_says_how_to_set_one(example, name):
    with pytest.raises(WaylineError, match="Set WAYLINE_MODEL"):
        example(name, model="")


def test_a_model_that_cannot_be_used_is_named(example, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    for model, cause in [("nonsense", "Unknown model"), ("anthropic:m", "ANTHROPIC_API_KEY")]:
        with pytest.raises(WaylineError, match=f"{model}' cannot be used: .*{cause}"):
            example("coder", model)


async def test_the_demo_revises_its_draft_and_asks_for_a_sign_off(stack, endpoint):
    replies = iter(["a note"] * 3 + ["first draft", "Too vague.", "second \x1b[2Jdraft", "APPROVED"])
    endpoint.script = lambda body: next(replies)
    done = await stack.command("demo", "--model", "openai-chat:m", "--question", "Why?", "--json", input="y\n")
    assert done.returncode == 0, done.stderr
    task = json.loads(done.stdout)
    assert (task["result"]["signed_off"], task["result"]["round"], task["usage"]["tokens"]) == (True, 2, 7 * TOKENS)
    assert "Too vague." in endpoint.prompts()[5]
    assert "first draft" in done.stderr
    assert "\x1b[2J" not in done.stderr


async def test_the_research_script_reads_a_folder_and_asks_for_the_sign_off(stack, example, endpoint, tmp_path):
    endpoint.script = lambda body: "APPROVED"
    (tmp_path / "notes.md").write_text("The tide is high.")
    await stack.start(example("research"))
    command, env = [sys.executable, EXAMPLES / "research.py", tmp_path, "Why?"], stack.env(model="openai-chat:m")
    said = await asyncio.to_thread(subprocess.check_output, command, env=env, input="n\n", text=True)
    assert "completed" in said
    assert f"after {3 * TOKENS} tokens" in said
    assert "The tide is high." in endpoint.prompts()[0]


def test_documents_are_read_as_people_save_them(tmp_path):
    (tmp_path / "A.TXT").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\n\r\n")
    (tmp_path / "._A.TXT").write_bytes(b"\xff")
    (tmp_path / "photo.png").write_bytes(b"\xff")
    assert list(read_documents([tmp_path]).values()) == ["one\ntwo"]
    with pytest.raises(Invalid, match="Save it as UTF-8"):
        read_documents([tmp_path / "photo.png"])


async def test_the_coder_mends_what_the_critic_names(stack, example, endpoint):
    def script(body):
        number = len(endpoint.requests)
        return output(body, "result", ok=number > 3, feedback="mend it") if "tools" in body else f"text {number}"

    endpoint.script = script
    task = await (await stack.start(example("coder"))).run("program", "Parse a line")
    assert (task.error, task.result["value"], task.usage.tokens) == (None, "text 4", 5 * TOKENS)
    assert "mend it" in endpoint.prompts()[3]


async def test_the_support_swarm_transfers_and_has_a_refund_approved(stack, example, endpoint, payments):
    turns = iter(
        [
            lambda body: output(body, "Transfer", to="billing"),
            lambda body: output(body, "Reply", say="Which order?"),
            lambda body: Calls([("refund", {"order": "7", "cents": 500})]),
            lambda body: output(body, "Reply", say="Refunded.", done=True),
        ]
    )
    endpoint.script = lambda body: next(turns)(body)
    client = await stack.start(example("support"))
    task = await client.run("support", "I paid twice")
    for question, answer in [("Which order?", "7"), ("refund", True)]:
        assert question in task.where
        await client.answer(task.id, task.steps[0].step, answer)
        task = await client.wait(task.id)
    assert task.result["value"][-1] == {"speaker": "billing", "said": "Refunded."}
    assert (endpoint.prompts()[-1], len(set(payments))) == ("re_1", 1)


async def test_the_plain_sdk_streams_and_counts(stack, example, endpoint):
    endpoint.script = lambda body: f"reply {len(endpoint.requests)}"
    client = await stack.start(example("summarise", "anthropic:m"))
    task = await client.run("summarise", "text")
    assert (task.result, task.usage.tokens) == ("reply 2", 2 * TOKENS)
    chunks = [item["chunk"] async for item in client.events(task.id, follow=True) if item["type"] == "chunk"]
    assert chunks == ["reply", " 1", "reply", " 2"]


async def test_a_refund_is_paid_once_though_its_reply_is_lost_and_its_task_is_forked(stack, example, payments):
    client = await stack.start(example("refund"))
    task = await client.run("refund", {"order": "7", "cents": 500})
    fork = await client.wait((await client.fork(task.id, 1)).id)
    assert (task.result, fork.result, len(payments), len(set(payments))) == ("re_1", "re_1", 2, 1)
