"""Static analysis with ruff. The code is read, and never run."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from ruff import find_ruff_bin  # type: ignore[import-untyped]

SYNTAX = "invalid-syntax"
_OPTIONS = ["--isolated", "--no-cache", "--no-respect-gitignore", "--exit-zero", "--output-format=json"]


def analyse(files: dict[str, str], rules: str, ignore: str) -> list[tuple[str, int, str, str]]:
    """The file, line, rule and message of each finding. The user's own ruff settings have no effect."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("RUFF_")}
    with tempfile.TemporaryDirectory(prefix="wayline-review-") as folder:
        # Names come from outside, so they are never used as paths.
        names = {f"file{index}.py": name for index, name in enumerate(files)}
        for stand_in, name in names.items():
            Path(folder, stand_in).write_bytes(files[name].encode())
        selection = [f"--select={rules}", *([f"--ignore={ignore}"] if ignore else []), "--target-version=py314"]
        command = [find_ruff_bin(), "check", *_OPTIONS, *selection, "."]
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, encoding="utf-8")
    if done.returncode:
        raise RuntimeError(f"ruff failed: {done.stderr.strip()}")
    return [
        (names[Path(found["filename"]).name], found["location"]["row"], found["code"] or SYNTAX, found["message"])
        for found in json.loads(done.stdout)
    ]
