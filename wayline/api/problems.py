"""Every error as an RFC 9457 problem document that names the field and the remedy."""

from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from wayline.core.errors import Refused, Unavailable, WaylineError
from wayline.core.values import encode

MEDIA_TYPE = "application/problem+json"


class Problem(Struct, omit_defaults=True):
    type: str
    title: str
    status: int
    detail: str
    field: str | None = None


def problem(status: int, detail: str, field: str | None = None, headers: dict[str, str] | None = None) -> Response:
    body = Problem("about:blank", HTTPStatus(status).phrase, status, detail, field)
    return Response(encode(body), status, headers, MEDIA_TYPE)


def install(app: FastAPI) -> None:
    for kind in (WaylineError, RequestValidationError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(kind, _handle)


async def _handle(request: Request, error: Exception) -> Response:
    return explain(error)


def explain(error: Exception) -> Response:
    if isinstance(error, Refused):
        return problem(error.status, str(error), error.field)
    if isinstance(error, WaylineError):
        return problem(503 if isinstance(error, Unavailable) else 500, str(error), headers={"Retry-After": "1"})
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        field = str(first["loc"][-1])
        return problem(422, f"{field}: {first['msg']}. See /docs for what this request takes.", field)
    if isinstance(error, HTTPException):
        detail = f"{error.detail}. See /docs for the requests that exist."
        return problem(error.status_code, detail, headers=dict(error.headers or {}))
    if isinstance(error, ClientDisconnect):
        return problem(400, "The request was cut short. Send it again.")
    return problem(500, "Wayline failed to handle this request. The API's log has the cause.")
