"""Work on many tasks at once: a file of inputs, or all the failed tasks that match."""

import asyncio
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from typing import Any

import click

from wayline.cli import output
from wayline.cli.inputs import place, read_lines
from wayline.cli.results import EXIT_CODES, WAITING_PATIENCE
from wayline.client import AsyncClient
from wayline.core.errors import Invalid, Refused, WaylineError
from wayline.core.limits import MIB
from wayline.core.views import TaskView
from wayline.ids import new_id

_BATCH_TASKS = 1000
_BATCH_BYTES = 16 * MIB
_RETRIES_AT_ONCE = 50
Lines = list[tuple[int, dict[str, Any]]]


def submit_lines(agent: str, path: str, options: dict[str, Any], *, text: bool, wait: bool, as_json: bool) -> None:
    prefix = options.get("id") or new_id()
    lines = [
        (number, {**options, "agent": agent, "input": value, "id": f"{prefix}-{index}"})
        for index, (number, value) in enumerate(read_lines(path, text=text), 1)
    ]
    if not lines:
        raise Invalid(f"{place(path)} has no inputs. Put one on each line.")
    tasks = _store(list(_batches(lines)), place(path), prefix)
    output.say(f"Submitted {output.count(len(tasks), 'task')}.", "dim", err=True)
    if wait:
        tasks = asyncio.run(_wait_for(tasks))
    for task in tasks:
        if as_json:
            output.print_json(task, indent=0)
        elif wait:
            outcome = output.as_json(task.result, 0) if task.status == "completed" else output.one_line(task.where)
            output.say(f"{task.id}\t{task.status}\t{outcome}")
        else:
            output.say(task.id)
    if wait:
        counts = Counter(task.status for task in tasks)
        output.say(", ".join(f"{number:,} {status}" for status, number in counts.most_common()) + ".", "dim", err=True)
        raise click.exceptions.Exit(min((EXIT_CODES[status] for status in counts if status != "completed"), default=0))


def retry_all(tasks: list[TaskView]) -> list[TaskView | Refused]:
    """A task that cannot be retried, perhaps because somebody else just has, does not stop the others."""

    async def run() -> list[TaskView | Refused]:
        room = asyncio.Semaphore(_RETRIES_AT_ONCE)

        async def retry(task: TaskView) -> TaskView | Refused:
            async with room:
                try:
                    return await api.retry(task.id)
                except Refused as refusal:
                    return refusal
                finally:
                    advance()

        async with AsyncClient(patience=output.PATIENCE_SECONDS) as api:
            return await asyncio.gather(*map(retry, tasks))

    with output.progress("Retrying", len(tasks)) as advance:
        return asyncio.run(run())


def _batches(lines: Lines) -> Iterator[Lines]:
    start = size = 0
    for end, (_, task) in enumerate(lines, 1):
        size += len(task["input"])
        if end - start == _BATCH_TASKS or size >= _BATCH_BYTES or end == len(lines):
            yield lines[start:end]
            start, size = end, 0


def _store(batches: list[Lines], name: str, prefix: str) -> list[TaskView]:
    """A batch is taken whole or not at all. So that this holds for a file of many, all are checked first."""
    total, stored = sum(map(len, batches)), list[TaskView]()
    again = f"Run it again with --id {shlex.quote(prefix)} to submit only what is missing."
    with output.client() as api:
        try:
            with output.progress("Checking", total) as advance:
                for batch in batches if batches[1:] else ():
                    api.check_many(task for _, task in batch)
                    advance(len(batch))
            with output.progress("Submitting", total) as advance:
                for batch in batches:
                    stored += api.submit_many(task for _, task in batch)
                    advance(len(batch))
        except Refused as refusal:
            cause = re.sub(r"^tasks\[(\d+)\]", lambda found: f"{name}, line {batch[int(found[1])][0]}", str(refusal))
            done = f"The first {len(stored):,} tasks were" if stored else "Nothing was"
            raise WaylineError(f"{cause}\n{done} submitted.") from None
        except (WaylineError, KeyboardInterrupt) as error:
            raise WaylineError(
                f"{str(error) or 'Interrupted.'}\n{len(stored):,} of {total:,} are in. {again}"
            ) from None
    return stored


async def _wait_for(tasks: list[TaskView]) -> list[TaskView]:
    async def wait(task: TaskView) -> TaskView:
        task = await api.wait(task.id)
        advance()
        return task

    async with AsyncClient(patience=WAITING_PATIENCE) as api:
        with output.progress("Running", len(tasks)) as advance:
            return await asyncio.gather(*map(wait, tasks))
