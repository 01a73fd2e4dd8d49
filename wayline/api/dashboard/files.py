"""The page and its static files, under a policy that lets nothing else load or run."""

from functools import cache
from pathlib import Path
from string import Template

from fastapi import APIRouter, HTTPException, Response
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
}


@router.get("/")
@public
async def home() -> Response:
    return RedirectResponse("/ui")


@router.get("/ui/static/{version}/{name:path}")
@public
async def static_file(version: str, name: str) -> Response:
    if name not in _files():
        raise HTTPException(404)
    # During an upgrade, a page of one version may ask an API of the other.
    caching = "max-age=31536000, immutable" if version == _version() else "no-store"
    return Response(_files()[name], 200, {**_HEADERS, "Cache-Control": caching}, _TYPES[Path(name).suffix])


@router.get("/ui")
@router.get("/ui/{view:path}")
@public
async def page() -> Response:
    """Every view is the same page, which reads its own address. It names all modules, so that they load at once."""
    static = f"/ui/static/{_version()}"
    modules = "".join(f'<link rel="modulepreload" href="{static}/{name}">' for name in _files() if name.endswith(".js"))
    html = Template(_files()["index.html"].decode()).substitute(static=static, modules=modules)
    return Response(html, 200, {**_HEADERS, "Cache-Control": "no-cache"}, _TYPES[".html"])


@cache
def _files() -> dict[str, bytes]:
    paths = sorted(path for path in _STATIC.rglob("*") if path.suffix in _TYPES)
    return {path.relative_to(_STATIC).as_posix(): path.read_bytes() for path in paths}


@cache
def _version() -> str:
    return digest(b"".join(_files().values()))[:12]
