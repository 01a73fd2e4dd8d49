"""The agents that a kit runs: its apps' own, and stand-ins for some."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

from wayline.agents.agent import Agent
from wayline.agents.app import App
from wayline.core import forms
from wayline.core.errors import Invalid, nearest, shorten
from wayline.core.routes import Route, Routing, resolve
from wayline.core.routes_file import read_routes
from wayline.core.where import Fleet, Staffing


class Cast:
    def __init__(self, apps: Iterable[App]) -> None:
        self.apps = list(apps)
        self._routes: list[Route] = []
        self.roles: dict[str, tuple[App, Agent[Any]]] = {}
        for app in self.apps:
            if not isinstance(app, App):
                raise Invalid(f"The kit got {app!r} in place of an App. Pass the app that the agents belong to.")
            for name, agent in app.select().items():
                if name in self.roles:
                    raise Invalid(f"Two of the kit's apps have an agent named {name}. Leave one app out.")
                self._add(app, agent)

    @property
    def fleet(self) -> Fleet:
        return {name: Staffing(1, agent.retry.attempts, agent.version) for name, (_, agent) in self.roles.items()}

    @cached_property
    def routing(self) -> Routing:
        agents = [agent for _, agent in self.roles.values()]
        return resolve(
            self._routes, [agent.spec() for agent in agents], {agent.name: agent.version for agent in agents}
        )

    def apply_routes(self, text: str) -> None:
        self._routes = read_routes(text, {name: agent.spec() for name, (_, agent) in self.roles.items()})
        vars(self).pop("routing", None)

    def address(self, name: str, value: Any, task: str) -> str:
        """Check an input from outside as the API does, and return `name@version`."""
        if (bare := name.partition("@")[0]) not in self.routing:
            self.agent(bare)
        known = {each: agent.spec().forms for each, (_, agent) in self.roles.items()}
        return forms.address(name, value, task, known, self.routing)

    def agent(self, name: str) -> Agent[Any]:
        if name not in self.roles:
            remedy = nearest(name, self.roles) or " Pass its app to the kit, or a stand-in with replace=."
            raise Invalid(f"There is no agent {shorten(name, 100)!r}.{remedy}", "agent")
        return self.roles[name][1]

    def replace(self, target: Agent[Any] | str, function: Callable[..., Any]) -> None:
        """A stand-in keeps the options and the types of the agent, so it cannot drift from them unnoticed."""
        name = target.name if isinstance(target, Agent) else target
        if not callable(function):
            raise Invalid(f"The stand-in for {name} is not a function. For a fixed value, use `lambda _: value`.")
        function = function.function if isinstance(function, Agent) else function
        stand_in: Agent[Any] = Agent(function, name=name)
        if name not in self.roles:
            return self._add(self.apps[0], stand_in)
        app, original = self.roles[name]
        own, theirs = stand_in.signature, original.signature
        agent = copy(original)
        agent.function, agent.is_async = function, stand_in.is_async
        agent.signature = replace(
            own, input=theirs.input, output=theirs.output or own.output, kept=own.kept and (theirs.kept or own.kept)
        )
        return self._add(app, agent)

    def _add(self, app: App, agent: Agent[Any]) -> None:
        agent = copy(agent)
        # Jitter would make one seed give different runs.
        agent.retry = replace(agent.retry, jitter=0.0)
        self.roles[agent.name] = app, agent
        vars(self).pop("routing", None)
