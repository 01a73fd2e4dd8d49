"""How plans open steps, and how values and failures move up the tree.

Each move returns the moves that follow from it, and `run` takes them depth first. So a deep tree needs no deep stack,
and a gather that is satisfied by its first branches never starts the others.
"""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec import Raw, Struct
from msgspec.structs import replace

from wayline.core import livelock
from wayline.core.commands import Ask, Gather, Handoff, Plan, Value
from wayline.core.draft import Draft
from wayline.core.entries import Branch, Entry, branch_group, call_group
from wayline.core.errors import Refused
from wayline.core.limits import VALUE_BYTES
from wayline.core.routes import choose
from wayline.core.state import Fault, Join, Path, Payload, Step, Trail
from wayline.core.values import NOTHING, checked, encode

Moves = Sequence[Callable[[], "Moves"]]


class Place(Struct, frozen=True, gc=False):
    """Where in the tree some work is, and the chain that led there."""

    parent: int
    slot: int
    path: Path
    trail: Trail


def place_of(step: Step, trail: Trail | None = None) -> Place:
    return Place(step.parent, step.slot, step.path, trail or step.trail)


def run(moves: Moves) -> None:
    agenda = list(reversed(moves))
    while agenda:
        agenda.extend(reversed(agenda.pop()()))


def start(draft: Draft, plan: Plan, at: Place) -> Moves:
    if at.parent in draft.steps and draft.steps[at.parent] is None:
        return ()
    if isinstance(plan, Value):
        return deliver(draft, plan.value, at)
    if isinstance(plan, Gather):
        assert plan.join is not None
        node = _open_join(draft, plan.join, Payload(kept=plan.keep, keys=plan.keys), at)
        if not plan.branches:
            return _fire(draft, node)
        return [
            partial(start, draft, branch, Place(node.number, slot, (*at.path, (node.number, slot)), at.trail))
            for slot, branch in enumerate(plan.branches)
        ]
    if plan.join:
        at = Place(_open_join(draft, plan.join, Payload(kept=plan.keep), at).number, 0, at.path, at.trail)
    if isinstance(plan, Handoff):
        return _open_agent(draft, plan.agent, Payload(plan.input), at, delay=plan.delay)
    if not isinstance(plan, Ask) and (message := draft.pop("messages")):
        return deliver(draft, message, replace(at, trail=Trail(since=draft.event.seq)))
    draft.last += 1
    waiting = Step(draft.last, "receiving", draft.now, parent=at.parent, slot=at.slot, path=at.path, payload=Payload())
    if isinstance(plan, Ask):
        draft.open(replace(waiting, state="asking", payload=Payload(plan.question, schema=plan.schema)))
    else:
        draft.push_step("receivers", draft.open(waiting))
    return ()


def deliver(draft: Draft, value: Raw, at: Place) -> Moves:
    if not at.parent:
        draft.event.status, draft.event.result = "completed", value
        return ()
    node, join = _join(draft, at.parent)
    if join.size is None:
        draft.close(node)
        return _go_on(draft, node, value, at.trail)
    draft.put(Branch(node.number, at.slot, value))
    node = draft.change(node, join=replace(join, got=join.got + 1), trail=livelock.past_join(node.trail, at.trail))
    return _fire(draft, node) if join.got + 1 >= (join.need or join.size) else ()


def fail(draft: Draft, origin: Step, fault: Fault) -> Moves:
    """Find what handles a failure of `origin`. If nothing does, the task fails and `origin` waits for a retry."""
    if origin.join and origin.join.on_error:
        return _handle(draft, origin, fault, origin.trail)
    below = origin
    while below.parent:
        node, join = _join(draft, below.parent)
        if join.need and join.size and join.size - join.lost > join.need:
            drop(draft, below)
            draft.change(node, join=replace(join, lost=join.lost + 1))
            return ()
        if join.on_error:
            return _handle(draft, node, fault, livelock.past_join(node.trail, origin.trail))
        below = node
    if origin.join:
        for step in _descend(draft, origin):
            if step.state == "queued" and draft.is_running(step):
                draft.change(step, state="stopping", wake_at=draft.now)
    draft.requeue(origin, state="failed", note=f"{fault.type}: {fault.message}"[:200])
    draft.fault = draft.fault or fault
    return ()


def drop(draft: Draft, *tops: Step) -> None:
    """Cancel subtrees. A running step stays, as `stopping`, until its worker says that it has stopped."""
    steps = [step for top in tops for step in _descend(draft, top)]
    # Each read starts the decision again, so reading these one at a time would take quadratic time.
    draft.task.require_groups(
        branch_group(step.number) if step.join else call_group(step.number)
        for step in steps
        if step.calls or _has_stored_values(draft, step)
    )
    for step in steps:
        if draft.is_running(step):
            draft.change(step, state="stopping", dropped=True, wake_at=draft.now)
        else:
            if step.join and step.join.got:
                _remove_values(draft, step)
            draft.close(step)


def _descend(draft: Draft, top: Step) -> list[Step]:
    found = [top]
    for step in found:
        if step.join:
            found.extend(draft.children(step.number))
    return found


def _join(draft: Draft, number: int) -> tuple[Step, Join]:
    node = draft.step(number)
    assert node is not None and node.join is not None, "a join stays open until all below it has ended"
    return node, node.join


def _open_join(draft: Draft, join: Join, payload: Payload, at: Place) -> Step:
    draft.joins += 1
    wake_at = None if join.timeout is None else draft.now + join.timeout
    place = at.parent, at.slot, at.path, at.trail
    return draft.open(Step(-draft.joins, "joining", draft.now, "", 1, *place, wake_at, join, payload=payload))


def _open_agent(draft: Draft, target: str, payload: Payload, at: Place, delay: float = 0.0, left: int = 0) -> Moves:
    agent, _, version = target.partition("@")
    trail = Trail(since=draft.event.seq) if delay else at.trail
    trail = livelock.extend(trail, f"{agent} {left} {draft.books.state_hash}", payload)
    route = ""
    if targets := draft.env.routing.get(agent):
        route, agent = agent, choose(agent, targets, draft.event.task, int(version or 1)).agent
    draft.last += 1
    step = Step(
        draft.last,
        "delayed" if delay else "queued",
        draft.now + delay,
        agent,
        int(version or 1),
        at.parent,
        at.slot,
        at.path,
        trail,
        draft.now + delay if delay else None,
        payload=payload,
        route=route,
    )
    draft.open(step)
    if fault := livelock.verdict(trail, step.number, agent, draft.limits):
        return [partial(fail, draft, step, replace(fault, agent=agent, step=step.number))]
    return ()


def _go_on(draft: Draft, node: Step, value: Raw, trail: Trail, first: str = "") -> Moves:
    """Give the value of a join that has closed to its agents in turn, or else to the join above."""
    assert node.join is not None
    agents = (first, *node.join.then) if first else node.join.then
    at = place_of(node, trail)
    if not agents:
        return [partial(deliver, draft, value, at)]
    kept = draft.task.payload(node).kept
    if len(agents) > 1:
        at = Place(_open_join(draft, Join(then=agents[1:]), Payload(kept=kept), at).number, 0, at.path, trail)
    return _open_agent(draft, agents[0], Payload(value, kept), at, left=len(agents))


def _fire(draft: Draft, node: Step) -> Moves:
    join = node.join
    assert join is not None
    values = _take_values(draft, node)
    try:
        value = checked(values, "The gather's value")
    except Refused as refusal:
        # The values are dropped: they could never be passed on, and their events keep them.
        node = draft.change(node, join=replace(join, got=0, lost=join.size or 0))
        return fail(draft, node, Fault("limit", type(refusal).__name__, str(refusal)))
    if join.got + join.lost < (join.size or 0):
        drop(draft, *draft.children(node.number))
    draft.close(node)
    return _go_on(draft, node, value, node.trail)


def _handle(draft: Draft, node: Step, fault: Fault, trail: Trail) -> Moves:
    assert node.join is not None
    if node.join.size is not None:
        values = _take_values(draft, node)
        fault = replace(fault, values=Raw(values) if len(values) <= VALUE_BYTES else NOTHING)
    drop(draft, *draft.children(node.number))
    draft.close(node)
    return _go_on(draft, node, Raw(encode(fault)), trail, first=node.join.on_error)


def _take_values(draft: Draft, node: Step) -> bytes:
    """Remove the values that a gather has collected, and return them in its shape."""
    entries = _remove_values(draft, node)
    branches = sorted((entry for entry in entries if isinstance(entry, Branch)), key=lambda branch: branch.slot)
    keys = draft.task.payload(node).keys
    return encode([b.value for b in branches] if keys is None else {keys[b.slot]: b.value for b in branches})


def _remove_values(draft: Draft, node: Step) -> list[Entry]:
    return draft.remove_group(branch_group(node.number), stored=_has_stored_values(draft, node))


def _has_stored_values(draft: Draft, node: Step) -> bool:
    before = draft.task.steps.get(node.number)
    return bool(before and before.join and before.join.got)
