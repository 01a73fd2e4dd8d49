"""Applying a routes file, and showing the routes and how their candidates compare."""

from collections.abc import Iterator

from wayline.core.fleet_views import Comparison, Difference, RoutesView, RouteView, Side, TargetView
from wayline.core.routes import Route
from wayline.core.trials import Trial
from wayline.db import routes, trials
from wayline.db.database import Database
from wayline.engine.registry import Registry, set_apart


async def apply(db: Database, registry: Registry, text: str, by: str, *, dry_run: bool = False) -> RoutesView:
    """Replace every route, or raise `Invalid` and change none."""
    # Imported here so that only this request pays for loading YAML.
    from wayline.core.routes_file import read_routes

    await registry.refresh()
    wanted = read_routes(text, registry.agents)
    if dry_run:
        return RoutesView(_views(registry, wanted), text, None, None)
    await routes.apply(db, text, wanted, by)
    return await show(db, registry)


async def show(db: Database, registry: Registry) -> RoutesView:
    await registry.refresh()
    return RoutesView(_views(registry, list(registry.routes.values())), *await routes.source(db))


async def compare(db: Database, route: str | None, seconds: float, samples: int) -> list[Comparison]:
    return [
        Comparison(
            each.route,
            each.candidate,
            each.mode,
            each.done + each.lost,
            each.agreed,
            each.lost,
            each.pending,
            Side(*each.real),
            Side(each.tried[0] + each.lost, *each.tried[1:]),
            [_difference(trial) for trial in await trials.different(db, each, seconds, samples)],
        )
        for each in await trials.totals(db, route, seconds)
    ]


def _difference(trial: Trial) -> Difference:
    step, real, tried = trial.step, trial.real, trial.tried
    assert step.payload and tried
    return Difference(trial.task, step.number, step.payload.input, real.agent, real.outcome, tried.outcome)


def _views(registry: Registry, listed: list[Route]) -> list[RouteView]:
    by_name, views = {route.name: route for route in listed}, []
    on_trial = set_apart({agent for route in listed for _, agent in route.candidates}, registry.workers)
    for name, targets in sorted(registry.resolve(listed).items()):
        route, total = by_name.get(name, Route(name)), sum(target.weight for target in targets)
        shown = [
            TargetView(target.agent, target.weight / total, sum(target.agent in w.agents for w in registry.workers))
            for target in targets
        ]
        warnings = list(_warnings(registry, route, [target.agent for target in targets], on_trial))
        views.append(
            RouteView(name, name in by_name, shown, route.check or None, route.shadow or None, route.sample, warnings)
        )
    return views


def _warnings(registry: Registry, route: Route, targets: list[str], on_trial: set[str]) -> Iterator[str]:
    for agent in targets:
        if agent not in registry.live:
            yield f"{agent} has no live worker. Start one with `wayline worker APP --agents {agent}`."
    for _, agent in route.candidates:
        if agent not in on_trial:
            yield (
                f"{agent} gets no trials until it has a worker of its own, where a crash can harm no real step. "
                f"Start one with `wayline worker APP --agents {agent}`."
            )
