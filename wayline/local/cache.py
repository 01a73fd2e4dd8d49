"""The user's cache of downloaded programs. A folder in it counts only once it is marked complete."""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from wayline.local.errors import LocalError

Report = Callable[[str], None]


def cached(name: str, contents: object, fetch: Callable[[Path], None], report: Report) -> Path:
    """Return the folder that `fetch` fills, calling it only if no process has yet finished doing so.

    The folder is named after `contents`, so a change of pins never alters the files of a running server.
    """
    root = Path(os.environ.get("WAYLINE_CACHE_DIR") or platformdirs.user_cache_dir("wayline")).expanduser().resolve()
    folder = root / f"{name.lower()}-{hashlib.sha256(repr(contents).encode()).hexdigest()[:12]}"
    complete = folder / ".complete"
    if complete.exists():
        return folder
    try:
        root.mkdir(parents=True, exist_ok=True)
        lock = FileLock(f"{folder}.lock")
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            report(f"Waiting for another process that is downloading {name}")
            held = lock.acquire()
        with held:
            if not complete.exists():
                report(f"Downloading {name} into {root} (first run only)")
                # Conda packages have their folder's path written into them, so it cannot be filled and then renamed.
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fetch(folder)
                complete.touch()
    except OSError as error:
        raise LocalError(
            f"Cannot write to the cache in {root}: {error.strerror}. Set WAYLINE_CACHE_DIR to a folder that you own."
        ) from error
    return folder


def download_failed(what: str, error: Exception) -> LocalError:
    return LocalError(
        f"Could not download {what}: {str(error).strip().rstrip('.')}. Check the network and try again, or set "
        "WAYLINE_DATABASE_URL and WAYLINE_KAFKA_BOOTSTRAP_SERVERS to use servers of your own."
    )
