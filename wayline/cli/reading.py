"""The commands that say where tasks are: status, tasks and events."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from wayline.cli import output
from wayline.cli.inputs import time_ago
from wayline.cli.output import COLOURS, Styled, paint, say
from wayline.cli.results import EXIT_CODES, WAITING_PATIENCE, waited
from wayline.core.errors import NotFound
from wayline.core.views import TaskView

if TYPE_CHECKING:
    from wayline.client import Client

_STATUSES = ["running", "waiting", "completed", "failed", "cancelled"]
_PAGE = 1000


@click.command()
@click.argument("id")
@click.option("--step", type=int, help="Show one step in full: its input, attempts and output.")
@click.option("--all", "everything", is_flag=True, help="Leave out no step, and cut no value short.")
@click.option("--wait", is_flag=True, help="First wait until the task ends or needs a person.")
@output.json_option
def status(id: str, step: int | None, everything: bool, wait: bool, as_json: bool) -> None:
    """Show where a task is, and its timeline."""
    from wayline.cli import waterfall
    from wayline.cli.glance import glance

    if wait:
        waited(glance(id, with_events=False)[0])
    task, happened = glance(id, with_events=step is not None or not as_json)
    past = waterfall.history(task, happened)
    if step is None and as_json:
        output.print_json(task)
    elif step is None:
        waterfall.show_task(task, past, everything=everything)
    elif step in past.steps:
        waterfall.show_step(past.steps[step], as_json=as_json)
    else:
        raise NotFound(f"Task {id!r} has no step {step}. Leave out --step to see its steps.")
    if wait:
        raise click.exceptions.Exit(EXIT_CODES.get(task.status, 0))


@click.command()
@click.option("--status", type=click.Choice(_STATUSES, case_sensitive=False))
@click.option("--agent", help="Only tasks that were submitted to this agent.")
@click.option(
    "--since", type=time_ago, metavar="TIME", help="Only tasks submitted since then, such as 2h or 2030-01-31."
)
@click.option("--until", type=time_ago, metavar="TIME", help="Only tasks submitted before then.")
@click.option("--limit", "-n", default=20, show_default=True, type=click.IntRange(0), help="0 lists them all.")
@output.json_option
def tasks(limit: int, as_json: bool, **which: Any) -> None:
    """List tasks, newest first."""
    from wayline.core.where import duration

    with output.client() as api:
        found = list(islice(matching(api, which, limit + 1 if limit else _PAGE), limit + 1 if limit else None))
    shown, now = found[: limit or None], datetime.now(UTC)
    if as_json:
        output.print_json({"tasks": shown, "more": len(found) > len(shown)})
        return
    if not shown:
        say("No task matches." if any(which.values()) else "No tasks yet. Start one with `wayline submit`.", err=True)
        return
    rows = [
        (t.id, t.agent, Styled(t.status, COLOURS[t.status]), duration((now - t.created_at).total_seconds()), t.where)
        for t in shown
    ]
    output.table(["id", "agent", "status", "age", "where"], rows, right=["age"])
    if len(found) > len(shown):
        say("There are more. See them with a larger --limit, or all with --limit 0.", "dim", err=True)


@click.command()
@click.argument("id")
@click.option("--follow", "-f", is_flag=True, help="Go on until the task ends, and print streamed text as it comes.")
@click.option("--after", default=0, type=click.IntRange(0), metavar="SEQ", help="Start after this event.")
@output.json_option
def events(id: str, follow: bool, after: int, as_json: bool) -> None:
    """Print a task's events, one a line."""
    with output.client() as api:
        api.get(id)
    with output.client(WAITING_PATIENCE) as api:
        print_events(api.events(id, after=after, follow=follow), as_json=as_json)


def matching(api: "Client", which: dict[str, Any], page_size: int = _PAGE) -> Iterator[TaskView]:
    cursor = None
    while True:
        page = api.tasks(limit=min(page_size, _PAGE), cursor=cursor, **which)
        yield from page.tasks
        if not (cursor := page.next):
            return


def print_events(items: Iterator[dict[str, Any]], *, as_json: bool = False) -> None:
    streaming = None
    for item in items:
        if as_json:
            output.print_json(item, indent=0)
            continue
        source = None if "seq" in item else (item.get("step"), item.get("attempt"), item.get("run"))
        if streaming and source != streaming:
            click.echo()
        if source:
            if source != streaming:
                click.echo(paint(output.safe("      step {}, attempt {}: ".format(*source)), "dim"), nl=False)
            chunk = item.get("chunk", "")
            click.echo(output.safe(chunk) if isinstance(chunk, str) else output.as_json(chunk, 0) + " ", nl=False)
        else:
            click.echo(_event_line(item))
        streaming = source
    if streaming:
        click.echo()


def _event_line(event: dict[str, Any]) -> str:
    parts = [f"step {event['step']}", event.get("agent", "")] if event.get("step", 0) > 0 else []
    if opened := [step.get("agent") or step["state"] for step in event.get("opened", ()) if "join" not in step]:
        parts.append("→ " + ", ".join(opened[:5]) + (f" and {len(opened) - 5:,} more" if opened[5:] else ""))
    if error := event.get("error") or event.get("failure"):
        parts.append(f"{error['type']}: {error['message']}")
    if "value" in event:
        parts.append("= " + output.as_json(event["value"], 0))
    status = event.get("status", "")
    time = datetime.fromtimestamp(event["at"]).strftime("%H:%M:%S.%f")[:-3]
    room = max((output.columns() or 240) - 42 - len(status), 20)
    detail = output.one_line(" ".join(filter(None, parts)), room)
    kind = paint(f"{output.safe(event['type']):<17}", "red" if error else "bold")
    return f"{event['seq']:>4}  {paint(time, 'dim')}  {kind}  {detail}  {paint(status, COLOURS.get(status))}".rstrip()
