"""Fetches the Kafka broker: the jars that Apache publishes for Maven, each checked against its pinned hash."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from wayline.local import pins
from wayline.local.cache import Report, cached, download_failed
from wayline.local.errors import LocalError


def kafka_jars(report: Report) -> Path:
    """Return the folder that holds the broker's class path."""
    wanted = pins.read("kafka")
    return cached("Kafka", wanted, partial(_fetch_all, wanted), report)


def _fetch_all(wanted: pins.Pins, folder: Path) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(partial(_fetch, folder), wanted, wanted.values()))
    shutil.rmtree(folder / "downloads")


def _fetch(folder: Path, coordinate: str, sha256: str) -> None:
    from jgo.maven import MavenContext  # Slow to import, and needed on the first run alone.

    group, name, version = coordinate.split(":")
    maven = MavenContext(repo_cache=folder / "downloads", local_repos=[], timeout=60)
    try:
        jar = maven.project(group, name).at_version(version).artifact().resolve()
    except (OSError, RuntimeError) as error:
        raise download_failed(coordinate, error) from error
    if pins.sha256(jar) != sha256:
        raise LocalError(
            f"The download of {coordinate} does not match its pinned SHA-256, so it was not used. "
            "Try again; if it persists, look for a proxy that alters downloads."
        )
    jar.rename(folder / jar.name)
