"""Finds the app that a command names: `file.py` or `module`, with an optional `:name`."""

import importlib
import importlib.util
import sys
import traceback
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from wayline.agents.app import App
from wayline.core.errors import WaylineError, nearest


def load_app(target: str) -> App:
    place, name = _split(target)
    try:
        module = _import_file(Path(place)) if _is_file(place) else _import_module(place)
    except (Exception, SystemExit) as error:
        raise WaylineError(_explain(place, error)) from None
    apps = {key: value for key, value in vars(module).items() if isinstance(value, App)}
    if name in apps:
        return apps[name]
    if name:
        raise WaylineError(
            f"{place} has no App named {name!r}.{nearest(name, apps) or ' Check the name after the colon.'}"
        )
    if "app" in apps or len(set(apps.values())) == 1:
        return apps.get("app") or next(iter(apps.values()))
    if apps:
        raise WaylineError(f"{place} has several apps: {', '.join(apps)}. Name one, as in {place}:{next(iter(apps))}.")
    raise WaylineError(f"{place} has no App. Add `app = wayline.App()` at its top level.")


def app_folder(target: str) -> Path:
    """Where the app's code is. It runs none of it, but refuses a file that is missing or does not parse."""
    place, _ = _split(target)
    if not _is_file(place):
        return Path.cwd()
    try:
        compile(_existing(Path(place)).read_bytes(), place, "exec", dont_inherit=True)
    except (WaylineError, OSError, SyntaxError, ValueError) as error:
        raise WaylineError(_explain(place, error)) from None
    return Path(place).resolve().parent


def _split(target: str) -> tuple[str, str]:
    place, colon, name = target.rpartition(":")
    return (place, name) if colon and not _is_file(name) else (target, "")


def _is_file(place: str) -> bool:
    return place.lower().endswith(".py") or "/" in place


def _existing(path: Path) -> Path:
    if not path.is_file():
        others = [file.name for file in path.parent.glob("*.py")]
        raise WaylineError(f"there is no such file.{nearest(path.name, others) or ' Check the path.'}")
    return path


def _import_file(path: Path) -> ModuleType:
    source = str(_existing(path).resolve())
    # Its neighbours can import it by its own name, unless that would hide a module such as `queue` or `email`.
    name = (
        path.stem if path.stem not in sys.modules and path.stem not in sys.stdlib_module_names else f"{path.stem}_app"
    )
    spec = importlib.util.spec_from_file_location(name, source, loader=SourceFileLoader(name, source))
    assert spec is not None and spec.loader is not None
    sys.path.insert(0, str(path.resolve().parent))
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_module(name: str) -> ModuleType:
    sys.path.insert(0, str(Path.cwd()))
    return importlib.import_module(name)


def _explain(place: str, error: BaseException) -> str:
    """The error with the lines of the user's own code that led to it, and none of ours."""
    report = traceback.TracebackException.from_exception(error)
    hidden = (str(Path(__file__).parents[1]), "<frozen", str(Path(importlib.__file__).parent))
    frames = "".join(traceback.format_list([frame for frame in report.stack if not frame.filename.startswith(hidden)]))
    if isinstance(error, WaylineError):
        return f"{place} does not import: {error}\n{frames}".rstrip()
    return f"{place} does not import:\n{frames}{''.join(report.format_exception_only())}Correct that and start again."
