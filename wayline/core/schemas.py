"""Checks a value against a JSON Schema that a worker published, without the code behind it."""

from functools import lru_cache
from typing import Any, NoReturn

import jsonschema_rs

from wayline.core.errors import Invalid, shorten
from wayline.core.values import decode


def check(schema: bytes, value: Any, field: str, owner: str) -> None:
    validator = _compile(schema)
    if validator.is_valid(value):
        return
    error = next(validator.iter_errors(value))
    place = shorten(field + "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in error.instance_path), 200)
    raise Invalid(f"{place} does not fit {owner}: {shorten(error.message, 300)}. Correct it and send it again.", place)


def _no_retrieval(uri: str) -> NoReturn:
    raise LookupError(f"schemas must be self-contained, but this one refers to {uri}")


@lru_cache(maxsize=1024)
def _compile(schema: bytes) -> jsonschema_rs.Validator:
    try:
        return jsonschema_rs.validator_for(decode(schema), retriever=_no_retrieval)
    except ValueError as error:
        raise Invalid(
            f"The type's JSON Schema cannot be used: {shorten(str(error), 300)}. Simplify the type."
        ) from None


def options(schema: Any, root: Any) -> list[dict[str, Any]]:
    """The alternatives that a part of the schema `root` allows, with references followed."""
    found: list[dict[str, Any]] = []
    seen, agenda = set(), [schema]
    for part in agenda:
        if isinstance(part, bool):
            found += [{}] * part
        elif reference := part.get("$ref"):
            if reference not in seen:
                seen.add(reference)
                agenda.append(root.get("$defs", {}).get(reference.rpartition("/")[2], True))
        elif choices := part.get("anyOf") or part.get("oneOf"):
            agenda += choices
        elif isinstance(part.get("type"), list):
            agenda += [{**part, "type": kind} for kind in part["type"]]
        else:
            found.append(part)
    return found
