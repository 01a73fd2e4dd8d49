"""Turns what people type or hand over (values, files, lengths of time) into what the client sends."""

import io
import json
import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import click
import msgspec
from msgspec import Raw

from wayline.core.errors import Invalid
from wayline.core.limits import SECONDS
from wayline.core.values import encode, parse

text_option = click.option("--text", is_flag=True, help="Take the value as plain text, whatever it looks like.")
_UNITS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}


def read_value(given: str, *, text: bool = False, file: bool = False) -> Raw:
    """JSON, plain text, `@file` or `-`. With `file`, it is a path. A file is JSON only if it is named .json."""
    if given == "-":
        return _inline(read_text(given).rstrip("\n"), "Standard input", text)
    if file or (given.startswith("@") and not text):
        path = given if file else given[1:]
        content = read_text(path)
        return _json(content, path) if path.lower().endswith(".json") and not text else _text(content, path)
    if not text and os.path.isfile(given):
        raise Invalid(f"{given} is a file. Write @{given} to send what it holds, or add --text to send its name.")
    return _inline(given, "The value", text)


def read_lines(path: str, *, text: bool = False) -> Iterator[tuple[int, Raw]]:
    """The number and the value of each line that is not blank."""
    name = place(path)
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            yield number, _text(line, name) if text else _json(line, name, number)


def place(path: str) -> str:
    return "Standard input" if path == "-" else path


def read_text(path: str) -> str:
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).expanduser().read_bytes()
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except OSError as error:
        raise Invalid(
            f"{path} cannot be read: {error.strerror}. Check the path. For text that starts with @, add --text."
        ) from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Invalid(f"{place(path)}, line {line}, is not UTF-8 text. Save it as UTF-8.") from None


def _inline(content: str, name: str, text: bool) -> Raw:
    try:
        return _text(content, name) if text else _json(content, name)
    except Invalid:
        # What opens like an object or a list was meant as one, and must not slip through as text.
        if text or content.lstrip().startswith(("{", "[")):
            raise
        return _text(content, name)


def _text(content: str, name: str) -> Raw:
    try:
        return parse(Raw(encode(content)), name)[0]
    except UnicodeEncodeError:
        raise Invalid(f"{name} is not UTF-8 text. Convert it to UTF-8.") from None


def _json(content: str, name: str, line: int | None = None) -> Raw:
    where = f"{name}, line {line}," if line else name
    try:
        return parse(msgspec.json.decode(content, type=Raw), where)[0]
    except (msgspec.DecodeError, UnicodeEncodeError, RecursionError) as error:
        cause = str(error)
    try:
        # Python's reader is slower, but says where the mistake is in lines and columns.
        json.loads(content)
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at {'' if line else f'line {error.lineno}, '}column {error.colno}"
    except (ValueError, RecursionError):
        pass
    remedy = "Put one whole value on each line" if line else "Correct it"
    raise Invalid(f"{where} is not JSON: {cause}. {remedy}, or add --text to send plain text.")


def _seconds(value: str) -> float | None:
    found = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?([a-z]*)", value.strip().lower())
    seconds = float(found[1]) * _UNITS[found[2]] if found and found[2] in _UNITS else None
    return seconds if seconds is not None and seconds <= SECONDS else None


def duration(value: str) -> float:
    """The type of an option that is a length of time. It gives seconds."""
    if (seconds := _seconds(value)) is None:
        raise click.BadParameter(f"{value!r} is not a length of time. Write it like 30s, 5m, 2h or 1d.")
    return seconds


def time_ahead(value: str) -> datetime | float:
    """The type of an option that is a time (local unless it says otherwise) or seconds from now."""
    if (seconds := _seconds(value)) is not None:
        return seconds
    try:
        return datetime.fromisoformat(value).astimezone(UTC)
    except (ValueError, OverflowError):
        raise click.BadParameter(f"{value!r} is not a time. Write it like 30m, 2h, 1d or 2030-01-31T09:00.") from None


def time_ago(value: str) -> datetime:
    moment = time_ahead(value)
    return moment if isinstance(moment, datetime) else datetime.now(UTC) - timedelta(seconds=moment)


def amount(value: str) -> float:
    """Not inf or nan: JSON has no word for them, so they would be sent as no limit at all."""
    with suppress(ValueError):
        if 0 <= float(value) < math.inf:
            return float(value)
    raise click.BadParameter(f"{value!r} is not an amount. Give a number such as 2.50.")
