"""Reads the code that the demo reviews."""

import tokenize
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from click import format_filename

from wayline.core.errors import Invalid
from wayline.core.limits import MIB
from wayline.local.projects import python_files

_MOST_BYTES = 12 * MIB


def read_sources(paths: Sequence[Path]) -> dict[str, str]:
    """The source of each file, and of the Python files in each folder. With no paths, the bundled sample."""
    if not paths:
        return {"sample.py": files("wayline.demo").joinpath("sample.py.txt").read_text("utf-8")}
    found = [file for path in paths for file in (python_files(path) if path.is_dir() else [path])]
    if not found:
        raise Invalid(f"There is no Python file in {', '.join(map(str, paths))}. Name one, or none for the sample.")
    sources = {format_filename(file): _read(file) for file in found}
    if sum(map(len, sources.values())) > _MOST_BYTES:
        raise Invalid(f"That is over {_MOST_BYTES // MIB} MiB of code, too much for one review. Name fewer files.")
    return sources


def _read(file: Path) -> str:
    try:
        with tokenize.open(file) as source:
            return source.read()
    except OSError as error:
        raise Invalid(f"{file} cannot be read: {error.strerror}. Check the path and its permissions.") from None
    except (SyntaxError, UnicodeDecodeError):
        raise Invalid(
            f"{file} is not Python source in UTF-8, or in an encoding that it declares. Save it as UTF-8."
        ) from None
