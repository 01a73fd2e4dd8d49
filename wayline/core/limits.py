"""The stated limits, and the rules for names."""

import re
from collections.abc import Iterable

from msgspec import Struct

from wayline.core.errors import Invalid, shorten

MIB = 1024 * 1024
VALUE_BYTES = 16 * MIB
EVENT_BYTES = 64 * MIB
NESTING = 128
BATCH_TASKS = 10_000
BRANCHES = 10_000
ROUTES_LENGTH = 256 * 1024
ID_LENGTH = 200
SECONDS = 100 * 365 * 86_400
"""The longest delay or timeout, which keeps every deadline within what a timestamp can hold."""

_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")
_AGENT = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_-]{0,99}")


class Limits(Struct, frozen=True):
    """The limits that an app may adjust."""

    chain: int = 500
    """Steps along one chain since the last answer, message, delay or timeout."""
    steps: int = 100_000
    """Steps in one task."""
    window: int = 4
    """Rounds without change after which a chain is a livelock."""


def check_ids(ids: Iterable[str | int]) -> list[str]:
    if isinstance(ids, str):
        raise Invalid(f"ids is the one id {shorten(ids, 60)!r}. Give a list of ids.", "ids")
    return [check_id(id, "ids") for id in ids]


def check_id(task_id: str | int, field: str = "id") -> str:
    """An id is one URL path segment, and the part of a row's key before the first slash."""
    # Python refuses to print an int of thousands of digits.
    text = "9" * (ID_LENGTH + 1) if type(task_id) is int and task_id.bit_length() > 4 * ID_LENGTH else str(task_id)
    if (
        0 < len(text) <= ID_LENGTH
        and text.isprintable()
        and "/" not in text
        and text == text.strip()
        and text.strip(".")
    ):
        return text
    raise Invalid(
        f"{shorten(text, 60)!r} cannot be an id. Use 1 to {ID_LENGTH} printable characters, "
        "with no '/', no space at either end and not only dots.",
        field,
    )


def check_agent_name(name: str) -> str:
    """An agent's name is part of a Kafka topic's."""
    if not _AGENT.fullmatch(name):
        raise Invalid(
            f"{shorten(name, 60)!r} cannot name an agent. Use 1 to 100 ASCII letters, digits, '_' and '-'.", "agent"
        )
    return name


def check_traceparent(value: str) -> str:
    """W3C Trace Context says to ignore one that is malformed."""
    return value if value and _TRACEPARENT.fullmatch(value) else ""


def split_address(address: str) -> tuple[str, int]:
    """`writer@2` names an agent and the version of the input. With no `@` the version is 1."""
    name, at, version = address.partition("@")
    check_agent_name(name)
    if at and not (version.isascii() and version.isdigit() and len(version) < 7 and int(version)):
        raise Invalid(f"{shorten(address, 120)!r} has no version after its '@'. Write it as '{name}@2'.", "agent")
    return name, int(version or 1)


def check_seconds(seconds: float, field: str) -> float:
    if not isinstance(seconds, int | float) or not 0 <= seconds <= SECONDS:
        raise Invalid(f"{field} is {seconds!r}. Give a number of seconds from 0 to {SECONDS}.", field)
    return float(seconds)
