"""The page and its static files, under a policy that lets nothing else load or run."""

from functools import cache
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from wayline.api.access import public
from wayline.core.values import digest

router = APIRouter()
_STATIC = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


@router.get("/")
@public
async def home() -> Response:
    return RedirectResponse("/ui")


@router.get("/ui/static/{name:path}")
@public
async def static_file(request: Request, name: str) -> Response:
    return _file(request, name)


@router.get("/ui")
@router.get("/ui/{view:path}")
@public
async def page(request: Request) -> Response:
    """Every view is the same page, which reads its own address."""
    return _file(request, "index.html")


def _file(request: Request, name: str) -> Response:
    if name not in _files():
        raise HTTPException(404)
    body, media_type, tag = _files()[name]
    if request.headers.get("if-none-match") == tag:
        return Response(None, 304, {**_HEADERS, "ETag": tag})
    return Response(body, 200, {**_HEADERS, "ETag": tag}, media_type)


@cache
def _files() -> dict[str, tuple[bytes, str, str]]:
    bodies = {path: path.read_bytes() for path in _STATIC.rglob("*") if path.suffix in _TYPES}
    return {
        path.relative_to(_STATIC).as_posix(): (body, _TYPES[path.suffix], f'"{digest(body)}"')
        for path, body in bodies.items()
    }
