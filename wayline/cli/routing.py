"""`wayline routes`: show, apply and compare."""

from typing import BinaryIO

import click

from wayline.cli import output
from wayline.core.errors import Invalid, shorten
from wayline.core.fleet_views import Comparison, RoutesView, Side
from wayline.core.limits import ROUTES_LENGTH


@click.group(invoke_without_command=True)
@output.json_option
@click.option("--file", "as_file", is_flag=True, help="Print the routes file that is in force.")
@click.pass_context
def routes(ctx: click.Context, as_json: bool, as_file: bool) -> None:
    """Show which agents get the work for each name, apply a routes file, or compare a candidate."""
    if ctx.invoked_subcommand:
        return
    with output.client() as api:
        found = api.routes()
    if as_json:
        output.print_json(found)
    elif as_file:
        output.say((found.text or "routes: {}").rstrip())
    else:
        _show(found)


@routes.command()
@click.argument("file", type=click.File("rb"))
@click.option("--dry-run", is_flag=True, help="Check the file and show its routes, and change nothing.")
@output.json_option
def apply(file: BinaryIO, dry_run: bool, as_json: bool) -> None:
    """Replace every route with those of FILE, or - for standard input."""
    try:
        with output.client() as api:
            found = api.apply_routes(_text(file), dry_run=dry_run)
    except Invalid as error:
        raise Invalid(f"No route was changed. {getattr(file, 'name', 'Standard input')}, {error}") from None
    if as_json:
        return output.print_json(found)
    number = output.count(sum(route.in_file for route in found.routes), "route")
    output.say(f"The file is valid, with {number}. Nothing was changed." if dry_run else f"Applied {number}.")
    return _show(found) if found.routes else None


@routes.command()
@click.argument("route", required=False)
@click.option("--last", type=click.FloatRange(0, min_open=True), metavar="SECONDS", help="Count only recent trials.")
@click.option("--samples", default=3, show_default=True, type=click.IntRange(0, 100), help="Differences to show.")
@output.json_option
def compare(route: str | None, last: float | None, samples: int, as_json: bool) -> None:
    """Compare checked and shadowed candidates with the agents that did the real work."""
    with output.client() as api:
        found = api.compare_routes(route, last=last, samples=samples)
    if as_json:
        return output.print_json(found)
    if not found:
        output.say("There are no trials. They need a route with `check:` or `shadow:`, its own worker and traffic.")
    for index, comparison in enumerate(found):
        if index:
            output.say()
        _compare(comparison)
    return None


def _text(file: BinaryIO) -> str:
    data = file.read(ROUTES_LENGTH + 1)
    if len(data) > ROUTES_LENGTH:
        raise Invalid(f"line 1: The file is over {ROUTES_LENGTH:,} bytes. Check that it is the routes file.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Invalid(f"line {line}: This is not UTF-8. Save the file as UTF-8.") from None


def _show(found: RoutesView) -> None:
    if not found.routes:
        return output.say("There are no routes and no capabilities: work goes to the agent that it names.")
    rows = [
        (
            route.name,
            ", ".join(f"{target.agent} {_percent(target.share)}" for target in route.to),
            ", ".join(
                f"{mode} {agent} on {_percent(route.sample)}"
                for mode, agent in (("check", route.check), ("shadow", route.shadow))
                if agent
            ),
        )
        for route in found.routes
    ]
    output.table(("route", "to", "trials"), rows)
    for warning in dict.fromkeys(warning for route in found.routes for warning in route.warnings):
        output.say(f"Warning: {warning}", "yellow", err=True)
    return None


def _compare(found: Comparison) -> None:
    verb = "read" if found.mode == "check" else "agreed on"
    share = f" ({_percent(found.agreed / found.trials)})" if found.trials else ""
    notes = f", {found.pending:,} pending" * bool(found.pending)
    notes += f", {found.lost:,} lost when its worker died" * bool(found.lost)
    steps = output.count(found.trials, "step")
    output.say(
        f"{found.route}: {found.mode} {found.candidate} {verb} {found.agreed:,} of {steps}{share}{notes}", "bold"
    )
    if found.mode == "shadow":
        numbers = ("errors", "p50", "p95", "tokens/step", "cost/step")
        rows = [("real", *_side(found.real)), (found.candidate, *_side(found.tried))]
        output.table(("", *numbers), rows, right=numbers)
    for each in found.differences:
        output.say(f"\ntask {each.task}, step {each.step}", "dim")
        sides = [("input", each.input), *[(each.agent, each.real)] * (found.mode == "shadow")]
        sides.append((found.candidate, each.tried))
        width = max(len(label) for label, _ in sides)
        for label, value in sides:
            output.say(f"  {label:{width}}  {shorten(output.as_json(value, 0), 400)}")


def _side(side: Side) -> list[str]:
    times = ["" if seconds is None else f"{seconds * 1000:,.1f} ms" for seconds in (side.p50_seconds, side.p95_seconds)]
    return [f"{side.errors:,}", *times, f"{side.tokens or 0:,.0f}", f"{side.cost or 0:.4g}"]


def _percent(share: float) -> str:
    return f"{share * 100:.4g}%"
