"""The production commands: migrate, api and worker."""

import logging
import os

import click

from wayline.settings import load_settings

_log = logging.getLogger("wayline")


@click.command()
def migrate() -> None:
    """Create or upgrade the database schema and the topics."""
    from wayline.engine import setup

    settings = load_settings()
    setup.migrate(settings)
    click.echo(f"Namespace {settings.namespace} is up to date.")


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", default=8000, show_default=True, type=click.IntRange(0, 65535))
def api(host: str, port: int) -> None:
    """Serve the REST API."""
    from wayline.api.server import Server
    from wayline.process import serve

    server = Server(load_settings(), host, port)
    serve(server, lambda: _log.info("The API is ready at %s", server.url))


@click.command()
@click.argument("app")
@click.option("--agents", help="Run only these agents, separated by commas.")
def worker(app: str, agents: str | None) -> None:
    """Run the agents of APP: file.py or a module, with an optional :name."""
    from wayline.agents.loading import load_app
    from wayline.agents.worker import Worker
    from wayline.process import serve

    settings = load_settings()
    running = Worker(load_app(app), settings, agents.replace(",", " ").split() if agents else None)
    serve(running, lambda: _log.info("Worker %s is ready with %s", running.id, ", ".join(running.agents)))
    if running.host.threads:
        # Their steps have been handed back, and Python would wait for these threads for ever.
        logging.shutdown()
        os._exit(0)
