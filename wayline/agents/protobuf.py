"""Protobuf message classes as types. They are stored in Protobuf's JSON form, so the log stays readable."""

from dataclasses import dataclass
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message import Message
from pydantic_core import core_schema

_SPECIAL = {
    f"google/protobuf/{name}.proto" for name in ("any", "duration", "field_mask", "struct", "timestamp", "wrappers")
}
_WHOLE_64 = {"anyOf": [{"type": "integer"}, {"type": "string", "pattern": "^-?[0-9]+$"}]}
_REAL = {"anyOf": [{"type": "number"}, {"enum": ["NaN", "Infinity", "-Infinity"], "type": "string"}]}
_SCALARS: dict[int, dict[str, Any]] = {
    Field.CPPTYPE_BOOL: {"type": "boolean"},
    Field.CPPTYPE_STRING: {"type": "string"},
    Field.CPPTYPE_INT32: {"type": "integer", "minimum": -(2**31), "maximum": 2**31 - 1},
    Field.CPPTYPE_UINT32: {"type": "integer", "minimum": 0, "maximum": 2**32 - 1},
    Field.CPPTYPE_INT64: _WHOLE_64,
    Field.CPPTYPE_UINT64: _WHOLE_64,
    Field.CPPTYPE_FLOAT: _REAL,
    Field.CPPTYPE_DOUBLE: _REAL,
}


@dataclass(frozen=True)
class _AsJson:
    """Teaches pydantic one message class."""

    kind: type[Message]

    def __get_pydantic_core_schema__(self, *_: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(self._parse)

    def __get_pydantic_json_schema__(self, *_: Any) -> dict[str, Any]:
        return _message_schema(self.kind.DESCRIPTOR, ())

    def _parse(self, value: Any) -> Message:
        if _is_object(self.kind.DESCRIPTOR) and not isinstance(value, dict):
            raise ValueError(f"a {self.kind.__name__} is a JSON object")
        try:
            # As on Protobuf's own wire, a field from a newer writer is no error.
            return json_format.ParseDict(value, self.kind(), ignore_unknown_fields=True)
        except (json_format.ParseError, TypeError) as error:
            raise ValueError(str(error)) from None


def with_messages(annotation: Any) -> Any:
    """The annotation in a form that pydantic takes, also where messages are inside lists, dicts or unions."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is None and isinstance(annotation, type) and issubclass(annotation, Message):
        return Annotated[annotation, _AsJson(annotation)]
    if origin in (None, Literal) or (changed := tuple(map(with_messages, parts))) == parts:
        return annotation
    return (Union if origin is UnionType else origin)[changed]


def _is_object(message: Any) -> bool:
    """A few of Google's own types, such as Timestamp, have JSON forms of their own."""
    return message.file.name not in _SPECIAL


def _message_schema(message: Any, inside: tuple[str, ...]) -> dict[str, Any]:
    if message.full_name in inside or not _is_object(message):
        return {"title": message.full_name}
    fields = {field.name: _field_schema(field, (*inside, message.full_name)) for field in message.fields}
    return {"title": message.full_name, "type": "object", "properties": fields}


def _field_schema(field: Any, inside: tuple[str, ...]) -> dict[str, Any]:
    if field.message_type and field.message_type.GetOptions().map_entry:
        values = _field_schema(field.message_type.fields_by_name["value"], inside)
        return {"type": "object", "additionalProperties": values}
    if field.message_type:
        one = _message_schema(field.message_type, inside)
    elif field.enum_type:
        one = {
            "anyOf": [{"enum": [value.name for value in field.enum_type.values], "type": "string"}, {"type": "integer"}]
        }
    else:
        one = dict(_SCALARS[field.cpp_type])
    return {"type": "array", "items": one} if field.is_repeated else one
