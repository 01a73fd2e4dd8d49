"""The files in deploy/, against a real Prometheus that scrapes two APIs and two workers."""

import asyncio
import json
import math
import re
import subprocess

import httpx
import pytest
import yaml

from tests.monitoring.programs import DEPLOY, free_address, monitored_worker, prometheus, running
from tests.stack import until

RULES = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]


def test_every_alert_has_a_test_a_row_in_the_docs_and_a_runbook():
    tests = (DEPLOY / "prometheus/alerts.test.yml").read_text()
    for rule in RULES:
        page, _, anchor = rule["annotations"]["runbook"].partition("#")
        assert f"## {anchor.replace('-', ' ')}\n" in (DEPLOY.parent / page).read_text().lower()
        assert f'alertname="{rule["alert"]}"' in tests
        assert f"`{rule['alert']}`" in (DEPLOY.parent / "docs/monitoring.md").read_text()


@pytest.mark.slow
def test_the_rules_pass_their_tests():
    subprocess.run([prometheus("promtool"), "test", "rules", "alerts.test.yml"], cwd=DEPLOY / "prometheus", check=True)


def shipped_queries():
    dashboard = json.loads((DEPLOY / "grafana/dashboards/wayline.json").read_text())
    panels = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    _, scaler = yaml.safe_load_all((DEPLOY / "kubernetes/worker.yml").read_text())
    alerting = {name for rule in RULES for name in re.findall(r"\b(?:agent|wayline)_\w+(?:{.*?})?", rule["expr"])}
    queries = [*panels, scaler["spec"]["triggers"][0]["metadata"]["query"], *alerting]
    return {query.replace("$agent", ".*").replace("$__rate_interval", "1m") for query in queries}


def config_for(jobs, key_file):
    """The shipped configuration, with addresses in place of Docker's DNS."""
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "2s", "evaluation_interval": "2s"}
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    for job in config["scrape_configs"]:
        del job["dns_sd_configs"]
        job["static_configs"] = [{"targets": [each.url.removeprefix("http://") for each in jobs[job["job_name"]]]}]
        if "authorization" in job:
            job["authorization"]["credentials_file"] = str(key_file)
    return yaml.safe_dump(config)


@pytest.mark.slow
@pytest.mark.timeout(400)
async def test_every_shipped_query_returns_data(stack, tmp_path):
    server = await asyncio.to_thread(prometheus, "prometheus")
    (tmp_path / "key").write_text((await stack.command("keys", "create", "prometheus", "--roles", "read")).stdout)
    apis = [await stack.api(api_key="an-operators-key") for _ in range(2)]
    workers = await asyncio.gather(monitored_worker(stack), monitored_worker(stack))
    (tmp_path / "config.yml").write_text(config_for({"wayline-api": apis, "wayline-worker": workers}, tmp_path / "key"))
    address, client = free_address(), stack.client(api_key="an-operators-key")
    options = [f"--config.file={tmp_path}/config.yml", f"--storage.tsdb.path={tmp_path}/data"]
    log = tmp_path / "prometheus.log"

    async def values(query):
        reply = (await http.get("/api/v1/query", params={"query": query})).raise_for_status().json()
        return [value for each in reply["data"]["result"] if math.isfinite(value := float(each["value"][1]))]

    async def gives(query, value):
        async def does():
            return await values(query) == [value]

        await until(does)

    with running(log, server, *options, f"--web.listen-address={address}"):
        async with httpx.AsyncClient(base_url=f"http://{address}", timeout=30, trust_env=False) as http:
            await until(lambda: "Server is ready" in log.read_text())
            await gives("sum(up)", 4)
            await asyncio.gather(*(client.run("writer", "a") for _ in range(20)), client.run("clerk", "critical"))
            await client.run("clerk", "ask")
            await gives('sum(agent_message_rate_total{status="succeeded"})', 41)
            await gives('max(agent_session_active_count{status="waiting"})', 1)
            await gives('ALERTS{alertname="WaylineCriticalError",alertstate="firing",agent="clerk"}', 1)
            queries = shipped_queries()
            assert len(queries) > 30
            assert [query for query in queries if not await values(query)] == []
