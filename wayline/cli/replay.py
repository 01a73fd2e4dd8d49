"""The replay command."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import click

from wayline.cli import output
from wayline.cli.output import count, say
from wayline.core.limits import check_id
from wayline.engine import replay as engine
from wayline.engine.replay.report import LISTED, Progress, Report
from wayline.settings import load_settings

_SHOWN = 50


@click.command()
@click.option("--verify", is_flag=True, help="Compare the database with the log, and exit 1 if they differ.")
@click.option("--repair", is_flag=True, help="Mend the rows that differ from the log.")
@click.option("--to-log", is_flag=True, help="Write every event of the database to the log again.")
@click.option("--task", metavar="ID", help="Show this task as the log has it, and change nothing.")
@click.option("--until", metavar="SEQ", type=click.IntRange(1), help="With --task: as it was after this event.")
@output.json_option
def replay(verify: bool, repair: bool, to_log: bool, task: str | None, until: int | None, as_json: bool) -> None:
    """Add to the database what it lacks of the log. It can be stopped and run again."""
    if (verify or repair) + to_log + (task is not None) > 1:
        raise click.UsageError("Give only one of --verify, --repair, --to-log and --task.")
    if until is not None and task is None:
        raise click.UsageError("--until shows one task's past; the database is never rewound. Add --task ID.")
    settings = load_settings()
    if task is not None:
        with _bars() as progress:
            view = asyncio.run(engine.past(settings, check_id(task), until, progress))
        if not as_json:
            say(output.one_line(f"Task {view.id} after event {view.seq}: {view.where}"), "bold")
        output.print_json(view)
        return
    with _bars() as progress:
        if verify or repair:
            report = asyncio.run(engine.verify(settings, progress, repair=repair))
        else:
            report = asyncio.run((engine.to_log if to_log else engine.replay)(settings, progress))
    if as_json:
        output.print_json(report)
    else:
        _differences(report)
        say(f"Wrote {count(report.added, 'event')} to the log." if to_log else _summary(report, verify, repair))
    if not report.ok:
        raise SystemExit(1)


def _summary(report: Report, verify: bool, repair: bool) -> str:
    read, found = f"Read {count(report.events, 'event')}", count(report.found, "difference")
    if verify or repair:
        pending = f" ({count(report.pending, 'event')} not yet on the log)" if report.pending else ""
        done = f"{read} and compared {count(report.tasks, 'task')}{pending}."
    else:
        done = f"{read} and added {report.added:,} to the database."
    if not report.found:
        return f"{done} The log and the database agree." if verify or repair else done
    if not repair:
        return f"{done} Found {found}: `wayline replay --repair` mends what the log can put right."
    rest = "" if report.ok else " For the rest, see docs/recovery.md."
    return f"{done} Mended {report.mended:,} of {found}.{rest}"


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
