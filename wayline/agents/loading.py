"""Finds the app that a command names: `file.py` or `module`, with an optional `:name`."""

import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType

from wayline.agents.app import App
from wayline.core.errors import WaylineError, nearest


def load_app(target: str) -> App:
    place, _, name = target.rpartition(":") if ":" in target else (target, "", "")
    try:
        module = _import_file(Path(place)) if place.lower().endswith(".py") or "/" in place else _import_module(place)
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


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise WaylineError("there is no such file. Check the path.")
    # Its neighbours can import it by its own name, unless that would hide a module such as `queue` or `email`.
    name = (
        path.stem if path.stem not in sys.modules and path.stem not in sys.stdlib_module_names else f"{path.stem}_app"
    )
    spec = importlib.util.spec_from_file_location(name, path.resolve())
    if spec is None or spec.loader is None:
        raise WaylineError("it is not a Python file. Name one that ends in .py.")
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
