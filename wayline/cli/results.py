"""What the commands that start or move a task print, and how they end."""

import shlex

import click

from wayline.cli import output
from wayline.cli.output import say
from wayline.core.views import TaskView

EXIT_CODES = {"failed": 3, "cancelled": 3, "waiting": 4}
"""After --wait. 1 is for a request that was refused or could not be made, and 2 for a wrong command line."""
WAITING_PATIENCE = 30.0
"""A wait outlasts a restart of the API."""

wait_option = click.option("--wait", is_flag=True, help="Wait until the task ends or needs a person; print its result.")


def report(task: TaskView, *, wait: bool, as_json: bool, new: bool = False) -> None:
    """Standard output gets what a script would keep: the result after a wait, else a new task's id."""
    if wait:
        task = waited(task)
    if as_json:
        output.print_json(task)
    elif wait and task.status == "completed":
        say(readable(task.result))
    elif new and not wait:
        say(task.id)
    else:
        say(f"{task.id}: {task.where}", output.COLOURS[task.status], err=wait)
        if advice := next_move(task):
            say(advice, "dim", err=True)
    if wait:
        raise click.exceptions.Exit(EXIT_CODES.get(task.status, 0))


def waited(task: TaskView) -> TaskView:
    with output.client(WAITING_PATIENCE) as api:
        try:
            return api.wait(task.id, timeout=3)
        except TimeoutError:
            say(f"Waiting for {task.id}: {api.get(task.id).where}", "dim", err=True)
            return api.wait(task.id)


def readable(value: object) -> str:
    return value if isinstance(value, str) else output.as_json(value)


def next_move(task: TaskView) -> str:
    """The command that moves a task which will not move by itself."""
    id = shlex.quote(task.id)
    if task.status == "failed":
        return f"Mend the cause, then: wayline retry {id}"
    for step in task.steps:
        if step.state == "asking":
            return f"Answer with: wayline answer {id} --step {step.step} ANSWER"
        if step.state == "receiving":
            return f"Send one with: wayline send {id} MESSAGE"
        if step.state == "held":
            return f"Raise it with: wayline budget {id} --tokens N --cost N"
    return ""
