"""Tells which version of an agent's input a caller from outside has sent."""

from collections.abc import Iterator, Mapping
from typing import Any

from wayline.core import schemas
from wayline.core.errors import Invalid, nearest, shorten
from wayline.core.limits import split_address
from wayline.core.routes import Routing, choose
from wayline.core.values import decode

Forms = Mapping[int, bytes]
"""The schema of each version of one agent's input that is still accepted."""


def address(given: str, value: Any, task: str, forms: Mapping[str, Forms], routing: Routing) -> str:
    """Check an input for an agent or a capability, and return `name@version`.

    Unless the caller names a version, it is the one that the value fits with the fewest fields left unread. Of equals
    it is the oldest, so that a new version never changes what an existing caller's request means.
    """
    name, pinned = split_address(given) if "@" in given else (given, 0)
    targets = routing.get(name)
    agents = [target.agent for target in targets] if targets else [name]
    if not (versions := {version for agent in agents for version in forms.get(agent, ())}):
        remedy = nearest(name, [*forms, *routing]) or " Start a worker that has it, with `wayline worker APP`."
        raise Invalid(f"There is no agent {shorten(name, 100)!r}.{remedy}", "agent")
    fitting, misfit = {}, None
    for version in (pinned,) if pinned else sorted(versions):
        agent = choose(name, targets, task, version).agent if targets else name
        if schema := reader(forms.get(agent, {}), version):
            try:
                schemas.check(schema, value, "input", f"the input of {agent}")
                fitting[version] = schema
            except Invalid as error:
                misfit = error
    if not fitting:
        raise misfit or Invalid(
            f"{name} has no version {pinned}; its newest is {max(versions)}. Start a worker that has it first.", "agent"
        )
    if len(fitting) == 1:
        return f"{name}@{next(iter(fitting))}"
    return f"{name}@{min(fitting, key=lambda version: _unread(value, root := decode(fitting[version]), root))}"


def reader(forms: Forms, version: int) -> bytes | None:
    """The schema that reads this version: its own, or the next, since a version with no upgrade is passed on as is."""
    return forms.get(version) or next((forms[each] for each in sorted(forms) if each > version), None)


def _unread(value: Any, schema: Any, root: Any) -> int:
    """How many of the value's fields the schema has no place for."""
    if not isinstance(value, dict | list):
        return 0
    return min(sum(_unread_parts(value, option, root)) for option in schemas.options(schema, root) or [{}])


def _unread_parts(value: dict[str, Any] | list[Any], schema: dict[str, Any], root: Any) -> Iterator[int]:
    if schema.get("type") not in (None, "array" if isinstance(value, list) else "object"):
        yield 2**32
    elif isinstance(value, list):
        yield from (_unread(item, schema.get("items", True), root) for item in value[:10])
    else:
        for key, item in value.items():
            place = schema.get("properties", {}).get(
                key, schema.get("additionalProperties", "properties" not in schema)
            )
            yield 1 if place is False else _unread(item, place, root)
