"""Bodies in and out. They bypass pydantic, so that users' values pass through as the JSON text that they are."""

import re
from codecs import BOM_UTF8
from typing import Any, TypeVar

import msgspec
from fastapi import FastAPI, Request, Response

from wayline.api import problems
from wayline.core.errors import Invalid, Refused, TooLarge, shorten
from wayline.core.limits import EVENT_BYTES, MIB
from wayline.core.values import encode, too_deep

T = TypeVar("T")
_REFERENCE = "#/components/schemas/{name}"
_HALF_A_PAIR = re.compile(rb"\\ud[89ab]\w\w(?!\\ud[c-f])", re.IGNORECASE)
"""The decoder reports this as truncated input."""
_documented: list[Any] = []


async def read(request: Request, kind: type[T]) -> T:
    """An empty body is an empty object."""
    if int(request.headers.get("content-length", 0)) > EVENT_BYTES:
        raise _too_large()
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        if (size := size + len(chunk)) > EVENT_BYTES:
            raise _too_large()
    text = b"".join(chunks).removeprefix(BOM_UTF8) or b"{}"
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.ValidationError as error:
        cause = shorten(str(error), 300)
        place, name = re.search(r"at `\$\.?(.*)`$", cause), re.search(r"field `(.*?)`", cause)
        field = ".".join(found[1] for found in (place, name) if found and found[1])
        raise Invalid(
            f"The body does not fit: {cause}. See /docs for what this request takes.", field or "body"
        ) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if half := _HALF_A_PAIR.search(text):
            cause = f"The body holds {half[0].decode()}, half of a surrogate pair. Send whole Unicode characters."
            raise Invalid(cause, "body") from None
        raise Refused(f"The body is not JSON: {error}. Send one JSON object in UTF-8.", "body") from None
    except RecursionError:
        raise too_deep("body") from None


def reply(value: Any, status: int = 200) -> Response:
    return Response(encode(value), status, media_type="application/json")


def documented(body: Any = None, replies: dict[int, Any] | None = None, also: dict[str, Any] | None = None) -> Any:
    """Route options that put these types in the OpenAPI document. `also` adds media types to the first reply."""
    responses: dict[int | str, dict[str, Any]] = {
        status: {"content": {"application/json": {"schema": _schema(kind)}} if kind else {}}
        for status, kind in (replies or {}).items()
    }
    first = next(iter(responses), 200)
    for media_type, kind in (also or {}).items():
        responses[first]["content"][media_type] = {"schema": _schema(kind)}
    refusal = {"content": {problems.MEDIA_TYPE: {"schema": _schema(problems.Problem)}}}
    responses |= {"4XX": {"description": "Refused", **refusal}, 503: {"description": "Postgres is away", **refusal}}
    request = (
        {"requestBody": {"required": True, "content": {"application/json": {"schema": _schema(body)}}}} if body else {}
    )
    return {"status_code": first, "responses": responses, "openapi_extra": request, "response_class": Response}


def add_components(app: FastAPI) -> None:
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        document = generate()
        _, components = msgspec.json.schema_components(_documented, ref_template=_REFERENCE)
        document.setdefault("components", {}).setdefault("schemas", {}).update(components)
        return document

    app.openapi = openapi  # type: ignore[method-assign]


def _schema(kind: Any) -> dict[str, Any]:
    _documented.append(kind)
    return msgspec.json.schema_components([kind], ref_template=_REFERENCE)[0][0]


def _too_large() -> TooLarge:
    return TooLarge(f"The body is over the limit of {EVENT_BYTES // MIB} MiB. Send fewer tasks at once.", "body")
