"""`wayline demo --model`: shows the models' words as they come, and asks for the sign-off."""

import asyncio
import os
import threading
from collections.abc import Sequence
from contextlib import aclosing, suppress
from pathlib import Path

import click

from wayline.cli.output import paint, safe, say
from wayline.client import AsyncClient
from wayline.core.views import TaskView
from wayline.demo.library import QUESTION, read_documents
from wayline.local.cache import Report
from wayline.local.dev import Show, run_once


def run_research(model: str, paths: Sequence[Path], question: str | None, note: Report, show: Show) -> TaskView:
    brief = {"question": question or QUESTION, "documents": read_documents(paths)}
    os.environ["WAYLINE_MODEL"] = model
    os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
    from wayline.demo.research import app, research

    return run_once(app, research.name, brief, note, show, _attend)


def show_report(task: TaskView) -> None:
    click.echo(f"\n{safe(task.result['draft'])}\n")
    say(*(("Signed off.", "green") if task.result["signed_off"] else ("Not signed off.", "yellow")))


async def _attend(client: AsyncClient, id: str) -> None:
    speaking = None
    async with aclosing(client.events(id, follow=True)) as items:
        async for item in items:
            # The researchers speak all at once, so only their ends are shown.
            if item["type"] == "chunk" and item["agent"] != "researcher":
                if speaking != (speaking := (item["step"], item["run"])):
                    say(f"\n\n{item['agent']}:", "cyan", err=True)
                click.echo(safe(item["chunk"]), nl=False, err=True)
            elif item["type"] == "step_settled" and item["agent"] == "researcher":
                say("The researcher has read a document.", "dim", err=True)
            elif item["type"] in ("attempt_failed", "step_postponed"):
                say((await client.get(id)).where, "yellow", err=True)
            elif item.get("status") == "waiting":
                [question] = (await client.get(id)).steps
                click.echo(paint("\n\nSign off the last draft? [y/N] ", "bold"), nl=False, err=True)
                await client.answer(id, question.step, (await _line()).strip().lower() in (b"y", b"yes"))


async def _line() -> bytes:
    """A line of standard input. Its thread is a daemon, so that Ctrl-C need not wait for Enter."""
    loop = asyncio.get_running_loop()
    lines: asyncio.Queue[bytes] = asyncio.Queue()

    def read() -> None:
        line = b""
        with suppress(OSError):
            line = os.read(0, 1024)
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(lines.put_nowait, line.partition(b"\n")[0])

    threading.Thread(target=read, daemon=True).start()
    return await lines.get()
