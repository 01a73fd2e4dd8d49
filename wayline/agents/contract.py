"""An annotation as a contract: it checks values, restores them from JSON and has a JSON Schema."""

import sys
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Annotated, Any

from msgspec import Raw
from pydantic import PydanticUserError, TypeAdapter, ValidationError

from wayline.core.errors import Invalid, shorten
from wayline.core.values import decode, encode
from wayline.encoding import COLLECTIONS, examine, fields_of, to_json

Relayed = Annotated[Any, "relayed"]
"""The input of an agent that only passes it on as JSON, to one whose annotation will restore it."""


class Contract:
    def __init__(self, annotation: Any, owner: str) -> None:
        self.annotation = annotation
        self.owner = owner
        try:
            self._adapter: TypeAdapter[Any] = TypeAdapter(_for_pydantic(annotation))
        except PydanticUserError:
            raise self._unstorable() from None

    @cached_property
    def schema(self) -> Raw:
        try:
            return Raw(encode(self._adapter.json_schema()))
        except PydanticUserError:
            raise self._unstorable() from None

    def load(self, data: Raw) -> Any:
        if self.annotation is Any:
            return decode(data)
        try:
            return self._adapter.validator.validate_json(bytes(data), by_alias=True, by_name=True)
        except ValidationError as error:
            raise self._misfit(error) from None

    def dump(self, value: Any) -> Raw:
        """Store a value that must fit this contract, and will be read with it."""
        data, plain = examine(value, self.owner)
        if not plain and self.annotation is not Relayed:
            self._compare(value, self.load(data))
        elif self.annotation is not Any:
            self.load(data)
        return data

    def dump_result(self, value: Any) -> Raw:
        """Store a value that must fit this contract, and will be read with whichever its receiver has."""
        data = to_json(value, self.owner)
        if self.annotation is not Any:
            self.load(data)
        return data

    def _compare(self, value: Any, restored: Any) -> None:
        """Going through JSON must give what the annotation would have made of the value itself."""
        try:
            expected = self._adapter.validator.validate_python(value, by_alias=True, by_name=True)
        except ValidationError:
            # The annotation asks for another type, such as the receiver's own model, and the JSON fits that.
            return
        if changed := _change(expected, restored, ""):
            raise Invalid(
                f"{self.owner} would not arrive as it is: {changed}. "
                "Annotate it with its exact type, or convert it to JSON types first."
            )

    def _misfit(self, error: ValidationError) -> Invalid:
        problems = [
            f"{'.'.join(map(str, problem['loc'])) or 'the value'}: {problem['msg']} "
            f"(got {shorten(repr(problem['input']), 80)})"
            for problem in error.errors(include_url=False)[:3]
        ]
        return Invalid(f"{self.owner} does not fit its type. {'; '.join(problems)}. Correct the value or the type.")

    def _unstorable(self) -> Invalid:
        return Invalid(
            f"{self.owner} is annotated {self.annotation!r}, which cannot be stored as JSON. "
            "Use JSON types, a pydantic model or a dataclass of them."
        )


def _for_pydantic(annotation: Any) -> Any:
    # Protobuf is an extra, and an app that has not imported it can have no message class.
    if "google.protobuf.message" not in sys.modules:
        return annotation
    from wayline.agents.protobuf import with_messages

    return with_messages(annotation)


def _change(sent: Any, got: Any, place: str) -> str | None:
    """The first difference, in words. A subclass of a JSON type may arrive as that type, to which it is equal."""
    pairs: list[tuple[Any, Any, Any]] | None = None
    if (fields := fields_of(sent)) is not None:
        if _origin(sent) is _origin(got):
            pairs = [(name, part, getattr(got, name, None)) for name, part in fields.items()]
    elif isinstance(sent, Mapping) and isinstance(got, Mapping):
        for key in sent.keys() - got.keys():
            return f"the key {shorten(repr(key), 40)}{place and ' of '}{place} would become a string"
        pairs = [(key, part, got[key]) for key, part in sent.items()]
    elif isinstance(sent, COLLECTIONS) and not isinstance(sent, set | frozenset):
        if isinstance(sent, type(got)) and len(sent) == len(got):
            pairs = list(zip(range(len(sent)), sent, got, strict=True))
    elif sent == got:
        return None
    if pairs is None:
        before, after = (f"the {type(side).__name__} {shorten(repr(side), 60)}" for side in (sent, got))
        return f"{before}{place and ' at '}{place} would become {after}"
    changes = (_change(part, other, f"{place}{place and '.'}{name}") for name, part, other in pairs)
    return next(filter(None, changes), None)


def _origin(model: Any) -> Any:
    """`Page` and `Page[int]` are one model."""
    return getattr(model, "__pydantic_generic_metadata__", {}).get("origin") or type(model)


@lru_cache(maxsize=1024)
def contract_for(annotation: Any, owner: str) -> Contract:
    """For types that are named while a step runs: building a contract takes far longer than using one."""
    return Contract(annotation, owner)
