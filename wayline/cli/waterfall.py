"""Draws a task's timeline: a row for each message, with a bar for its time in the queue and its time running."""

import textwrap
import time
from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Any, NamedTuple

import click
import msgspec
from msgspec import Raw

from wayline.cli import output
from wayline.cli.output import COLOURS, Styled, count, one_line, paint, say
from wayline.cli.results import next_move, readable
from wayline.core.events import read_event
from wayline.core.state import Usage
from wayline.core.timeline import Attempt, StepLine, Timeline, timeline
from wayline.core.values import decode, encode
from wayline.core.views import TaskView, UsageView
from wayline.core.where import duration

_HEADERS = ["step", "from", "to", "queued", "ran", "tokens", "cost", "timeline", "outcome"]
_SPENT = ("tokens", "cost")
_ENDS = 15
"""Of a long task, the first and last this many steps are shown, and as many that failed or are open."""
_VALUE_LINES = 30
_WAITS = {"asking": "waiting for an answer", "receiving": "waiting for a message"}


class _Axis(NamedTuple):
    start: float
    end: float
    width: int

    def bar(self, queued: float, started: float | None, ended: float) -> str:
        first = min(self._cell(queued), self.width - 1)
        if started is None:
            return " " * first + "░" * max(self._cell(ended) - first, 1)
        middle = min(max(self._cell(started), first), self.width - 1)
        return " " * first + "░" * (middle - first) + "█" * max(self._cell(ended) - middle, 1)

    def _cell(self, moment: float) -> int:
        return round(min(max((moment - self.start) / max(self.end - self.start, 1e-6), 0), 1) * self.width)


def history(task: TaskView, events: Iterable[dict[str, Any]]) -> Timeline:
    """The timeline as it was when `task` was read."""
    known = takewhile(lambda event: event["seq"] <= task.seq, events)
    return timeline((read_event(encode(event)) for event in known), task.steps)


def show_task(task: TaskView, past: Timeline, *, everything: bool = False) -> None:
    show_timeline(task, past, everything=everything)
    limit = None if everything else _VALUE_LINES
    if task.state:
        _section("State", output.as_json(task.state), limit)
    for step in [step for step in task.steps if step.state == "asking"][: None if everything else _ENDS]:
        _section(f"Question of step {step.step}", readable(step.question), limit)
    if task.error:
        _section("Error", task.error.traceback or f"{task.error.type}: {task.error.message}", None)
    if task.status == "completed":
        _section("Result", readable(task.result), limit)
    if advice := next_move(task):
        say(f"\n{advice}", "dim")


def show_timeline(task: TaskView, past: Timeline, *, everything: bool = False) -> None:
    click.echo(f"{paint(one_line(task.id), 'bold')}  {paint(one_line(task.where), COLOURS[task.status])}")
    facts = [
        count(task.summary.messages, "message"),
        f"{duration(task.summary.queued_seconds)} queued",
        f"{duration(task.summary.running_seconds)} running",
        _usage(task.usage),
        f"{duration(time.time() - task.created_at.timestamp())} ago",
        f"from task {task.origin.task}" if task.origin else "",
    ]
    say(" · ".join(filter(None, facts)) + "\n", "dim")
    end = max(time.time(), past.updated_at) if task.status in ("running", "waiting") else past.updated_at
    axis = _Axis(past.started_at, end, min(max(((output.columns() or 120) - 60) // 2, 8), 30))
    lines = list(past.steps.values())
    chosen = set(range(len(lines))) if everything or len(lines) <= 3 * _ENDS else _notable(lines)
    rows: list[list[object]] = []
    for index, line in enumerate(lines):
        if index in chosen:
            rows += _rows(line, past, axis)
        elif index - 1 in chosen:
            rows.append(["⋮", *[""] * (len(_HEADERS) - 1)])
    used = [index for index, name in enumerate(_HEADERS) if name not in _SPENT or any(row[index] for row in rows)]
    cells = ([row[index] for index in used] for row in rows)
    output.table([_HEADERS[index] for index in used], cells, right=["step", "queued", "ran", *_SPENT])
    if hidden := len(lines) - len(chosen):
        say(f"{count(hidden, 'step')} not shown. See them with --all.", "dim")


def show_step(line: StepLine, *, as_json: bool) -> None:
    values = {"input": line.input, "kept": line.kept, "output": line.output}
    if as_json:
        output.print_json({name: _or_null(value) for name, value in msgspec.structs.asdict(line).items()})
        return
    title = one_line(f"Step {line.step}: {_names(line.senders)} → {line.receiver}")
    click.echo(f"{paint(title, 'bold')}  {paint(line.state, COLOURS.get(line.state))}")
    for name, value in values.items():
        if value:
            _section(name.title(), readable(decode(value)), None)
    for attempt in line.attempts:
        queued, ran = _times(attempt, time.time())
        facts = [attempt.ending or "running", queued and f"{queued} queued", ran and f"{ran} running"]
        details = [", ".join(filter(None, [*facts, _usage(attempt.usage)]))]
        details += [f"recorded {call.name} = {_preview(call.value)}" for call in attempt.calls]
        details.append(attempt.error.traceback or attempt.error.message if attempt.error else attempt.note)
        _section(f"Attempt {attempt.number} on {attempt.worker}", "\n".join(details), None)


def _or_null(value: object) -> object:
    return None if isinstance(value, Raw) and not value else value


def _notable(lines: list[StepLine]) -> set[int]:
    unfinished = [index for index, line in enumerate(lines) if line.state not in ("done", "cancelled")]
    unfinished.sort(key=lambda index: lines[index].state in ("queued", "held"))
    return {*range(_ENDS), *unfinished[:_ENDS], *range(len(lines) - _ENDS, len(lines))}


def _rows(line: StepLine, past: Timeline, axis: _Axis) -> Iterator[list[object]]:
    """A row for each attempt, and one for a wait that no attempt has ended."""
    label: list[object] = [line.step, Styled(_names(line.senders, 28), "dim"), Styled(line.receiver, "bold")]
    attempts = line.attempts if len(line.attempts) <= _ENDS else line.attempts[-3:]
    if skipped := len(line.attempts) - len(attempts):
        yield [*label, *[""] * 5, Styled(f"{count(skipped, 'earlier run')}: see --step {line.step}", "dim")]
        label = ["", "", ""]
    for attempt in attempts:
        outcome = _ending(attempt, line, past)
        bar = axis.bar(attempt.queued_at, attempt.started_at, attempt.ended_at or axis.end)
        tokens, cost = attempt.usage.tokens, attempt.usage.cost
        spent = [f"{tokens:,}" if tokens else "", f"{cost:.4g}" if cost else ""]
        yield [*label, *_times(attempt, axis.end), *spent, Styled(bar, outcome.style or "green"), outcome]
        label = ["", "", ""]
    if not attempts or (attempts[-1].ending in ("retried", "postponed", "stale", "interrupted")):
        start, end = attempts[-1].ended_at or line.opened_at if attempts else line.opened_at, line.closed_at or axis.end
        text = _preview(line.output) if line.output else _WAITS.get(line.state, line.state)
        colour = "dim" if line.output else COLOURS.get(line.state)
        bar = axis.bar(start, None, end)
        yield [
            *label,
            duration(end - start),
            *[""] * 3,
            Styled(bar, colour),
            Styled(text, None if line.output else colour),
        ]


def _times(attempt: Attempt, now: float) -> tuple[str, str]:
    if attempt.started_at is None:
        return "", ""
    return duration(attempt.started_at - attempt.queued_at), duration((attempt.ended_at or now) - attempt.started_at)


def _ending(attempt: Attempt, line: StepLine, past: Timeline) -> Styled:
    if attempt.error:
        text = f"attempt {attempt.number}: {attempt.error.type}: {attempt.error.message}"
        return Styled(text, "red" if attempt.ending == "failed" else "yellow")
    if attempt.ending is None:
        return Styled(f"{line.state} on {attempt.worker}", COLOURS.get(line.state, "cyan"))
    if attempt.ending != "settled":
        return Styled(": ".join(filter(None, [attempt.ending, attempt.note])), "yellow")
    if line.output:
        return Styled(_preview(line.output), None)
    sent = _names(list(dict.fromkeys(past.steps[number].receiver for number in line.sent)))
    many = f" ({len(line.sent):,} steps)" if len(line.sent) > 3 else ""
    return Styled(f"→ {sent}{many}" if sent else "done", None)


def _names(names: list[str], limit: int = 60) -> str:
    joined = ", ".join(names)
    return joined if len(joined) <= limit or len(names) == 1 else f"{names[0]} and {len(names) - 1} more"


def _usage(usage: Usage | UsageView) -> str:
    parts = [count(usage.tokens, "token") if usage.tokens else "", f"cost {usage.cost:.4g}" if usage.cost else ""]
    return ", ".join(filter(None, parts))


def _preview(value: Raw) -> str:
    return one_line(bytes(memoryview(value)[:400]).decode(errors="ignore"), 80)


def _section(title: str, text: str, limit: int | None) -> None:
    lines = output.safe(text).rstrip().split("\n")
    shown = [one_line(line, 2000) for line in lines[:limit]] if limit else lines
    say(f"\n{title}", "bold")
    click.echo(textwrap.indent("\n".join(shown), "  "))
    if len(shown) < len(lines):
        say(f"  {count(len(lines) - len(shown), 'more line')}. See them with --all or --json.", "dim")
