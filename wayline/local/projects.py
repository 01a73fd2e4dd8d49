"""Finds a project's own Python files."""

import os
from collections.abc import Iterator
from pathlib import Path

_FOREIGN = {"__pycache__", "node_modules", "site-packages"}


def folders(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with the names of its Python files, leaving out hidden folders and installed packages."""
    for folder, below, names in os.walk(root):
        below[:] = sorted(
            name
            for name in below
            if not name.startswith(".") and name not in _FOREIGN and not os.path.exists(f"{folder}/{name}/pyvenv.cfg")
        )
        yield Path(folder), sorted(filter(is_python, names))


def python_files(root: Path) -> list[Path]:
    return [folder / name for folder, names in folders(root) for name in names]


def is_python(name: str) -> bool:
    return name.lower().endswith(".py") and not name.startswith(".")
