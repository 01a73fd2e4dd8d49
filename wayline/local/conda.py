"""Fetches Postgres and Java from conda-forge.

A platform that has a list in `pins/` gets exactly those files. Any other gets the same version of the program, with
its libraries chosen at the time and every file checked against the hash in the channel's index.
"""

import asyncio
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import rattler

from wayline.local import pins
from wayline.local.cache import Report, cached, download_failed

CHANNEL = "conda-forge"
SPECS = {"Postgres": "postgresql ==18.6", "Java": "openjdk ==21.0.10"}


def installed(program: str, report: Report) -> Path:
    """Return the folder in which `program`, a key of SPECS, is installed."""
    name = pins_name(program, str(rattler.Subdir.current()))
    wanted = pins.read(name) if pins.exists(name) else {}
    return cached(program, (name, SPECS[program], wanted), partial(_fetch, program, wanted), report)


def pins_name(program: str, platform: str) -> str:
    return f"{program.lower()}-{platform}"


async def solve(
    program: str, platform: str, system: Sequence[rattler.GenericVirtualPackage], cache: Path
) -> list[rattler.RepoDataRecord]:
    return await rattler.solve(
        [CHANNEL],
        [SPECS[program]],
        gateway=rattler.Gateway(cache_dir=cache),
        platforms=[rattler.Subdir(platform), rattler.Subdir("noarch")],
        virtual_packages=system,
    )


def _fetch(program: str, wanted: pins.Pins, folder: Path) -> None:
    downloads = folder / "downloads"

    async def install() -> None:
        records = [_record(path, sha256) for path, sha256 in wanted.items()]
        if not records:
            system = [package.into_generic() for package in rattler.VirtualPackage.detect()]
            records = await solve(program, str(rattler.Subdir.current()), system, downloads)
        await rattler.install(records, folder, cache_dir=downloads, show_progress=False)

    try:
        asyncio.run(install())
    except Exception as error:  # Rattler's errors have no common base.
        raise download_failed(program, error) from error
    shutil.rmtree(downloads)


def _record(path: str, sha256: str) -> rattler.RepoDataRecord:
    platform, file = path.split("/")
    name, version, build = file.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)
    package = rattler.PackageRecord(
        name, version, rattler.BuildString(build), 0, platform, sha256=bytes.fromhex(sha256)
    )
    channel = rattler.Channel(CHANNEL).base_url
    return rattler.RepoDataRecord(package, file, channel + path, channel)
