"""The commands that work on the two stores themselves: replay and prune."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import click

from wayline.cli import output
from wayline.cli.output import count, say
from wayline.engine import replay as engine
from wayline.engine.replay.report import LISTED, Progress, Report
from wayline.settings import load_settings

_SHOWN = 50


@click.command()
@click.option("--verify", is_flag=True, help="Compare the database with the log, and exit 1 if they differ.")
@click.option("--repair", is_flag=True, help="Mend the rows that differ from the log.")
@output.json_option
def replay(verify: bool, repair: bool, as_json: bool) -> None:
    """Add to the database what it lacks of the log. It can be stopped and run again."""
    settings = load_settings()
    with _bars() as progress:
        if verify or repair:
            report = asyncio.run(engine.verify(settings, progress, repair=repair))
        else:
            report = asyncio.run(engine.replay(settings, progress))
    if as_json:
        output.print_json(report)
    else:
        _differences(report)
        say(f"{count(report.events, 'event')}, {count(report.found, 'difference')}.")
    if not report.ok:
        raise SystemExit(1)


def _differences(report: Report) -> None:
    for difference in report.differences[:_SHOWN]:
        say(output.one_line(f"{difference}{' (mended)' * difference.mended}"))
    if report.found > _SHOWN:
        say(f"… and {report.found - _SHOWN:,} more. --json lists up to {LISTED:,}.")


@contextmanager
def _bars() -> Iterator[Progress]:
    """One bar after another, as the work at hand changes."""
    with ExitStack() as bar:
        current, shown, advance = "", 0, None

        def show(work: str, done: int, total: int) -> None:
            nonlocal current, shown, advance
            if advance is None or work != current:
                bar.close()
                current, shown, advance = work, 0, bar.enter_context(output.progress(work, total))
            advance(done - shown, total=total)
            shown = done

        yield show
