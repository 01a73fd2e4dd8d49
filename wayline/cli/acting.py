"""The commands that act on a task: answer, send, cancel, retry, fork, budget and delete."""

from datetime import datetime
from typing import Any

import click

from wayline.cli import output
from wayline.cli.inputs import amount, read_value, text_option, time_ago
from wayline.cli.output import count, say
from wayline.cli.reading import matching
from wayline.cli.results import report, wait_option
from wayline.core.errors import Conflict, Refused
from wayline.core.views import StepView, TaskView

_TRUTH = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}
_STEP = click.IntRange(1)


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("id")
@click.argument("words", nargs=-1, required=True, metavar="[STEP] ANSWER")
@click.option("--step", type=_STEP, help="Which question, when several are open.")
@text_option
@wait_option
@output.json_option
def answer(id: str, words: tuple[str, ...], step: int | None, text: bool, wait: bool, as_json: bool) -> None:
    """Answer a task's question.

    ANSWER is JSON, plain text, @FILE or -. A question of yes or no also takes yes and no.
    """
    *before, given = words
    if given.startswith("--") or (before and (step or before[1:] or not before[0].isdecimal())):
        raise click.UsageError(f"{' '.join(words)!r} is not one answer. Check the options, and quote the answer.")
    with output.client() as api:
        question = _question(api.get(id), int(before[0]) if before else step)
        kind = question.answer_schema.get("type") if isinstance(question.answer_schema, dict) else None
        if kind == "boolean" and given.lower() in _TRUTH:
            value: object = _TRUTH[given.lower()]
        else:
            value = read_value(given, text=text or (kind == "string" and not given.startswith(("@", '"'))))
        task = api.answer(id, question.step, value)
    report(task, wait=wait, as_json=as_json)


@click.command()
@click.argument("id")
@click.argument("message")
@click.option("--id", "message_id", help="The message's id, so that sending it again is one message.")
@text_option
@wait_option
@output.json_option
def send(id: str, message: str, message_id: str | None, text: bool, wait: bool, as_json: bool) -> None:
    """Send a message to a task.

    MESSAGE is JSON, plain text, @FILE or -. It is kept until the task receives it.
    """
    with output.client() as api:
        task = api.send(id, read_value(message, text=text), message_id=message_id)
    report(task, wait=wait, as_json=as_json)


@click.command()
@click.argument("id")
@output.json_option
def cancel(id: str, as_json: bool) -> None:
    """Stop a task."""
    with output.client() as api:
        report(api.cancel(id), wait=False, as_json=as_json)


@click.command()
@click.argument("id", required=False)
@click.option("--all", "everything", is_flag=True, help="Every failed task.")
@click.option("--agent", help="Failed tasks that were submitted to this agent, or failed in it.")
@click.option("--since", type=time_ago, metavar="TIME", help="Tasks that failed since then, such as 2h or 2030-01-31.")
@click.option("--error", metavar="TEXT", help="Failed tasks with this in their error's type or message, in any case.")
@click.option("--dry-run", is_flag=True, help="List the tasks that match, and retry none.")
@wait_option
@output.json_option
def retry(id: str | None, everything: bool, dry_run: bool, wait: bool, as_json: bool, **which: Any) -> None:
    """Resume a failed task, or all that match."""
    many = everything or any(which.values())
    if many == (id is not None) or (wait if many else dry_run):
        raise click.UsageError(
            "Give a task's id, perhaps with --wait; or choose tasks with --agent, --since, --error or --all."
        )
    with output.client() as api:
        if id is not None:
            return report(api.retry(id), wait=wait, as_json=as_json)
        failed = [task for task in matching(api, {"status": "failed"}) if _matches(task, **which)]
    from wayline.cli.batches import retry_all

    outcomes = list[TaskView | Refused](failed) if dry_run else retry_all(failed)
    tasks = [outcome for outcome in outcomes if isinstance(outcome, TaskView)]
    if as_json:
        output.print_json({"tasks": tasks})
    else:
        for task in tasks if dry_run else ():
            say(f"{task.id}: {task.where}")
        say(f"{'Would retry' if dry_run else 'Retried'} {count(len(tasks), 'task')}.")
    if refusals := [str(outcome) for outcome in outcomes if isinstance(outcome, Refused)]:
        raise Conflict("\n".join([f"{count(len(refusals), 'task')} could not be retried:", *refusals[:10]]))
    return None


@click.command()
@click.argument("id")
@click.argument("position", required=False, type=_STEP, metavar="STEP")
@click.option("--step", type=_STEP, help="The same as STEP.")
@click.option("--input", help="In place of the step's input: JSON, plain text, @FILE or -.")
@click.option("--id", "fork_id", help="The new task's id.")
@text_option
@wait_option
@output.json_option
def fork(
    id: str,
    position: int | None,
    step: int | None,
    input: str | None,
    fork_id: str | None,
    text: bool,
    wait: bool,
    as_json: bool,
) -> None:
    """Start a new task from one step of another.

    It has the state that the task had at that step. `wayline status ID` shows the steps' numbers.
    """
    if not (step := step or position):
        raise click.UsageError("Give the step to start from. `wayline status ID` shows their numbers.")
    changed = [] if input is None else [read_value(input, text=text)]
    with output.client() as api:
        task = api.fork(id, step, *changed, fork_id=fork_id)
    report(task, wait=wait, as_json=as_json, new=True)


@click.command()
@click.argument("id")
@click.option("--tokens", "--max-tokens", type=click.IntRange(0), help="The limit on tokens, those used included.")
@click.option("--cost", "--max-cost", type=amount, help="The limit on cost, what is spent included.")
@click.option("--lift", is_flag=True, help="Lift the limits that are not given.")
@output.json_option
def budget(id: str, tokens: int | None, cost: float | None, lift: bool, as_json: bool) -> None:
    """Show or change what a task may spend."""
    with output.client() as api:
        task = api.get(id)
        if lift or tokens is not None or cost is not None:
            if task.budget and not lift:
                tokens = task.budget.tokens if tokens is None else tokens
                cost = task.budget.cost if cost is None else cost
            task = api.set_budget(id, tokens=tokens, cost=cost)
    report(task, wait=False, as_json=as_json)
    if not as_json:
        limits = (task.budget.tokens, task.budget.cost) if task.budget else (None, None)
        rows = [
            (name, f"{used:,.10g}", "none" if limit is None else f"{limit:,.10g}")
            for name, used, limit in zip(("tokens", "cost"), (task.usage.tokens, task.usage.cost), limits, strict=True)
        ]
        output.table(["", "used", "limit"], rows, right=["used", "limit"])


@click.command()
@click.argument("id")
def delete(id: str) -> None:
    """Remove a finished task from the database.

    Its id stays taken, and its events stay on the log.
    """
    with output.client() as api:
        api.delete(id)
    say(f"Deleted {id}.")


def _question(task: TaskView, step: int | None) -> StepView:
    asking = [open for open in task.steps if open.state == "asking"]
    chosen = [open for open in asking if step in (None, open.step)]
    if len(chosen) == 1:
        return chosen[0]
    if not asking:
        raise Conflict(f"Task {task.id!r} has no open question: {task.where}. See it with `wayline status`.")
    cause = "has several open questions" if chosen else f"asks nothing at step {step}"
    listed = "".join(f"\n  {q.step}: {output.one_line(output.as_json(q.question, 0), 100)}" for q in asking[:20])
    raise Conflict(f"Task {task.id!r} {cause}. Choose one of these with --step:{listed}")


def _matches(task: TaskView, agent: str | None, since: datetime | None, error: str | None) -> bool:
    return (
        task.error is not None
        and (not agent or agent in (task.agent, task.error.agent))
        and (not since or task.updated_at >= since)
        and (not error or error.casefold() in f"{task.error.type}: {task.error.message}".casefold())
    )
