"""The commands that show the registry: agents and workers."""

import time

import click

from wayline.cli import output
from wayline.cli.output import Styled
from wayline.core.where import duration


@click.command()
@output.json_option
def agents(as_json: bool) -> None:
    """List the agents, with their workers, load, queue and lag."""
    with output.client() as api:
        found = api.agents()
    if as_json:
        return output.print_json(found)
    if not found:
        return output.say("No agent has been published. Start a worker with `wayline worker APP`.")
    rows = [
        (
            agent.name,
            ", ".join(str(each.version) for each in agent.versions if each.workers) or agent.version,
            Styled(str(len(agent.workers)), None if agent.workers else "red"),
            f"{agent.running:,}/{agent.concurrency:,}",
            f"{agent.queued:,}",
            "" if agent.oldest_queued_seconds is None else duration(agent.oldest_queued_seconds),
            "?" if agent.lag is None else f"{agent.lag:,}",
            ", ".join(agent.capabilities),
            agent.description.partition("\n")[0],
        )
        for agent in found
    ]
    numbers = ("workers", "running", "queued", "oldest", "lag")
    return output.table(("agent", "version", *numbers, "capabilities", "description"), rows, right=numbers)


@click.command()
@output.json_option
def workers(as_json: bool) -> None:
    """List the live workers."""
    with output.client() as api:
        found = api.workers()
    if as_json:
        return output.print_json(found)
    if not found:
        return output.say("No worker is alive. Start one with `wayline worker APP`.")
    rows = [
        (
            worker.id,
            duration(time.time() - worker.started_at.timestamp()),
            f"{sum(load.running for load in worker.agents.values()):,}",
            f"{sum(load.claimed for load in worker.agents.values()):,}",
            ", ".join(name if load.version == 1 else f"{name}@{load.version}" for name, load in worker.agents.items()),
        )
        for worker in found
    ]
    numbers = ("up", "running", "claimed")
    return output.table(("worker", *numbers, "agents"), rows, right=numbers)
