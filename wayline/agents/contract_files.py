"""An app's schemas as files for git, and the changes to them that would break stored or arriving inputs."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from wayline.agents.agent import Agent
from wayline.core.compatibility import breaks
from wayline.core.errors import Invalid
from wayline.core.forms import reader
from wayline.core.values import decode

_NAME = re.compile(r"([\w-]+)\.(?:v([0-9]+)|kept|output)\.json")


class Review(NamedTuple):
    broken: list[str]
    changed: dict[Path, Any]
    """The files that are missing or out of date, with what they should hold."""


def review(agents: dict[str, Agent[Any]], folder: Path) -> Review:
    stored = {path: _read(path) for path in sorted(folder.glob("*.json")) if _NAME.fullmatch(path.name)}
    wanted = {folder / name: decode(schema) for agent in agents.values() for name, schema in _files(agent)}
    broken = [problem for path, old in stored.items() for problem in _problems(path, old, agents, wanted)]
    return Review(broken, {path: schema for path, schema in wanted.items() if stored.get(path) != schema})


def write(files: dict[Path, Any]) -> None:
    for path, schema in files.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(schema, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
        except OSError as error:
            raise Invalid(f"{path} cannot be written: {error.strerror}. Choose another --dir.") from None


def _files(agent: Agent[Any]) -> Iterator[tuple[str, bytes]]:
    for version, schema in agent.spec().forms.items():
        yield f"{agent.name}.v{version}.json", schema
    for part, contract in (("kept", agent.signature.kept), ("output", agent.signature.output)):
        if contract:
            yield f"{agent.name}.{part}.json", bytes(contract.schema)


def _problems(path: Path, old: Any, agents: dict[str, Agent[Any]], wanted: dict[Path, Any]) -> Iterator[str]:
    name, part, _ = path.name.split(".")
    agent = agents.get(name)
    if agent is None:
        yield f"{name} is no longer in the app. Restore it, or delete {path} once nothing hands work to it."
    elif part == "kept" and path in wanted:
        if found := breaks(old, wanted[path], "kept"):
            yield f"{name}: {'; '.join(found)}. `kept` has no upgrades, so let its type take both forms."
    elif part.startswith("v"):
        version = int(part[1:])
        if (schema := reader(agent.spec().forms, version)) is None:
            yield f"{name} went back from version {version} to {agent.version}. Restore it, or delete {path}."
        elif found := breaks(old, decode(schema), "input"):
            if version == agent.version:
                remedy = f"Set version={version + 1}, and convert the old form with @{name}.upgrade({version})"
            elif version in agent.upgrades:
                remedy = f"Let the function under @{name}.upgrade({version}) take the old form"
            else:
                remedy = f"Convert the old form with @{name}.upgrade({version}), or delete {path} once none is in use"
            yield f"{name} cannot read version {version}: {'; '.join(found)}. {remedy}."


def _read(path: Path) -> Any:
    try:
        schema = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise Invalid(f"{path} cannot be read: {error}. Restore it from git.") from None
    if not isinstance(schema, dict):
        raise Invalid(f"{path} is not a JSON Schema. Restore it from git.")
    return schema
