"""For `ctx.once`: what makes two calls the same, and how a result is stored and restored."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from msgspec import Raw
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from wayline.agents.contract import Contract, contract_for
from wayline.core.errors import Invalid
from wayline.core.limits import NESTING
from wayline.core.values import checked, decode, digest
from wayline.encoding import to_json

_SDKS = ("anthropic.", "openai.")


def fingerprint(value: Any) -> str:
    """The same in every process for the same data. What is not data, such as a client, counts by its type alone."""
    return digest(ascii(_described(value, ())).encode())


def _described(value: Any, around: tuple[int, ...]) -> Any:
    if value is None or type(value) in (str, int, float, bool):
        return value
    if id(value) in around or len(around) > NESTING:
        return ("again",)
    around = (*around, id(value))
    if isinstance(value, type):
        return "class", value.__qualname__
    if isinstance(value, BaseModel):
        value = dict(value)
    elif hasattr(type(value), "SerializeToString"):
        value = value.SerializePartialToString(deterministic=True)
    elif dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    if isinstance(value, list | tuple):
        return [_described(part, around) for part in value]
    if isinstance(value, Mapping | set | frozenset):
        parts = value.items() if isinstance(value, Mapping) else value
        return "unordered", sorted(ascii(_described(part, around)) for part in parts)
    with suppress(TypeError, ValueError):
        return "bytes", digest(memoryview(value).tobytes())
    if not isinstance(value, Iterator):
        with suppress(ValueError):
            return to_jsonable_python(value)
    return "object", type(value).__qualname__


class Result:
    """The type of a call's result. It is settled before the call, so that a wrong one costs nothing."""

    def __init__(self, name: str, fn: Callable[..., Any], arguments: Iterable[Any], returns: Any) -> None:
        self._field = f"The result of once({name!r})"
        if returns is None:
            classes = tuple(argument for argument in arguments if isinstance(argument, type))
            returns = _storable(_returned_by(fn), classes)
        self._contract = None if returns is Any else contract_for(returns, self._field)
        from_sdk = isinstance(returns, type) and any(base.__module__.startswith(_SDKS) for base in returns.__mro__)
        self._sdk_model: Any = returns if from_sdk else None
        if from_sdk and hasattr(returns, "parsed_output"):
            raise Invalid(
                f"{self._field} would lose its parsed_output, which the SDK does not serialise. "
                "Give once a function that returns the parsed_output itself."
            )

    def dump(self, value: Any) -> Raw:
        if hasattr(value, "__aiter__") or isinstance(value, Iterator):
            raise Invalid(f"{self._field} is a stream. Give once a function that reads it and returns what it held.")
        if self._sdk_model and isinstance(value, BaseModel):
            text = value.model_dump_json(by_alias=True, exclude_unset=True, warnings=False)
            return checked(text.encode(), self._field)
        if self._contract:
            return self._contract.dump(value)
        if isinstance(value, BaseModel):
            kind = type(value).__name__
            raise Invalid(f"{self._field} is a {kind}, and no annotation says so. Pass returns={kind} to once.")
        return to_json(value, self._field, typed=False)

    def load(self, data: Raw) -> Any:
        try:
            return self._contract.load(data) if self._contract else decode(data)
        except Invalid:
            if not self._sdk_model:
                raise
            # The SDKs accept replies that stray from their own types, so what they let through must come back.
            return self._sdk_model.model_construct(**decode(data))


def _returned_by(fn: Callable[..., Any]) -> Any:
    function = getattr(fn, "func", fn)
    if isinstance(function, type):
        return function
    while hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    # The return annotation is read by itself: a parameter's may name a type that only type checkers import.
    holder = type(
        "Holder", (), {"__annotations__": {"it": getattr(function, "__annotations__", {}).get("return", Any)}}
    )
    try:
        return get_type_hints(holder, getattr(function, "__globals__", {}), include_extras=True)["it"]
    except (NameError, TypeError, AttributeError):
        return Any


@lru_cache(maxsize=1024)
def _storable(annotation: Any, classes: tuple[type, ...]) -> Any:
    """The part of an annotation that JSON can hold: of `Message | Stream[Event]`, the `Message`."""
    kept = []
    for option in get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,):
        generic = getattr(option, "__pydantic_generic_metadata__", {})
        if parameters := generic.get("parameters") or getattr(option, "__parameters__", ()):
            # As in `parse(response_format=Review) -> Parsed[T]`. A variable left open would come back as a dict.
            if len(parameters) != 1 or len(classes) != 1:
                continue
            option = option[classes[0]]
        with suppress(Invalid):
            kept.append(Contract(option, "").annotation)
    return Union[tuple(kept)] if kept else Any  # noqa: UP007
