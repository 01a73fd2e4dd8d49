"""The lists in this folder name every file that may be downloaded, one `NAME SHA-256` a line."""

import hashlib
from pathlib import Path

FOLDER = Path(__file__).parent

Pins = dict[str, str]


def exists(name: str) -> bool:
    return (FOLDER / f"{name}.txt").exists()


def read(name: str) -> Pins:
    lines = (FOLDER / f"{name}.txt").read_text().splitlines()
    return dict(line.split() for line in lines if not line.startswith("#"))


def write(name: str, pins: Pins) -> None:
    lines = ["# Made by a script in scripts/. Do not edit.", *(f"{file} {pins[file]}" for file in sorted(pins))]
    (FOLDER / f"{name}.txt").write_text("\n".join(lines) + "\n")


def sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
