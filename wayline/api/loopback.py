"""What an API with no keys refuses: whatever does not come from this machine's own programs."""

import ipaddress
import re
from functools import lru_cache

from fastapi import Response

from wayline.api.problems import problem

_MAKE_KEY = "Make a key with `wayline keys create`, and send it with each request."


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def foreign(headers: dict[bytes, bytes]) -> Response | None:
    """With no keys, any web page could call the API through its visitor's browser, and a proxy could expose it."""
    host, origin = headers.get(b"host", b""), headers.get(b"origin")
    if not _names_loopback(host):
        cause = "a Host other than localhost"
    elif origin is not None and origin.lower() != b"http://" + host.lower():
        cause = "a page from another Origin"
    elif b"x-forwarded-for" in headers or b"forwarded" in headers:
        cause = "a request through a proxy"
    else:
        return None
    return problem(403, f"No API key is set up, so this API refuses {cause}. {_MAKE_KEY}")


@lru_cache(maxsize=64)
def _names_loopback(host: bytes) -> bool:
    return is_loopback(re.sub(r":\d+$", "", host.decode("latin-1").lower()).strip("[]"))
