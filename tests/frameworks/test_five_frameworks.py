"""Each recipe with its real library, in an environment and a worker of its own. Needs `uv`."""

import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

from tests.models.endpoint import TOKENS, Endpoint, Refusal, last_text
from tests.stack import Process

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]
ROOT = Path(__file__).parents[2]
PACKAGES = {
    "pydantic_ai": ["pydantic-ai-slim[openai]"],
    "langgraph": ["langgraph", "langchain-openai"],
    "crewai": ["crewai"],
    "openai_agents": ["openai-agents"],
    "autogen": ["autogen-agentchat", "autogen-ext[openai]"],
}
NO_TELEMETRY = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}


def install(folder, packages):
    subprocess.run(["uv", "venv", "-q", "--allow-existing", "--python", sys.executable, folder], check=True)
    subprocess.run(["uv", "pip", "install", "-q", "--python", folder, "-e", ROOT, *packages], check=True)
    return folder / "bin" / "python"


@pytest.fixture(scope="module")
async def endpoint():
    async with Endpoint() as running:
        yield running


@pytest.fixture(scope="module")
async def client(shared_stack, endpoint, pytestconfig):
    home, workers = shared_stack.folder, []
    models = {"WAYLINE_MODEL": "openai-chat:gpt-4o-mini", "OPENAI_MODEL": "gpt-4o-mini"}
    env = {**shared_stack.env(), **endpoint.env(), **NO_TELEMETRY, **models, "HOME": str(home)}
    await asyncio.gather(shared_stack.api(), shared_stack.spawn_worker(ROOT / "examples/frameworks/article.py"))
    try:
        for name, packages in PACKAGES.items():
            python = await asyncio.to_thread(install, pytestconfig.cache.mkdir(f"venv-{name}"), packages)
            file = ROOT / f"examples/frameworks/with_{name}.py"
            workers.append(Process(["worker", file], env, home / f"{name}.log", python))
            await workers[-1].says("is ready")
        yield shared_stack.client()
    finally:
        for worker in workers:
            worker.kill()


async def test_one_task_passes_through_all_five(client, endpoint):
    endpoint.script = lambda body: f"<reply {len(endpoint.requests)}>"
    for first in (0, 6):
        task = await client.run("article", "tides")
        assert (task.error, task.result, task.usage.tokens) == (None, f"<reply {first + 6}>", 6 * TOKENS)
        for number in range(first + 1, first + 6):
            assert f"<reply {number}>" in last_text(endpoint.requests[number])
        settled = [event async for event in client.events(task.id) if event["type"] == "step_settled"]
        assert len({event["by"] for event in settled[1:]}) == 5


@pytest.mark.parametrize("agent", ["outliner", "drafter", "editor", "translator", "headliner"])
async def test_a_bad_key_is_critical_through_the_framework(client, endpoint, agent):
    endpoint.script = lambda body: Refusal(401, "authentication_error")
    task = await client.run(agent, "tides")
    assert (task.error.kind, task.error.attempts) == ("critical", 1)
