"""The researcher, writer and reviewer on a real open model, served by `transformers serve`.

Install `transformers[serving]` and `torch` anywhere, put `transformers` on PATH, and run `pytest -m slow` on this file.
"""

import json
import os
import re
import shutil
import subprocess

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.servers import spare_ports
from tests.stack import until
from wayline.demo.library import read_documents

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BRIEF_REPLIES = {"max_tokens": 48}


@pytest.fixture
async def model_server(tmp_path):
    program, port, log = shutil.which("transformers"), next(spare_ports(str(tmp_path))), tmp_path / "transformers.log"
    assert program, __doc__
    command = ["nice", program, "serve", MODEL, "--host", "127.0.0.1", "--port", str(port), "--dtype", "float32"]
    env = {**os.environ, "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1", "OMP_NUM_THREADS": "1"}
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output, env=env) as server:

        async def is_up():
            assert server.poll() is None, log.read_text()
            try:
                async with aiohttp.request("GET", f"http://127.0.0.1:{port}/health") as reply:
                    return reply.ok
            except aiohttp.ClientError:
                return False

        try:
            await until(is_up, timeout=900)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


async def test_the_pipeline_completes_and_its_usage_is_the_servers(stack, model_server, endpoint, monkeypatch):
    reported = []

    async def relay(request):
        """Passes each request on, capped so that a CPU is soon done, and notes the usage that the server reports."""
        body = await request.json() | BRIEF_REPLIES
        patient = aiohttp.ClientTimeout(total=900)
        async with aiohttp.request("POST", model_server + request.path, json=body, timeout=patient) as reply:
            text = await reply.text()
        parts = map(json.loads, re.findall(r"^data: (\{.*)$", text, re.MULTILINE))
        reported.append([part["usage"]["total_tokens"] for part in parts if part.get("usage")][-1])
        return web.Response(text=text, status=reply.status, content_type=reply.content_type)

    meter = web.Application()
    meter.router.add_post("/v1/chat/completions", relay)
    async with TestServer(meter) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", str(server.make_url("/v1")))
        await stack.api()
        await stack.spawn_worker("wayline.demo.research", model=f"openai-chat:{MODEL}")
        client = stack.client()
        task = await client.run("research", {"question": "Why was checkout down?", "documents": read_documents([])})
        assert task.status == "waiting", task.where
        await client.answer(task.id, task.steps[0].step, True)
        task = await client.wait(task.id)
    print(f"The server reported {reported}, and the task {task.usage.tokens}.", task.result, sep="\n")
    assert task.result["signed_off"]
    assert task.result["draft"].strip()
    assert len(reported) >= 5
    assert task.usage.tokens == sum(reported)
