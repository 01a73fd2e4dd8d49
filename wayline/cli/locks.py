"""`wayline locks`."""

from typing import TYPE_CHECKING

import click

from wayline.cli import output

if TYPE_CHECKING:
    from wayline.core.lock_views import LockList, LockView

_WAITERS = 5
_DEADLOCKS = 3


@click.command()
@click.option("--release", metavar="NAME", help="Take this lock or limit from its holders, which then run again.")
@click.option("--key", help="With --release: the key, for a keyed limit.")
@click.option("--fence", type=int, help="With --release: only the holders with this fencing number.")
@output.json_option
def locks(release: str | None, key: str | None, fence: int | None, as_json: bool) -> None:
    """Show who holds and waits for locks and limits, recent deadlocks, and open breakers."""
    if release is None and (key is not None or fence is not None):
        raise click.UsageError("--key and --fence choose what to release. Add --release NAME.")
    with output.client() as api:
        answer = api.locks() if release is None else api.release(release, key=key, fence=fence)
    if as_json:
        output.print_json(answer)
    elif isinstance(answer, list):
        for party in answer:
            output.say(f"Released from {party.agent} (step {party.step} of task {party.task}), which runs again.")
    else:
        _show(answer)


def _show(found: "LockList") -> None:
    if found.locks:
        rows = [row for lock in found.locks for row in _rows(lock)]
        output.table(
            ["name", "allows", "state", "for", "agent", "task", "step", "fence", "worker"], rows, right=["step"]
        )
    else:
        output.say("No lock or limit is held or waited for.")
    for breaker in found.breakers:
        since = f"{breaker.since.astimezone():%Y-%m-%d %H:%M:%S}"
        output.say(f"\nThe breaker of {breaker.agent} is {breaker.state}. It opened at {since}, after:", "yellow")
        output.say(f"  {output.one_line(breaker.cause)}")
    for deadlock in found.deadlocks[:_DEADLOCKS]:
        output.say(f"\nA deadlock was broken at {deadlock.at.astimezone():%Y-%m-%d %H:%M:%S}:", "yellow")
        output.say(f"  {output.one_line(deadlock.message)}")


def _rows(lock: "LockView") -> list[list[object]]:
    import time

    from wayline.core.where import duration

    name = output.one_line(lock.name if lock.key is None else f"{lock.name} [{lock.key}]", 60)
    allows = ", ".join(filter(None, [output.count(lock.slots, "slot") if lock.slots else None, lock.rate]))
    rows: list[list[object]] = []
    for party in [*lock.holders, *lock.waiters[:_WAITERS]]:
        state = output.Styled("holds", "cyan") if party.fence else output.Styled("waits", "yellow")
        age = duration(time.time() - party.since.timestamp())
        rows.append(["", "", state, age, party.agent, party.task, party.step, party.fence, party.worker])
    if lock.waiting > _WAITERS:
        rows.append(["", "", output.Styled(f"{lock.waiting - _WAITERS:,} more wait", "dim"), *[""] * 6])
    rows[0][:2] = name, "lock" if lock.kind == "lock" else allows
    return rows
