"""Rewrite the lists of Postgres's and Java's packages in wayline/local/pins/, for the platforms named.

    python scripts/pin_conda.py linux-64 linux-aarch64 osx-arm64 osx-64

The versions are in `wayline.local.conda.SPECS`.
"""

import argparse
import asyncio
import tempfile
from pathlib import Path

from rattler import BuildString, GenericVirtualPackage, PackageName, Version

from wayline.local import conda, pins

# The oldest systems on which the pinned packages must run.
SYSTEMS = {"linux": {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"}, "osx": {"__unix": "0", "__osx": "12.0"}}


async def pin(platform: str) -> None:
    system = [
        GenericVirtualPackage(PackageName(name), Version(version), BuildString("0"))
        for name, version in SYSTEMS[platform.split("-")[0]].items()
    ]
    with tempfile.TemporaryDirectory() as cache:
        for program in conda.SPECS:
            hashes = {}
            for record in await conda.solve(program, platform, system, Path(cache)):
                assert record.sha256, f"The channel has no SHA-256 for {record.file_name}"
                hashes[f"{record.subdir}/{record.file_name}"] = record.sha256.hex()
            pins.write(conda.pins_name(program, platform), hashes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("platforms", nargs="+", choices=["linux-64", "linux-aarch64", "osx-arm64", "osx-64"])
    for platform in parser.parse_args().platforms:
        asyncio.run(pin(platform))
