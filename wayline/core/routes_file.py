"""Reads a routes file, and refuses the whole of a wrong one with its line.

It walks YAML's nodes, not their values: nodes know their line, keep repeated keys, and leave a name like `no` as text.
"""

import re
from collections.abc import Mapping

import yaml

from wayline.core.errors import Invalid, nearest, shorten
from wayline.core.registry import AgentSpec
from wayline.core.routes import Route, resolve

_KEYS = ("to", "check", "shadow", "sample")
_NUMBER = re.compile(r"([0-9]{1,9}(?:\.[0-9]{0,9})?|\.[0-9]{1,9})\s*(%?)")
_Pairs = dict[str, tuple[yaml.Node, yaml.Node]]


def read_routes(text: str, agents: Mapping[str, AgentSpec]) -> list[Route]:
    document = _compose(text)
    if document is None:
        raise Invalid("line 1: The file is empty. To remove every route, write `routes: {}`.", "text")
    top = _pairs(document, "The file", "routes:", fold=True)
    for key, _ in (pair for name, pair in top.items() if name != "routes"):
        raise _wrong(key, f"{_shown(key)} is not a section. Put every route under `routes:`.")
    if not top or _is_empty(top["routes"][1]):
        raise _wrong(document, "There is nothing under `routes:`. To remove every route, write `routes: {}`.")
    routes = _pairs(top["routes"][1], "`routes`", "writer: {to: writer_v2}")
    return [_route(key, body, agents) for key, body in routes.values()]


def _compose(text: str) -> yaml.Node | None:
    try:
        document: yaml.Node | None = yaml.compose(text, yaml.SafeLoader)
        return document
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        start = f" that starts on line {error.context_mark.line + 1}" if error.context and error.context_mark else ""
        cause = f"{error.problem} ({error.context}{start})" if error.context else str(error.problem)
        if pasted := re.search(r"^[^#\n]*\xa0", text, re.MULTILINE):
            line, cause = text.count("\n", 0, pasted.end()) + 1, "it has a no-break space, which looks like a space"
    except yaml.reader.ReaderError as error:
        line, cause = text.count("\n", 0, error.position) + 1, "it has a control character"
    except RecursionError:
        line, cause = 1, "it is nested too deeply"
    raise Invalid(f"line {line}: This is not YAML: {shorten(cause, 300)}. Correct it, and indent with spaces.", "text")


def _route(key: yaml.Node, body: yaml.Node, agents: Mapping[str, AgentSpec]) -> Route:
    name = str(key.value)
    known = {*agents, *(capability for spec in agents.values() for capability in spec.capabilities)}
    if name not in known:
        remedy = nearest(name, known) or " Start a worker that has it first."
        raise _wrong(key, f"{_shown(key)} is neither an agent nor a capability.{remedy}")
    pairs = _pairs(body, f"Route {name}", "to: {writer: 90, writer_v2: 10}", fold=True)
    for option, (node, _) in pairs.items():
        if option not in _KEYS:
            raise _wrong(
                node, f"{_shown(node)} is not part of a route. Use {', '.join(_KEYS)}.{nearest(option, _KEYS)}"
            )
    given = {option: value for option, (_, value) in pairs.items()}
    route = Route(
        name,
        _weights(given["to"], agents) if "to" in given else {},
        _agent(given["check"], agents) if "check" in given else "",
        _agent(given["shadow"], agents) if "shadow" in given else "",
        _share(given["sample"]) if "sample" in given else 1.0,
    )
    to = route.to or {target.agent: 1.0 for target in resolve([route], agents.values(), {})[name]}
    for mode, candidate in route.candidates:
        if to.get(candidate) or not to.keys() <= agents.keys():
            raise _wrong(
                given[mode],
                f"{candidate} would get both the real work of {name} and trials, which could then harm it. "
                f"Remove `{mode}:`, or send the work to others with `to:`.",
            )
    if route.shadow and not agents[route.shadow].pure:
        raise _wrong(
            given["shadow"],
            f"{route.shadow} cannot be a shadow, as it may have outside effects. "
            "If it has none, declare it with @app.agent(pure=True). Otherwise use `check:`.",
        )
    if route.shadow and agents[route.shadow].limited:
        raise _wrong(
            given["shadow"],
            f"{route.shadow} cannot be a shadow, as it would take its limits from real steps. "
            "Leave out its uses= while it is one, and bound it with `sample:` and concurrency=.",
        )
    if "sample" in given and not route.candidates:
        raise _wrong(given["sample"], "`sample` is for `check` and `shadow`, and the route has neither. Remove it.")
    return route


def _weights(node: yaml.Node, agents: Mapping[str, AgentSpec]) -> dict[str, float]:
    if isinstance(node, yaml.MappingNode):
        pairs = _pairs(node, "`to`", "writer: 90").values()
        weights = {_agent(agent, agents): _number(weight, "a weight")[0] for agent, weight in pairs}
        if len({_number(weight, "a weight")[1] for _, weight in pairs if _number(weight, "a weight")[0]}) > 1:
            raise _wrong(node, "Some weights are percentages and some are not. Write them all alike.")
    else:
        weights = {
            _agent(each, agents): 1.0 for each in (node.value if isinstance(node, yaml.SequenceNode) else [node])
        }
    if not any(weights.values()):
        raise _wrong(node, "No target has a weight above 0, so the work would go nowhere. Give one a weight.")
    return weights


def _agent(node: yaml.Node, agents: Mapping[str, AgentSpec]) -> str:
    if not isinstance(node, yaml.ScalarNode) or _is_empty(node):
        raise _wrong(node, "An agent's name is needed here. Write one name.")
    if node.value not in agents:
        remedy = nearest(node.value, agents) + " A target must have had a worker: start one first."
        raise _wrong(node, f"There is no agent {_shown(node)}.{remedy}")
    return str(node.value)


def _share(node: yaml.Node) -> float:
    number, percent = _number(node, "a share")
    share = number / 100 if percent else number
    if not 0 < share <= 1:
        raise _wrong(node, f"{_shown(node)} is not a share of the tasks. Write it like 10% or 0.1.")
    return share


def _number(node: yaml.Node, what: str) -> tuple[float, bool]:
    found = _NUMBER.fullmatch(node.value.strip()) if isinstance(node, yaml.ScalarNode) else None
    if not found:
        raise _wrong(node, f"{_shown(node)} is not {what}. Write a number that is not negative, like 10, 0.5 or 10%.")
    return float(found[1]), bool(found[2])


def _pairs(node: yaml.Node, what: str, example: str, *, fold: bool = False) -> _Pairs:
    if not isinstance(node, yaml.MappingNode) or not all(isinstance(key, yaml.ScalarNode) for key, _ in node.value):
        raise _wrong(node, f"{what} must hold names with values. Write it like `{example}`.")
    pairs: _Pairs = {}
    for key, value in node.value:
        name = key.value.lower() if fold else key.value
        if name in pairs:
            raise _wrong(key, f"{_shown(key)} is also on line {pairs[name][0].start_mark.line + 1}. Keep one of them.")
        pairs[name] = key, value
    return pairs


def _is_empty(node: yaml.Node) -> bool:
    return bool(node.value == "")


def _shown(node: yaml.Node) -> str:
    return repr(shorten(node.value, 100)) if isinstance(node, yaml.ScalarNode) else "This"


def _wrong(node: yaml.Node, message: str) -> Invalid:
    return Invalid(f"line {node.start_mark.line + 1}: {message}", "text")
