"""What the API and a worker report, read with Prometheus's own parser."""

import asyncio

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.monitoring.app import app
from tests.monitoring.programs import APP
from tests.servers import local_servers
from tests.stack import Stack, until
from wayline import Unavailable
from wayline.agents.worker import Worker
from wayline.agents.worker.monitor import Monitored
from wayline.db import reads


async def get(url):
    async with httpx.AsyncClient(timeout=30, trust_env=False) as http:
        return await http.get(url)


async def scrape(url):
    """A function that sums the samples of a name that have some labels, or gives None if there are none."""
    text = (await get(f"{url}/metrics")).raise_for_status().text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def total(name, **labels):
        values = [each.value for each in samples if each.name == name and labels.items() <= each.labels.items()]
        return sum(values) if values else None

    return total


async def reports(url, value, name, **labels):
    async def does():
        return (await scrape(url))(name, **labels) == value

    await until(does)


async def test_counts_add_up_and_gauges_come_from_the_api_alone(stack):
    api = await stack.api()
    worker = await stack._serve(Monitored(Worker(app, stack.settings()), "127.0.0.1", 0))
    assert (await get(f"{worker.url}/readyz")).status_code == (await get(f"{worker.url}/healthz")).status_code == 200
    assert (await scrape(worker.url))("agent_message_rate_total", agent="clerk", status="failed") == 0

    client = stack.client()
    work = [("writer", "a"), ("writer", "b"), ("clerk", "ask"), ("clerk", "fail"), ("clerk", "critical")]
    await asyncio.gather(*(client.run(*task) for task in work))
    await reports(worker.url, 0, "wayline_steps_running")
    here, there = await scrape(worker.url), await scrape(api.url)

    runs = {("writer", "succeeded"): 2, ("editor", "retried"): 2, ("editor", "succeeded"): 2, ("clerk", "failed"): 2}
    assert {key: here("agent_message_rate_total", agent=key[0], status=key[1]) for key in runs} == runs
    assert here("agent_message_rate_total") == here("agent_message_latency_ms_count", direction="inbound") == 9
    writing = {"agent": "writer", "direction": "outbound"}
    assert here("agent_message_latency_ms_bucket", le="25.0", **writing) == 0
    assert here("agent_message_latency_ms_bucket", le="60000.0", **writing) == 2
    assert here("agent_message_latency_ms_sum", **writing) > 50
    assert (here("wayline_tokens_total", agent="writer"), here("wayline_cost_total")) == (14, 0.5)
    assert here("wayline_critical_errors_total", agent="clerk") == 1
    assert [here("wayline_tasks_total", status=status) for status in ("submitted", "completed", "failed")] == [0, 2, 2]
    assert (there("wayline_tasks_total"), there("agent_message_rate_total")) == (5, None)
    assert here("agent_session_active_count") is here("agent_consumer_lag") is None
    assert (there("agent_session_active_count", status="waiting"), there("wayline_dead_letters")) == (1, 2)
    assert there("wayline_breaker") == 0

    await stack.stop(worker)
    await client.submit_many([{"agent": "writer", "input": "c"}] * 30)
    stack.sql("INSERT INTO breakers VALUES ('editor', now(), now(), now() + interval '1 hour', 'down')")
    await reports(api.url, 30, "agent_consumer_lag", topic=f"{stack.namespace}.inbox.writer")
    await reports(api.url, 1, "wayline_breaker", agent="editor", state="open")
    await reports(api.url, 0, "wayline_workers", agent="writer")
    there = await scrape(api.url)
    assert there("wayline_steps_queued", agent="writer") == there("agent_session_active_count", status="running") == 30


async def test_a_store_that_does_not_answer_leaves_out_its_gauges(stack, monkeypatch):
    async def away(db):
        raise Unavailable("away")

    monkeypatch.setattr(reads, "unfinished", away)
    api = await stack.api()
    total = await scrape(api.url)
    assert (total("wayline_store_up", store="postgres"), total("agent_session_active_count")) == (0, None)
    assert total("wayline_tasks_total") == 0
    monkeypatch.undo()
    await reports(api.url, 1, "wayline_store_up", store="postgres")

    refused = await stack.command("worker", APP, "--metrics-port", api.url.rpartition(":")[2])
    assert refused.returncode == 1 and refused.stderr.endswith("choose another with --metrics-port.\n")


@pytest.mark.slow
async def test_scrapes_go_on_through_an_outage_of_each_store(tmp_path):
    with local_servers() as servers:
        async with Stack(servers, tmp_path) as stack:
            client = await stack.start(app)
            await client.run("writer", "first")
            await reports(stack.url, 0, "agent_consumer_lag")
            await asyncio.to_thread(servers.postgres.kill)
            await reports(stack.url, 0, "wayline_store_up", store="postgres")
            assert (await scrape(stack.url))("agent_consumer_lag") == 0
            await asyncio.to_thread(servers.postgres.start)
            await client.run("writer", "between")

            await asyncio.to_thread(servers.brokers[0].kill)
            await reports(stack.url, 0, "wayline_store_up", store="kafka")
            await client.submit("writer", "during")

            async def behind():
                return (await scrape(stack.url))("wayline_outbox_age_seconds")

            await until(behind)
            await asyncio.to_thread(servers.brokers[0].start)
            await reports(stack.url, 2, "wayline_store_up")
