"""`wayline submit`."""

from typing import Any

import click

from wayline.cli import output
from wayline.cli.inputs import amount, duration, read_value, text_option, time_ahead
from wayline.cli.results import report, wait_option
from wayline.core.errors import Invalid


@click.command()
@click.argument("agent")
@click.argument("input", required=False)
@click.option("--file", "-f", metavar="PATH", help="Read the input from a file, like @PATH.")
@click.option("--lines", "--jsonl", is_flag=True, help="Start a task for each line of a file or of standard input.")
@text_option
@click.option("--id", help="The task's id, so that submitting again starts nothing. With lines: ID-1, ID-2...")
@wait_option
@click.option("--delay", type=duration, help="Start after this long, such as 30s or 5m.")
@click.option(
    "--deadline", type=time_ahead, metavar="TIME", help="Fail unless ended within this long, or by this time."
)
@click.option("--max-tokens", type=click.IntRange(0), help="Pause the task once it has used this many tokens.")
@click.option("--max-cost", type=amount, help="Pause the task once it has cost this much.")
@output.json_option
def submit(
    agent: str,
    input: str | None,
    file: str | None,
    lines: bool,
    text: bool,
    wait: bool,
    max_tokens: int | None,
    max_cost: float | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Start a task, and print its id.

    INPUT is JSON, plain text, @FILE, or - for standard input. A .json file is read as JSON, a .jsonl or .ndjson file
    as one task a line, and any other as text.

    \b
      wayline submit writer "the moon" --wait
      wayline submit writer '{"topic": "the moon"}' --id moon
      wayline submit writer @topics.jsonl
    """
    source = input if file is None else file
    if source is None or (input is not None and file is not None):
        raise click.UsageError("Give one input: JSON, plain text, @FILE, or - for standard input.")
    options = {name: value for name, value in given.items() if value is not None}
    if max_tokens is not None or max_cost is not None:
        options["budget"] = {"tokens": max_tokens, "cost": max_cost}
    named = file is not None or (source.startswith("@") and not text)
    if lines or (named and source.lower().endswith((".jsonl", ".ndjson"))):
        from wayline.cli.batches import submit_lines

        return submit_lines(agent, file or source.removeprefix("@"), options, text=text, wait=wait, as_json=as_json)
    value = read_value(source, text=text, file=file is not None)
    with output.client() as api:
        try:
            task = api.submit(agent, value, **options)
        except Invalid as refusal:
            # 2030 and true are JSON, but to an agent that takes only text they were meant as text.
            if refusal.field != "input" or bytes(value) != source.encode() or source[0] in '{["':
                raise
            try:
                task = api.submit(agent, source, **options)
            except Invalid:
                raise refusal from None
    return report(task, wait=wait, as_json=as_json, new=True)
