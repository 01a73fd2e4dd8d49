"""What the commands share for printing. Users' text stays text: no control character or markup in it has an effect.

rich and the client are imported on use, so that `wayline --help` and short commands start quickly.
"""

import re
import shutil
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from wayline.core.text import safe as safe

if TYPE_CHECKING:
    from wayline.client import Client

PATIENCE_SECONDS = 2.0
"""Somebody at a terminal would rather hear that the API is down than wait for it."""
COLOURS = {
    "completed": "green",
    "done": "green",
    "running": "cyan",
    "waiting": "yellow",
    "asking": "yellow",
    "receiving": "yellow",
    "held": "yellow",
    "failed": "red",
    "cancelled": "magenta",
    "stopping": "magenta",
}

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


class Styled(NamedTuple):
    """A table's cell in a colour of click's, or "dim"."""

    text: str
    style: str | None


def one_line(text: object, limit: int | None = None) -> str:
    line = re.sub("[\n\t]+", " ", safe(text))
    return line if limit is None or len(line) <= limit else line[: max(limit - 1, 0)] + "…"


def paint(text: str, style: str | None) -> str:
    """Colour text that is safe already. `click.echo` takes the colour out again where it is not a terminal."""
    if not style or not text:
        return text
    return click.style(text, **{style: True}) if style in ("dim", "bold") else click.style(text, fg=style)


def say(text: object = "", style: str | None = None, *, err: bool = False) -> None:
    click.echo(paint(safe(text), style), err=err)


def as_json(value: Any, indent: int = 2) -> str:
    """Takes msgspec's structs too. With `indent` 0 it is one line."""
    import msgspec

    return safe(msgspec.json.format(msgspec.json.encode(value), indent=indent).decode())


def print_json(value: Any, indent: int = 2) -> None:
    click.echo(as_json(value, indent))


def columns() -> int | None:
    """The terminal's width. Output to a file or a pipe has none, and is never cut."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, right: Collection[str] = ()) -> None:
    """Print a line a row. `right` names the columns of numbers. On a terminal the last column is cut to fit."""
    for line in table_lines(headers, rows, right=right):
        click.echo(line)


def table_lines(headers: Sequence[str], rows: Iterable[Sequence[object]], *, right: Collection[str] = ()) -> list[str]:
    cells = [[Styled(header.upper(), "dim") for header in headers], *([_cell(cell) for cell in row] for row in rows)]
    widths = [max(_width(row[index].text) for row in cells) for index in range(len(headers))]
    limit = columns()
    room = limit and max(limit - sum(widths[:-1]) - 2 * len(widths[:-1]), 10)
    lines = []
    for row in cells:
        row[-1] = Styled(one_line(row[-1].text, room), row[-1].style)
        parts = []
        for header, width, (text, style) in zip(headers, widths, row, strict=True):
            gap = " " * (width - _width(text))
            parts.append(gap + paint(text, style) if header in right else paint(text, style) + gap)
        lines.append("  ".join(parts).rstrip())
    return lines


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """A bar on standard error, if that is a terminal. Call what it yields as `advance(n)` or `advance(n, total=m)`."""
    if not sys.stderr.isatty():
        yield lambda count=1, total=None: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    parts = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    with Progress(*parts, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        job = bar.add_task(one_line(label), total=total)
        yield lambda count=1, total=None: bar.update(job, advance=count, total=total)


def client(patience: float = PATIENCE_SECONDS) -> "Client":
    """Use it as `with client() as api:`."""
    from wayline.client import Client

    return Client(patience=patience)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _cell(value: object) -> Styled:
    text, style = value if isinstance(value, Styled) else ("" if value is None else value, None)
    return Styled(one_line(text), style)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
