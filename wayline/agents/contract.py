"""An annotation as a contract: it checks values, restores them from JSON and has a JSON Schema."""

import sys
from functools import cached_property, lru_cache
from typing import Any

from msgspec import Raw
from pydantic import PydanticUserError, TypeAdapter, ValidationError

from wayline.core.errors import Invalid, shorten
from wayline.core.values import decode, encode
from wayline.encoding import to_json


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
            return self._adapter.validator.validate_json(bytes(data))
        except ValidationError as error:
            raise self._misfit(error) from None

    def dump(self, value: Any) -> Raw:
        """Store a value that must fit this contract, and will be read with it."""
        data = to_json(value, self.owner)
        if self.annotation is not Any:
            self.load(data)
        return data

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


@lru_cache(maxsize=1024)
def contract_for(annotation: Any, owner: str) -> Contract:
    """For types that are named while a step runs: building a contract takes far longer than using one."""
    return Contract(annotation, owner)
