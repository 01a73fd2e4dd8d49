"""The production commands: migrate, api and worker."""

import logging
import os

import click

from wayline.cli.output import say

_log = logging.getLogger("wayline")


def _names(_: click.Context, __: click.Parameter, given: str | None) -> list[str]:
    return (given or "").replace(",", " ").split()


@click.command()
@click.option("--agents", callback=_names, help="Also make the inboxes of these agents, separated by commas.")
@click.option("--print", "only_print", is_flag=True, help="Change nothing. Print the topics and ACLs that Kafka needs.")
@click.option("--principal", default="User:wayline", show_default=True, help="Whom the printed ACLs are for.")
@click.option("--sources", callback=_names, help="Also print ACLs for these topics, which `app.source` reads.")
def migrate(agents: list[str], only_print: bool, principal: str, sources: list[str]) -> None:
    """Create or upgrade the database schema and the topics.

    A worker makes its agents' inboxes when it starts. Name them with --agents where it may not create topics.
    """
    from wayline.core.limits import check_agent_name
    from wayline.engine import setup
    from wayline.settings import load_settings

    agents = list(map(check_agent_name, agents))
    if only_print:
        from wayline.eventlog import grants
        from wayline.eventlog.cluster import Cluster

        servers = os.environ.get("WAYLINE_KAFKA_BOOTSTRAP_SERVERS") or "localhost:9092"
        unconnected = load_settings(database_url="postgresql://", kafka_bootstrap_servers=servers)
        say(grants.script(Cluster(unconnected), agents, principal, sources))
        if not agents:
            say("Each agent needs an inbox too. Add --agents a,b to print theirs.", "dim", err=True)
        return
    settings = load_settings()
    setup.migrate(settings, agents)
    say(f"Namespace {settings.namespace} is up to date.")


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", default=8000, show_default=True, type=click.IntRange(0, 65535))
def api(host: str, port: int) -> None:
    """Serve the REST API."""
    from wayline.api.server import Server
    from wayline.process import serve
    from wayline.settings import load_settings
    from wayline.telemetry import logs

    settings = load_settings()
    logs.configure(settings.log_format, settings.log_level)
    server = Server(settings, host, port)
    serve(server, lambda: _log.info("The API is ready at %s", server.url))


@click.command()
@click.argument("app")
@click.option("--agents", callback=_names, help="Run only these agents, separated by commas.")
@click.option("--metrics-port", type=click.IntRange(0, 65535), help="Serve /metrics, /healthz and /readyz here.")
@click.option("--metrics-host", default="127.0.0.1", show_default=True, help="Where that port listens, with no key.")
@click.option("--lifeline", type=int, hidden=True, help="A socket to `wayline dev`, without which this worker ends.")
def worker(app: str, agents: list[str], metrics_port: int | None, metrics_host: str, lifeline: int | None) -> None:
    """Run the agents of an app.

    APP is file.py or a module, with an optional :name.
    """
    from wayline.agents.loading import load_app
    from wayline.agents.worker import Worker
    from wayline.process import Lifeline, Stoppable, serve
    from wayline.settings import load_settings
    from wayline.telemetry import logs

    parent = None if lifeline is None else Lifeline(lifeline)
    settings = load_settings()
    logs.configure(settings.log_format or ("text" if parent else None), settings.log_level)
    running = Worker(load_app(app), settings, agents or None)
    running.watchdog.own_process()
    server: Stoppable = running
    if metrics_port is not None:
        from wayline.agents.worker.monitor import Monitored

        server = monitored = Monitored(running, metrics_host, metrics_port)
        _log.info("Metrics are at %s/metrics", monitored.url)

    def ready() -> None:
        names = ", ".join(running.agents)
        _log.info("Worker %s is ready with %s", running.id, names)
        if parent:
            parent.tell(names)

    serve(server, ready)
    if running.host.threads:
        # Their steps have been handed back, and Python would wait for these threads for ever.
        logging.shutdown()
        os._exit(0)
