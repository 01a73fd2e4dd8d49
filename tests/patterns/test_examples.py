"""Every example gives the same result in the kit, in any order and with crashes, as on real servers."""

import asyncio
from importlib import import_module
from pathlib import Path

import pytest

from wayline import Client
from wayline.engine.replay import verify
from wayline.testing import explore

EXPECTED = {
    "sequence": "What tides are. Why tides matter. The end.",
    "supervisor": {"value": "Tides follow the moon.", "ended": "done", "rounds": 2},
    "critic_loop": {"value": "def mean(xs): return sum(xs) / len(xs) if xs else 0", "ended": "done", "rounds": 2},
    "debate": {"value": "4 weeks", "ended": "done", "rounds": 3},
    "swarm": ["triage: How can I help?", "billing: Which order?", "billing: Order 1042 is refunded."],
    "vote": {
        "value": {"proposal": "2.0", "passed": True, "yes": ["tests", "manager"], "objection": ""},
        "ended": "done",
        "rounds": 1,
    },
    "topologies": {"peers": ("BONJOUR", 4), "orchestrator": ("BONJOUR", 7)},
}
EXAMPLES = [path.stem for path in sorted(Path(__file__).parents[2].glob("examples/patterns/*.py"))]


@pytest.mark.parametrize("name", EXAMPLES)
def test_in_the_kit(name):
    example = import_module(f"examples.patterns.{name}")
    assert explore(example.app, example.demo, runs=5) == EXPECTED[name]


@pytest.fixture(scope="module")
async def client(shared_stack):
    await shared_stack.api()
    with Client(shared_stack.url) as client:
        yield client


@pytest.mark.parametrize("name", EXAMPLES)
async def test_on_real_servers(name, client, shared_stack):
    example = import_module(f"examples.patterns.{name}")
    worker = await shared_stack.worker(example.app)
    assert await asyncio.to_thread(example.demo, client) == EXPECTED[name]
    await shared_stack.stop(worker)
    await shared_stack.drained()
    report = await verify(shared_stack.settings())
    assert report.ok and report.tasks, report
