"""Finds the ways in which a JSON Schema would refuse, or lose part of, a value that an older one allowed.

It errs towards reporting: a changed rule that it does not understand counts as a break.
"""

from collections.abc import Iterator
from typing import Any

from wayline.core.schemas import options

Schema = dict[str, Any]
_LOWER = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_UPPER = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_REMARKS = ("title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly", "$defs", "$comment")
_SHAPE = ("type", "enum", "const", "properties", "required", "additionalProperties", "items", "prefixItems")
_UNDERSTOOD = {*_LOWER, *_UPPER, *_REMARKS, *_SHAPE}


def breaks(old: Schema, new: Schema, place: str) -> list[str]:
    return list(dict.fromkeys(_Comparison(old, new).of(old, new, place)))


class _Comparison:
    def __init__(self, old: Schema, new: Schema) -> None:
        self._old, self._new = old, new
        self._open: set[tuple[int, int]] = set()

    def of(self, old: Any, new: Any, place: str) -> list[str]:
        # A type that contains itself is compared once.
        if (pair := (id(old), id(new))) in self._open:
            return []
        self._open.add(pair)
        found, readers = [], options(new, self._new)
        for before in options(old, self._old):
            for one in [{**before, "enum": [value]} for value in before["enum"]] if "enum" in before else [before]:
                tries = [list(self._one(one, reader, place)) for reader in readers if _same_kind(one, reader)]
                tries.sort(key=len)
                found += tries[0] if tries else [f"{place} no longer takes {_kind(one) or 'any value'}"]
        self._open.discard(pair)
        return found

    def _one(self, old: Schema, new: Schema, place: str) -> Iterator[str]:
        if (allowed := _values(new)) is not None:
            if (values := _values(old)) is None:
                yield f"{place} now takes only {', '.join(map(repr, allowed))}"
            yield from (f"{place} no longer takes {value!r}" for value in values or () if value not in allowed)
        for rule, limit in new.items():
            if rule in _LOWER + _UPPER:
                changed = rule not in old or (limit > old[rule] if rule in _LOWER else limit < old[rule])
            else:
                changed = rule not in _UNDERSTOOD and old.get(rule) != limit
            if changed:
                yield f"{place} now has {rule} {limit!r}"
        if new.get("type") == "object":
            yield from self._fields(old, new, place)
        elif new.get("type") == "array":
            yield from self._items(old, new, place)

    def _fields(self, old: Schema, new: Schema, place: str) -> Iterator[str]:
        before, after = old.get("properties", {}), new.get("properties", {})
        # A model ignores fields that it does not name, and a plain dict keeps them.
        old_rest, new_rest = (each.get("additionalProperties", "properties" not in each) for each in (old, new))
        for name in new.get("required", ()):
            if name not in old.get("required", ()):
                yield f"{place}.{name} is now required"
        for name in {**before, **after}:
            if name not in after and new_rest is False:
                yield f"{place}.{name} is no longer read"
            else:
                yield from self.of(before.get(name, old_rest), after.get(name, new_rest), f"{place}.{name}")
        if new.get("additionalProperties") is False and old.get("additionalProperties") is not False:
            yield f"{place} now refuses fields that it does not name"
        elif old_rest is not False and new_rest is False:
            yield f"{place} now drops fields that it does not name"
        else:
            yield from self.of(old_rest, new_rest, f"{place}.*")

    def _items(self, old: Schema, new: Schema, place: str) -> Iterator[str]:
        before, after = old.get("prefixItems", []), new.get("prefixItems", [])
        fixed = max(len(before), len(after))
        for index in range(min(fixed + 1, old.get("maxItems", fixed + 1))):
            yield from self.of(
                before[index] if index < len(before) else old.get("items", True),
                after[index] if index < len(after) else new.get("items", True),
                f"{place}[{index if index < fixed else ''}]",
            )


def _values(schema: Schema) -> list[Any] | None:
    return [schema["const"]] if "const" in schema else schema.get("enum")


def _kind(schema: Schema) -> str | None:
    return schema.get("type")


def _same_kind(old: Schema, new: Schema) -> bool:
    return _kind(new) in (None, _kind(old)) or (_kind(old), _kind(new)) == ("integer", "number")
