"""The work that every system is given: three durable steps, each taking and returning 1 KB of real text."""

import asyncio
import os
from pathlib import Path

_TEXT = " ".join((Path(__file__).parents[1] / "LICENSE").read_text().split())
SIZE = 1024
STEP_SECONDS = float(os.environ.get("STEP_SECONDS", "0"))


def text(number: int, size: int = SIZE) -> str:
    """A different passage for each task."""
    start = number * 37 % len(_TEXT)
    return f"{number} {(_TEXT * (2 + size // len(_TEXT)))[start:]}"[:size]


def change(value: str, step: str) -> str:
    return value[1:] + step


async def work(value: str, step: str) -> str:
    if STEP_SECONDS:
        await asyncio.sleep(STEP_SECONDS)
    return change(value, step)


def expected(value: str) -> str:
    return value[3:] + "abc"
