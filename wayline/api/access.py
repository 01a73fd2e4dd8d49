"""What a route asks of its caller.

A route that says nothing needs a key that is not limited to certain agents, with the role `read` if it is a GET and
`operate` otherwise. To say something else, put one line under its `@router` line:

    @needs("answer")                 another role
    @needs("read", limited=True)     also keys limited to certain agents; see `needs`
    @public                          no key; also `app.mount(path, public(StaticFiles(...)))`
"""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple, TypeVar

from fastapi import APIRouter, Request, Response

from wayline.api.service import service
from wayline.api.wire import documented, reply
from wayline.core.errors import Forbidden, shorten
from wayline.db import keys
from wayline.db.keys import Caller, Role

T = TypeVar("T")
router = APIRouter(tags=["access"])


class Rule(NamedTuple):
    role: Role | None
    limited: bool = False
    keyed: bool = True


PUBLIC = Rule(None, limited=True, keyed=False)


def needs(role: Role | None, *, limited: bool = False) -> Callable[[T], T]:
    """None is any key. `limited` promises that the route shows and changes nothing of other agents' tasks.

    The gate sees to that for the task in a path that starts with /tasks/{id}. For anything else the route calls
    `limit`, `visible` or `require_agent`.
    """
    return lambda endpoint: _declare(endpoint, Rule(role, limited))


def public(endpoint: T) -> T:
    return _declare(endpoint, PUBLIC)


def rule_of(endpoint: Any, method: str) -> Rule:
    return getattr(endpoint, "access_rule", None) or Rule("read" if method in ("GET", "HEAD") else "operate")


def limit(request: Request) -> tuple[str, ...] | None:
    """The agents to whose tasks the caller is limited, if it is."""
    holder: Caller = request.scope["state"]["holder"]
    return holder.agents


async def visible(request: Request, ids: Collection[str]) -> set[str]:
    """Those of `ids` that the caller may know of."""
    agents = limit(request)
    return set(ids) if agents is None else await keys.tasks_of(service(request).engine.db, agents, ids)


def require_agent(request: Request, agent: str) -> None:
    if (agents := limit(request)) is not None and agent not in agents:
        raise Forbidden(
            f"This key is limited to tasks of {', '.join(agents)}, and not for {shorten(agent, 100)!r}. "
            "Use a key that is.",
            "agent",
        )


def _declare(endpoint: T, rule: Rule) -> T:
    endpoint.access_rule = rule  # type: ignore[attr-defined]
    return endpoint


@router.get("/me", **documented(replies={200: Caller}))
@needs(None, limited=True)
async def me(request: Request) -> Response:
    """The caller's name, its roles, and the agents to whose tasks it is limited (null if it is not)."""
    return reply(request.scope["state"]["holder"])
