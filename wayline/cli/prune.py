"""The prune command."""

import asyncio

import click

from wayline.cli import inputs, output
from wayline.engine import prune as engine
from wayline.settings import load_settings

_CENTURY = 100 * 365 * 86_400


def _age(ctx: click.Context, param: click.Parameter, text: str) -> float:
    # Elsewhere a bare number is seconds. Somebody who meant days would lose nearly every task.
    if not text.strip()[-1:].isalpha():
        raise click.BadParameter(f"{text!r} has no unit. Write it as 30d, 12h or 5m.")
    return min(inputs.duration(text), _CENTURY)


@click.command()
@click.option("--older-than", required=True, callback=_age, metavar="AGE", help="Time since the last change, as 30d.")
@click.option(
    "--status",
    "statuses",
    multiple=True,
    type=click.Choice(engine.FINISHED, case_sensitive=False),
    help="Only tasks with this status. It may be repeated.",
)
@click.option("--dry-run", is_flag=True, help="Count them, and delete nothing.")
@output.json_option
def prune(older_than: float, statuses: tuple[str, ...], dry_run: bool, as_json: bool) -> None:
    """Delete old finished tasks from the database. Their events stay on the log."""
    settings = load_settings()
    with output.progress("Pruning") as advance:
        work = engine.prune(settings, older_than, statuses or engine.FINISHED, dry_run=dry_run, advance=advance)
        total = asyncio.run(work)
    if as_json:
        output.print_json({"tasks": total, "deleted": not dry_run})
    else:
        output.say(f"{'Would delete' if dry_run else 'Deleted'} {output.count(total, 'task')}.")
