"""Where a client finds the API. It is apart from `settings`, whose imports would slow every short command."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from wayline.core.errors import Invalid

DEV_ENV = Path(".wayline/env")
"""The settings that `wayline dev` writes, as NAME=value lines."""


def api_address(url: str | None, api_key: str | None) -> tuple[str, str | None]:
    """What is given, else the environment, else the file of `wayline dev`, whose key goes only to its own URL."""
    url = url or os.environ.get("WAYLINE_URL")
    api_key = api_key or os.environ.get("WAYLINE_API_KEY")
    if not api_key and (file := os.environ.get("WAYLINE_API_KEY_FILE")):
        api_key = read_secret(Path(file), "WAYLINE_API_KEY_FILE")
    if not url:
        dev = dev_settings()
        url, api_key = dev.get("WAYLINE_URL") or "http://127.0.0.1:8000", api_key or dev.get("WAYLINE_API_KEY")
    if not url.lower().startswith(("http://", "https://")):
        raise Invalid("The API's URL has no http:// or https:// before it. Set WAYLINE_URL like http://127.0.0.1:8000.")
    if "@" in url:
        raise Invalid("The API's URL holds a user or password. Take it out, and put the key in WAYLINE_API_KEY.")
    return url.rstrip("/"), checked_key(api_key) if api_key else None


def checked_key(key: str) -> str:
    if not re.fullmatch(r"[!-~]+", key := key.strip()):
        raise Invalid(
            "The API key is not one word of ASCII. Put the key alone in WAYLINE_API_KEY, or in WAYLINE_API_KEY_FILE."
        )
    return key


def read_secret(file: Path, setting: str) -> str:
    """An error names neither the content nor the path, which may be the secret itself in the wrong setting."""
    try:
        text = file.read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise Invalid(f"The file in {setting} cannot be read: {error.strerror}. Check its path and owner.") from None
    except UnicodeDecodeError:
        raise Invalid(f"The file in {setting} is not UTF-8 text. Save it as UTF-8.") from None
    if not text:
        raise Invalid(f"The file in {setting} is empty. Put the key in it, or unset {setting}.")
    return text


def dev_settings() -> Mapping[str, str | None]:
    if not DEV_ENV.is_file():
        return {}
    from dotenv import dotenv_values

    return dotenv_values(DEV_ENV, encoding="utf-8-sig")
