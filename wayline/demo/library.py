"""Reads the documents that the demo's researcher is given."""

from collections.abc import Sequence
from pathlib import Path

from click import format_filename

from wayline.core.errors import Invalid
from wayline.core.limits import MIB

QUESTION = "What are the main points, and what should happen next?"
_KINDS = (".md", ".rst", ".txt")
_MOST_FILES = 50


def read_documents(paths: Sequence[Path]) -> dict[str, str]:
    """The text of each file, and of the text files directly in each folder. With no paths, the bundled sample."""
    if not paths:
        return {file.name: _read(file) for file in _inside(Path(__file__).with_name("documents"))}
    found = [file for path in paths for file in (_inside(path) if path.is_dir() else [path])]
    if len(found) > _MOST_FILES or sum(file.stat().st_size for file in found) > MIB:
        raise Invalid(f"The demo pays a model to read every file, so it takes {_MOST_FILES} and 1 MiB. Name fewer.")
    documents = {format_filename(file): text for file in found if (text := _read(file))}
    if not documents:
        raise Invalid(f"There is no text in {', '.join(map(str, paths))}. Name {', '.join(_KINDS)} files, or a folder.")
    return documents


def _inside(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("[!.]*") if file.suffix.lower() in _KINDS and file.is_file())


def _read(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig").strip()
    except OSError as error:
        raise Invalid(f"{file} cannot be read: {error.strerror}. Check the path and its permissions.") from None
    except UnicodeDecodeError:
        raise Invalid(f"{file} is not text in UTF-8. Save it as UTF-8.") from None
