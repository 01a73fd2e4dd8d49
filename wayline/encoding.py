"""Turns a Python value into JSON that means the same, or refuses it with the reason."""

import dataclasses
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from math import isfinite
from typing import Any

import msgspec
from msgspec import Raw

from wayline.core.errors import Invalid, shorten
from wayline.core.limits import NESTING
from wayline.core.values import checked, encode, too_deep

_SCALARS = frozenset({str, int, bool, type(None)})


class Unstorable:
    """Base of Wayline's own objects that are never data. `advice` says what to do with one."""

    __slots__ = ()
    advice = ""


def to_json(value: Any, field: str, *, typed: bool = True) -> Raw:
    """With `typed`, an annotation will restore the value, so it may hold models, dates and the like."""
    try:
        if type(value) in _SCALARS or _is_plain(value, field, typed, 1):
            return checked(encode(value), field)
        if type(value) is Raw:
            return checked(bytes(value), field)
        # Imported here because the client, which must start quickly, mostly sends plain values.
        from pydantic_core import to_json as serialize

        return checked(serialize(value, by_alias=True, round_trip=True, fallback=_message), field)
    except (ValueError, OverflowError, msgspec.EncodeError) as error:
        raise Invalid(
            f"{field} cannot be stored: {shorten(str(error), 300)}. "
            "Use JSON types with valid Unicode text, a pydantic model, or a Blob for bytes.",
            field,
        ) from None


def _message(value: Any) -> Any:
    """A Protobuf message, in its JSON form. Nothing else that pydantic does not know can be stored."""
    if not hasattr(value, "SerializeToString"):
        raise ValueError(f"it holds a {type(value).__name__}")
    from google.protobuf.json_format import MessageToDict

    return MessageToDict(value, preserving_proto_field_name=True)


def _is_plain(value: Any, field: str, typed: bool, depth: int) -> bool:
    """Whether the value is made of JSON's own types alone. Raises for a part that could not come back as it is."""
    kind = type(value)
    if isinstance(value, float) and not isfinite(value):
        raise Invalid(f"{field} holds {value}, which JSON cannot. Use None or a string for it.", field)
    if kind is float:
        return True
    plain = kind is list or (kind is dict and all(type(key) is str for key in value))
    parts = (value.values() if kind is dict else value) if plain else _parts(value, field, typed)
    if depth > NESTING and (plain or parts):
        raise too_deep(field)
    for part in parts:
        if type(part) not in _SCALARS and not _is_plain(part, field, typed, depth + 1):
            plain = False
    return plain


def _parts(value: Any, field: str, typed: bool) -> Iterable[Any]:
    name = type(value).__name__
    if isinstance(value, Unstorable):
        raise Invalid(f"{field} holds {value!r}, which is not data. {value.advice}", field)
    if hasattr(value, "get_secret_value"):
        raise Invalid(
            f"{field} holds a {name}, and would put the secret on the log for ever. "
            "Pass a reference, such as the secret's name, and look it up in the agent.",
            field,
        )
    if isinstance(value, Iterator) or hasattr(value, "__await__"):
        raise Invalid(f"{field} holds a {name}, which is not data. Await it, or make a list of it.", field)
    if not typed:
        what = "a dict with keys that are not strings" if type(value) is dict else f"a {name}"
        raise Invalid(
            f"{field} holds {what}, which would come back as something else. "
            "Convert it to JSON types first, for a model with .model_dump(mode='json').",
            field,
        )
    if isinstance(value, Mapping):
        if len({str(key) for key in value}) < len(value):
            raise Invalid(f"{field} holds a dict with two keys that are the same as text. Use one type of key.", field)
        return [*value, *value.values()]
    if isinstance(value, list | tuple | set | frozenset | deque):
        return value
    if fields := getattr(type(value), "__pydantic_fields__", None):
        kept = [getattr(value, name, None) for name, info in fields.items() if not info.exclude]
        return [*kept, *(getattr(value, "__pydantic_extra__", None) or {}).values()]
    if dataclasses.is_dataclass(value):
        return [getattr(value, part.name) for part in dataclasses.fields(value)]
    return ()
