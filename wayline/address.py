"""Where a client finds the API. It is apart from `settings`, whose imports would slow every short command."""

import os
from collections.abc import Mapping
from pathlib import Path

from wayline.core.errors import Invalid

DEV_ENV = Path(".wayline/env")
"""The settings that `wayline dev` writes, as NAME=value lines."""


def api_address(url: str | None, api_key: str | None) -> tuple[str, str | None]:
    """What is given, else the environment, else the file of `wayline dev`, whose key goes only to its own URL."""
    url = url or os.environ.get("WAYLINE_URL")
    api_key = api_key or os.environ.get("WAYLINE_API_KEY")
    if not url:
        dev = _dev_settings()
        url, api_key = dev.get("WAYLINE_URL") or "http://127.0.0.1:8000", api_key or dev.get("WAYLINE_API_KEY")
    if not url.lower().startswith(("http://", "https://")):
        raise Invalid("The API's URL has no http:// or https:// before it. Set WAYLINE_URL like http://127.0.0.1:8000.")
    return url.rstrip("/"), api_key.strip() if api_key else None


def _dev_settings() -> Mapping[str, str | None]:
    if not DEV_ENV.is_file():
        return {}
    from dotenv import dotenv_values

    return dotenv_values(DEV_ENV, encoding="utf-8-sig")
