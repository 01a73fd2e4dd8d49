"""Turns a Python value into JSON that means the same, or refuses it with the reason."""

import dataclasses
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from math import isfinite
from typing import Any, get_args

import msgspec
from msgspec import Raw

from wayline.core.errors import Invalid, shorten
from wayline.core.limits import NESTING, VALUE_BYTES
from wayline.core.values import checked, decode, encode, too_deep, too_large

_SCALARS = frozenset({str, int, bool, type(None)})
_REMEMBERED_BYTES = 4096
COLLECTIONS = (list, tuple, set, frozenset, deque)


class Unstorable:
    """Base of Wayline's own objects that are never data. `advice` says what to do with one."""

    __slots__ = ()
    advice = ""


def to_json(value: Any, field: str, *, typed: bool = True) -> Raw:
    """With `typed`, an annotation will restore the value, so it may hold models, dates and the like."""
    return examine(value, field, typed)[0]


def examine(value: Any, field: str, typed: bool = True) -> tuple[Raw, bool]:
    """The JSON, and whether the value is made of JSON's own types alone."""
    try:
        if type(value) in _SCALARS:
            if type(value) is str and len(value) > VALUE_BYTES:
                raise too_large(field)
            return checked(encode(value), field), True
        if type(value) is Raw:
            return checked(bytes(value), field), True
        survey = _Survey(field, typed)
        survey.measure(value, 1)
        return checked(encode(value) if survey.plain else _serialize(value, survey.by_alias), field), survey.plain
    except RecursionError:
        raise too_deep(field) from None
    except (ValueError, TypeError, OverflowError, msgspec.EncodeError) as error:
        cause = str(error).partition("; use sys.")[0]
        raise Invalid(
            f"{field} cannot be stored: {shorten(cause, 300)}. "
            "Use JSON types with valid Unicode text, a pydantic model, or a Blob for bytes.",
            field,
        ) from None


def fields_of(value: Any) -> dict[str, Any] | None:
    """What is stored of a model or a dataclass. None for any other value."""
    kind = type(value)
    if (fields := getattr(kind, "__pydantic_fields__", None)) is not None:
        kept = {name: getattr(value, name, None) for name, info in fields.items() if not info.exclude}
        return kept | (getattr(value, "__pydantic_extra__", None) or {})
    if dataclasses.is_dataclass(kind):
        return {part.name: getattr(value, part.name) for part in dataclasses.fields(kind)}
    return None


def _serialize(value: Any, by_alias: bool = True) -> bytes:
    # Imported here because the client, which must start quickly, mostly sends plain values.
    from pydantic_core import to_json as serialize

    return serialize(value, by_alias=by_alias, round_trip=True, fallback=_message)


def _message(value: Any) -> Any:
    """A Protobuf message, in its JSON form. Nothing else that pydantic does not know can be stored."""
    if not hasattr(value, "SerializeToString"):
        raise ValueError(f"it holds a {type(value).__name__}")
    from google.protobuf.json_format import MessageToDict

    return MessageToDict(value, preserving_proto_field_name=True)


class _Survey:
    """Walks a value before any of it is encoded, and raises for a part that could not come back as it is."""

    __slots__ = ("by_alias", "field", "large", "plain", "typed")

    def __init__(self, field: str, typed: bool) -> None:
        self.field = field
        self.typed = typed
        self.plain = True
        self.by_alias = True
        self.large: dict[int, tuple[int, Any]] = {}
        """Parts that have been measured: a small value that repeats its parts can be endless as JSON."""

    def measure(self, value: Any, depth: int) -> int:
        """The least that the value takes as JSON."""
        if self.large and id(value) in self.large:
            return self.large[id(value)][0]
        kind, size = type(value), 1
        if kind is dict:
            parts: Collection[Any] = value.values()
            for key in value:
                if type(key) is not str:
                    parts, size = self._parts(value), 1
                    break
                size += len(key)
        elif kind is list:
            parts = value
        elif isinstance(value, float) and not isfinite(value):
            raise Invalid(f"{self.field} holds {value}, which JSON cannot. Use None or a string for it.", self.field)
        else:
            parts = () if kind is float else self._parts(value)
            size = len(value) if isinstance(value, str | bytes | bytearray) else 1
        if parts and depth > NESTING:
            raise too_deep(self.field)
        size += len(parts)
        for part in parts:
            if size > VALUE_BYTES:
                break
            if (kind := type(part)) is str:
                size += len(part)
            elif kind is int:
                size += part.bit_length() >> 2
            elif kind not in _SCALARS and not (kind is float and isfinite(part)):
                size += self.measure(part, depth + 1)
        if size > _REMEMBERED_BYTES:
            if size > VALUE_BYTES:
                raise too_large(self.field)
            self.large[id(value)] = size, value
        return size

    def _parts(self, value: Any) -> Collection[Any]:
        name, self.plain = type(value).__name__, False
        if isinstance(value, Unstorable):
            raise self._holds(f"{value!r}, which is not data. {value.advice}")
        if hasattr(value, "get_secret_value"):
            raise self._holds(
                f"a {name}, and would put the secret on the log for ever. "
                "Pass a reference, such as the secret's name, and look it up in the agent."
            )
        if isinstance(value, Iterator) or hasattr(value, "__await__"):
            raise self._holds(f"a {name}, which is not data. Await it, or make a list of it.")
        if not self.typed:
            what = "a dict with keys that are not strings" if type(value) is dict else f"a {name}"
            raise self._holds(
                f"{what}, which would come back as something else. "
                "Convert it to JSON types first, for a model with .model_dump(mode='json')."
            )
        if isinstance(value, Mapping):
            if any(key is None or (isinstance(key, float) and not isfinite(key)) for key in value):
                raise self._holds("a dict with None, NaN or infinity as a key, which JSON cannot. Use a string for it.")
            if len(decode(_serialize(dict.fromkeys(value)))) < len(value):
                raise self._holds("a dict with two keys that are the same as text. Use one type of key.")
            return [*value, *value.values()]
        if isinstance(value, COLLECTIONS):
            return value
        fields = fields_of(value) or {}
        if hasattr(value, "__pydantic_fields__") and fields:
            model: type = type(value)
            declared, symmetric = _layout(model)
            self.by_alias &= symmetric
            for field, models in declared.items():
                self._check_subclass(fields.get(field), models, f"{name}.{field}", NESTING)
        return fields.values()

    def _check_subclass(self, value: Any, declared: tuple[Any, ...], place: str, depth: int) -> None:
        """pydantic writes only the fields of the class that an annotation names."""
        if isinstance(value, (Mapping, *COLLECTIONS)) and depth:
            for part in value.values() if isinstance(value, Mapping) else value:
                self._check_subclass(part, declared, place, depth - 1)
        elif type(value) not in declared and isinstance(value, declared):
            known = {name for model in declared if isinstance(value, model) for name in model.__pydantic_fields__}
            if lost := type(value).__pydantic_fields__.keys() - known:
                name = type(value).__name__
                raise self._holds(f"a {name} in {place}, which would lose its `{min(lost)}`. Annotate it with {name}.")

    def _holds(self, what: str) -> Invalid:
        return Invalid(f"{self.field} holds {what}", self.field)


@lru_cache(maxsize=1024)
def _layout(model: Any) -> tuple[dict[str, tuple[Any, ...]], bool]:
    """The models that each field's annotation names, and whether the model reads the aliases that it writes."""
    declared, symmetric = {}, True
    for name, info in model.__pydantic_fields__.items():
        found = [info.annotation, *info.metadata]
        for part in found:
            found.extend(get_args(part))
        models = tuple(part for part in found if isinstance(part, type) and hasattr(part, "__pydantic_fields__"))
        if models and not any(type(part).__name__ == "SerializeAsAny" for part in found):
            declared[name] = models
        symmetric &= info.serialization_alias in (None, info.validation_alias)
    return declared, symmetric
