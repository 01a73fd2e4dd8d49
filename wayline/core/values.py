"""Users' values inside Wayline: compact JSON, checked once on the way in and opaque from then on."""

import json
from collections import Counter
from functools import partial
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Raw

from wayline.core.errors import Invalid, TooLarge, shorten
from wayline.core.limits import MIB, NESTING, VALUE_BYTES

NOTHING = Raw()
"""No value at all, as opposed to JSON's null."""

encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder().decode


def digest(data: bytes | Raw) -> str:
    return sha256(data).hexdigest()[:32]


def checked(data: bytes, field: str) -> Raw:
    """Accept well-formed JSON as a value if it is within the limits."""
    if len(data) > VALUE_BYTES:
        raise too_large(field, len(data))
    if data[0] in b"[{" and data.count(b"[") + data.count(b"{") > NESTING and _too_deep(data):
        raise too_deep(field)
    return Raw(data)


def parse(data: Raw, field: str) -> tuple[Raw, Any]:
    """Accept JSON from outside. Returns its compact text, with numbers spelled as they came, and its meaning."""
    try:
        value = checked(msgspec.json.format(data, indent=-1), field)
        meaning = decode(value)
        # Text that is written back the same has lost nothing, which spares most values the slower look.
        if type(meaning) in (dict, list) and encode(meaning) != (text := bytes(value)):
            json.loads(text, object_pairs_hook=partial(_refuse_repeats, field), parse_int=len, parse_float=len)
        return value, meaning
    except RecursionError:
        raise too_deep(field) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Invalid(f"{field} cannot be stored as it is: {error}. Send valid UTF-8 JSON.", field) from None


def too_large(field: str, size: int | None = None) -> TooLarge:
    known = f"{size:,} bytes as JSON, " if size else ""
    return TooLarge(
        f"{field} is {known}over the limit of {VALUE_BYTES // MIB} MiB. Put the data in a Blob and pass that.", field
    )


def too_deep(field: str) -> Invalid:
    return Invalid(f"{field} is nested more than {NESTING} levels deep. Flatten it, or pass it as a string.", field)


def _refuse_repeats(field: str, pairs: list[tuple[str, Any]]) -> None:
    if len(dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise Invalid(f"{field} has the key {shorten(key, 80)!r} twice in one object. Keep one of them.", field)


def _too_deep(data: bytes) -> bool:
    try:
        level = [decode(data)]
    except RecursionError:
        return True
    for _ in range(NESTING):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) in (dict, list)
        ]
        if not level:
            return False
    return True
