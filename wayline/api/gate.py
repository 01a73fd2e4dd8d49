"""Lets a request in or refuses it, before any route runs and before its body is read."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from fastapi import FastAPI, Response
from fastapi.routing import iter_route_contexts
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wayline.api.access import PUBLIC, Rule, rule_of
from wayline.api.keyring import Keyring
from wayline.api.loopback import foreign
from wayline.api.problems import explain, problem
from wayline.core.errors import Forbidden, WaylineError, no_task
from wayline.core.limits import check_id
from wayline.db import keys
from wayline.db.database import Database
from wayline.db.keys import LOCAL, ROLES, Caller

_ANYONE = Caller(LOCAL, ROLES)


class _Door(NamedTuple):
    pattern: re.Pattern[str]
    path: str
    methods: set[str] | None
    endpoint: Any


class _Revoked(Exception):
    pass


class Gate:
    def __init__(self, app: ASGIApp, api: FastAPI, keyring: Keyring, db: Database) -> None:
        self._app = app
        self._doors = list(_doors(api))
        self._keyring = keyring
        self._db = db

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
        elif self._keyring.open:
            scope["state"]["holder"], scope["state"]["caller"] = _ANYONE, LOCAL
            await (foreign(dict(scope["headers"])) or self._app)(scope, receive, send)
        else:
            await self._with_key(scope, receive, send)

    async def _with_key(self, scope: Scope, receive: Receive, send: Send) -> None:
        rule, task = self._find(scope["method"], scope["path"])
        if not rule.keyed:
            return await self._app(scope, receive, send)
        scheme, _, key = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            detail = "This API needs a key. Send `Authorization: Bearer KEY`; Wayline's clients read WAYLINE_API_KEY."
            return await _unauthorized(detail)(scope, receive, send)
        hash = keys.hashed(key.strip())
        try:
            if hash not in self._keyring.callers:
                # It may have been made a moment ago.
                await self._keyring.refresh()
            if holder := self._keyring.callers.get(hash):
                _authorize(holder, rule)
                if holder.agents and task and not await keys.tasks_of(self._db, holder.agents, [check_id(task)]):
                    raise no_task(task)
        except WaylineError as error:
            return await explain(error)(scope, receive, send)
        if not holder:
            return await _unknown_key()(scope, receive, send)
        scope["state"]["holder"], scope["state"]["caller"] = holder, holder.name
        return await self._while_valid(hash, scope, receive, send)

    async def _while_valid(self, hash: bytes, scope: Scope, receive: Receive, send: Send) -> None:
        """A wait, a stream or a slow upload outlasts the check at its start, so it ends once its key is revoked."""
        started = False

        async def checked_receive() -> Message:
            message = await receive()
            if message["type"] == "http.request" and not started and hash not in self._keyring.callers:
                raise _Revoked
            return message

        async def checked_send(message: Message) -> None:
            nonlocal started
            if (message.get("more_body") or not started) and hash not in self._keyring.callers:
                raise _Revoked
            started = True
            await send(message)

        try:
            await self._app(scope, checked_receive, checked_send)
        except* _Revoked:
            if started:
                await send({"type": "http.response.body"})
            else:
                await _unknown_key()(scope, receive, send)

    def _find(self, method: str, path: str) -> tuple[Rule, str | None]:
        """The rule of the route that the router will choose, and the task that its path names."""
        for wanted in (method, "GET") if method == "HEAD" else (method,):
            for door in self._doors:
                if (door.methods is None or wanted in door.methods) and (found := door.pattern.match(path)):
                    return rule_of(door.endpoint, method), found["id"] if door.path.startswith("/tasks/{id}") else None
        return rule_of(None, method), None


def install(app: FastAPI, keyring: Keyring, db: Database) -> None:
    """Guard every route, also those added later, and say in the OpenAPI document what each needs."""
    app.add_middleware(Gate, api=app, keyring=keyring, db=db)
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        scheme = {"type": "http", "scheme": "bearer", "description": "A key from `wayline keys create`."}
        document.setdefault("components", {})["securitySchemes"] = {"key": scheme}
        for door in _doors(app):
            for method, operation in document["paths"].get(door.path, {}).items():
                if method.upper() in (door.methods or ()):
                    rule = rule_of(door.endpoint, method.upper())
                    operation["security"] = [{"key": [rule.role] if rule.role else []}] if rule.keyed else []
                    operation["x-limited-keys"] = rule.limited
        return document

    app.openapi = openapi  # type: ignore[method-assign]


class _Manual:
    access_rule = PUBLIC


def _doors(app: FastAPI) -> Iterator[_Door]:
    for route in iter_route_contexts(app.routes):
        endpoint = _Manual if route.path in (app.openapi_url, app.docs_url) else route.endpoint or route.app
        yield _Door(route.path_regex, route.path_format or "", route.methods, endpoint)


def _authorize(holder: Caller, rule: Rule) -> None:
    if rule.role and rule.role not in holder.roles:
        raise Forbidden(f"This request needs the role {rule.role}, which key {holder.name!r} lacks. Use one with it.")
    if holder.agents and not rule.limited:
        raise Forbidden(
            f"This request reaches beyond the tasks of {', '.join(holder.agents)}, to which key {holder.name!r} is "
            "limited. Use a key without a limit."
        )


def _unknown_key() -> Response:
    return _unauthorized("This API key is wrong, or was revoked. Check WAYLINE_API_KEY against `wayline keys list`.")


def _unauthorized(detail: str) -> Response:
    return problem(401, detail, headers={"WWW-Authenticate": "Bearer"})
