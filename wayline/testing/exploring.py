"""`explore`: one scenario under many orders of its parallel steps, with a crash after each step's function."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from wayline.agents.app import App
from wayline.core.errors import Invalid, shorten
from wayline.core.views import TaskView
from wayline.testing.kit import Kit

T = TypeVar("T")


class Diverged(AssertionError):
    """The result depends on timing, or on a function running only once."""

    def __init__(self, expected: Any, others: list[tuple[Any, list[int]]], runs: int, crash: bool) -> None:
        self.seeds = sorted(seed for _, seeds in others for seed in seeds)
        lines = [f"{len(self.seeds)} of {runs} runs differ from the plain run, which gave {_shown(expected)}."]
        for result, seeds in others[:5]:
            kit = f"Kit(app, seed={seeds[0]}{', crash=True' * crash})"
            lines.append(f"  {len(seeds)} gave {_shown(result)}. To see it again, use {kit}.")
        super().__init__("\n".join(lines))


def explore(
    app: App,
    scenario: Callable[[Kit], T],
    *,
    runs: int = 50,
    crash: bool = True,
    replace: Mapping[Any, Any] | None = None,
) -> T:
    """Run `scenario` on a plain kit, then on `runs` seeded ones. Returns its result, or raises `Diverged`.

    Tasks are compared by status, result and type of error, and any other result with `==`.
    """
    if runs < 1:
        raise Invalid(f"explore got runs={runs!r}. Give at least 1.")
    with Kit(app, replace=replace) as kit:
        plain = scenario(kit)
    expected = _essence(plain)
    others: list[tuple[Any, list[int]]] = []
    for seed in range(runs):
        try:
            with Kit(app, replace=replace, seed=seed, crash=crash) as kit:
                result = _essence(scenario(kit))
        except Exception as error:
            error.add_note(f"To see it again, use Kit(app, seed={seed}{', crash=True' * crash}).")
            raise
        if result != expected:
            if (seeds := next((seeds for seen, seeds in others if seen == result), None)) is None:
                others.append((result, seeds := []))
            seeds.append(seed)
    if others:
        raise Diverged(expected, others, runs, crash)
    return plain


def _essence(result: Any) -> Any:
    if not isinstance(result, TaskView):
        return result
    return {"status": result.status, **({"error": result.error.type} if result.error else {"result": result.result})}


def _shown(result: Any) -> str:
    return shorten(repr(result), 400)
