"""The prune command."""

import asyncio
import re

import click

from wayline.cli import output
from wayline.engine import prune as engine
from wayline.settings import load_settings

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def _age(ctx: click.Context, param: click.Parameter, text: str) -> float:
    if not (found := re.fullmatch(r"([0-9]{1,5}(?:\.[0-9]+)?) ?([smhdwSHDW])", text.strip())):
        raise click.BadParameter(f"{text!r} is not an age. Write a number and s, m (minutes), h, d or w, as in 30d.")
    return float(found[1]) * _SECONDS[found[2].lower()]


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
