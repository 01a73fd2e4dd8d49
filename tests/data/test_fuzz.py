"""No request that schemathesis can make from the OpenAPI document gets a 5xx."""

import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.data import values

# Half of the ids and agents that it sends exist, so that requests get past the first check.
CONFIG = """
[dictionaries.ids]
values = ["done", "failed", "asking", "deleted"]
[dictionaries.agents]
values = ["echo", "store", "fails"]
[dictionaries.steps]
values = [1, 2, 3, 4]
[parameters]
"path.id" = { dictionary = "ids", probability = 0.6 }
"path.step" = { dictionary = "steps", probability = 0.6 }
"body.agent" = { dictionary = "agents", probability = 0.6 }
"body.step" = { dictionary = "steps", probability = 0.6 }
"query.wait" = 0
"""


@pytest.mark.parametrize(
    "options",
    [
        ["--phases=fuzzing", "--max-examples=8"],
        pytest.param(
            ["--phases=coverage,fuzzing", "--max-examples=60"], marks=[pytest.mark.slow, pytest.mark.timeout(1800)]
        ),
    ],
    ids=["short", "long"],
)
async def test_no_request_gets_a_server_error(stack, options):
    api, _ = await asyncio.gather(stack.spawn_api(), stack.worker(values.app))
    client = stack.client()
    for id, agent in {"done": "echo", "failed": "fails", "asking": "everywhere", "deleted": "echo"}.items():
        await client.run(agent, values.TEXT, id=id)
    await client.delete("deleted")

    (stack.folder / "schemathesis.toml").write_text(CONFIG)
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{stack.url}/openapi.json", *options]
    command += ["--checks=not_a_server_error", "--seed=1", "--generation-database=none", "--max-redirects=0"]
    command += ["--suppress-health-check=all", "--report-har-path=sent.har", "--no-color"]
    run = await asyncio.to_thread(subprocess.run, command, cwd=stack.folder, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr + api.log.read_text()
    assert "Traceback" not in api.log.read_text()

    requests = [entry["request"] for entry in json.loads((stack.folder / "sent.har").read_text())["log"]["entries"]]
    sent = "\n".join(f"{request['method']} {request['url'].partition('?')[0]}" for request in requests)
    for path, methods in httpx.get(f"{stack.url}/openapi.json").json()["paths"].items():
        for method in methods:
            route = re.sub(r"\{.*?}", ".+", f"^{method.upper()} {stack.url}{path}$")
            assert re.search(route, sent, re.MULTILINE), f"{method} {path} was never called"
    print(f"{len(requests)} requests")
