"""The commands that bring their own Kafka and Postgres: dev and demo."""

from pathlib import Path
from typing import Any

import click

from wayline.address import DEV_ENV
from wayline.cli import output
from wayline.cli.output import paint, safe, say
from wayline.core.views import TaskView


def note(message: str) -> None:
    say(message, "dim", err=True)


@click.command()
@click.argument("app", required=False)
@click.option("--data-dir", default=DEV_ENV.parent, show_default=True, type=click.Path(file_okay=False, path_type=Path))
@click.option("--port", default=8000, show_default=True, type=click.IntRange(0, 65535), help="The API's port.")
def dev(app: str | None, data_dir: Path, port: int) -> None:
    """Run Kafka, Postgres, the API and a worker.

    APP is file.py or a module, with an optional :name. Its worker restarts when a Python file beside it changes.
    Data survives restarts. If WAYLINE_DATABASE_URL and WAYLINE_KAFKA_BOOTSTRAP_SERVERS are set, those servers are used.
    """
    from wayline.agents.loading import app_folder
    from wayline.local.dev import Together, local_api
    from wayline.local.reloader import Reloader
    from wayline.process import serve
    from wayline.telemetry import logs

    workers = [Reloader(app, app_folder(app), note)] if app else []
    with local_api(data_dir, port, note) as api:
        env = data_dir / DEV_ENV.name
        elsewhere = "" if env.resolve() == DEV_ENV.resolve() else "  (export these for the other commands)"
        rows = {
            "API": api.url,
            "Dashboard": f"{api.url}/ui",
            "API docs": f"{api.url}/docs",
            "Kafka": api.settings.kafka_bootstrap_servers,
            "Settings": f"{env}{elsewhere}",
            "Agents": "none here; run `wayline worker APP`, or `wayline dev APP`",
        }

        def ready() -> None:
            for worker in workers:
                rows["Agents"] = worker.agents
            click.echo(f"\n{paint('Wayline is ready.', 'green')} {paint('Ctrl-C stops it.', 'dim')}\n")
            for name, value in rows.items():
                click.echo(f"  {paint(f'{name:<10}', 'dim')} {safe(value)}")
            click.echo()

        logs.configure(api.settings.log_format or "text", api.settings.log_level)
        serve(Together(api, *workers), ready)


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--model", metavar="NAME", help="Research documents with this model, such as openai:gpt-4o-mini.")
@click.option("--question", help="With --model: what to find out.")
@output.json_option
def demo(paths: tuple[Path, ...], model: str | None, question: str | None, as_json: bool) -> None:
    """Review Python code with three agents at once.

    It starts everything, reviews PATHS (files or folders) or a bundled sample, and shows the timeline and the verdict.
    No API key is needed. At a terminal it then serves the dashboard until Ctrl-C. Nothing is left running.

    With --model, a researcher, a writer and a reviewer answer a question from the text files in PATHS
    or from a sample, and you sign the answer off.
    """
    from wayline.cli import waterfall
    from wayline.cli.research import run_research, show_report
    from wayline.cli.results import EXIT_CODES
    from wayline.cli.verdict import show_verdict
    from wayline.demo import Verdict, app, review
    from wayline.demo.sources import read_sources
    from wayline.local.dev import run_once

    def show(task: TaskView, events: list[dict[str, Any]]) -> None:
        if as_json:
            return output.print_json(task)
        if task.status != "completed":
            return waterfall.show_task(task, waterfall.history(task, events))
        click.echo()
        waterfall.show_timeline(task, waterfall.history(task, events))
        if model:
            return show_report(task)
        show_verdict(Verdict.model_validate(task.result))
        return note("\nNext: `wayline demo FILE.py` reviews your code, and `wayline dev APP` runs your own agents.")

    if model is not None:
        task = run_research(model, paths, question, note, show)
    elif question:
        raise click.UsageError("--question needs a model to answer it. Add --model NAME.")
    else:
        task = run_once(app, review.name, {"files": read_sources(paths)}, note, show)
    raise click.exceptions.Exit(EXIT_CODES.get(task.status, 0))
