"""The work that every system is given: three durable steps, each taking and returning 1 KB of real text."""

import asyncio
from pathlib import Path

_TEXT = " ".join((Path(__file__).parents[1] / "LICENSE").read_text().split())
SIZE = 1024
_SLOW = "~"
"""A text that holds this makes each step take a second."""


def text(number: int, size: int = SIZE, *, slow: bool = False) -> str:
    """A different passage for each task."""
    start = number * 37 % len(_TEXT)
    return f"{number:08}{_SLOW if slow else ' '}{(_TEXT * (2 + size // len(_TEXT)))[start:]}"[:size]


async def work(value: str, step: str) -> str:
    if _SLOW in value[:10]:
        await asyncio.sleep(1)
    return value[1:] + step


def expected(value: str) -> str:
    return value[3:] + "abc"
