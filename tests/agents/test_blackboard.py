"""The blackboard's rules, each under many orders of its steps."""

import asyncio

import pytest
from pydantic import BaseModel

from wayline import App, Context, Fail, gather, handoff
from wayline.testing import Kit, explore

app = App()


@app.agent
async def idle(_): ...


def parallel(*functions, before=None, look=lambda task: task.error.message if task.error else task.state, runs=8):
    """What every order gives when the functions run as branches of one gather. Each takes the state."""

    def start(_, ctx):
        for key, value in (before or {}).items():
            ctx.state[key] = value
        return gather([handoff(f"b{n}", None) for n in range(len(functions))])

    def branch(function):
        async def agent(_, ctx):
            return function(ctx.state)

        return agent

    agents = {"start": start, **{f"b{n}": branch(function) for n, function in enumerate(functions)}}
    return explore(app, lambda kit: look(kit.run("start", None)), runs=runs, replace=agents)


def setting(key, compute):
    def function(state):
        state[key] = compute(state)

    return function


def test_append_and_add_never_conflict():
    def both(state):
        state.append("list", 1)
        state.add("sum", 2)

    assert parallel(both, both, both) == {"list": [1, 1, 1], "sum": 6}


def test_read_then_write_loses_no_update():
    debits = [setting("balance", lambda state, n=n: state["balance"] - n) for n in (20, 40, 1, 2, 3)]
    assert parallel(*debits, before={"balance": 100}) == {"balance": 34}


def test_reading_an_absent_key_counts():
    def claim(state):
        if "owner" not in state:
            state["owner"] = "me"
            state.add("claims", 1)

    assert parallel(claim, claim, claim) == {"claims": 1, "owner": "me"}


@pytest.mark.parametrize("other", [setting("k", lambda _: 1), lambda state: state.add("k", 1)])
def test_a_blind_write_over_a_sibling_fails_and_names_both(other):
    def look(task):
        return task.error and all(name in task.error.message for name in ("b0", "b1", "state['k']"))

    writer = setting("k", lambda _: 2)
    assert parallel(writer, setting("k", lambda _: 1), look=look)
    with Kit(app) as kit:
        kit.replace("start", lambda _: gather([handoff("b0", None), handoff("b1", None, delay=1)]))
        kit.replace("b0", lambda _, ctx: other(ctx.state))
        kit.replace("b1", lambda _, ctx: writer(ctx.state))
        assert look(kit.run("start", None))


def test_a_write_before_or_after_a_gather_is_no_conflict():
    with Kit(app) as kit:
        kit.replace("write", lambda value, ctx: ctx.state.__setitem__("k", value))
        kit.replace("start", lambda _: gather([handoff("write", 1, then="write")], then="write"))
        assert kit.run("start", None).state == {"k": [None]}


@pytest.mark.parametrize(("read", "error"), [("get", Fail), ("get", KeyError), ("peek", Fail)])
def test_a_step_that_raised_on_a_stale_read_runs_again_for_free(read, error):
    async def reader(_, ctx: Context):
        ready = getattr(ctx.state, read)("ready")
        await asyncio.sleep(2)
        if not ready:
            raise error("not ready")
        return ctx.attempt

    with Kit(app, replace={"reader": reader, "writer": lambda _, ctx: ctx.state.add("ready", 1)}) as kit:
        kit.replace("start", lambda _: gather([handoff("reader", None), handoff("writer", None, delay=1)]))
        assert kit.run("start", None).result == ([1, None] if read == "get" else None)


def test_a_stale_read_drops_recorded_calls_unless_they_have_a_key():
    calls = []

    async def reader(_, ctx: Context):
        ctx.state.get("k")
        await ctx.once("a", calls.append, "plain")
        await ctx.once("b", calls.append, "keyed", key="b")
        await asyncio.sleep(2)

    with Kit(app, replace={"reader": reader, "writer": lambda _, ctx: ctx.state.add("k", 1)}) as kit:
        kit.replace("start", lambda _: gather([handoff("reader", None), handoff("writer", None, delay=1)]))
        kit.run("start", None)
    assert calls == ["plain", "keyed", "plain"]


def test_writes_of_a_step_that_fails_are_not_saved():
    def fails(state):
        state["k"] = 1
        raise Fail("no")

    assert parallel(fails, look=lambda task: task.state, runs=1) == {}


class Model(BaseModel): ...


def set_then_changed(state):
    state["new"] = value = []
    value.append(1)


def default_changed_then_read(state):
    state.get("new", []).append(1)
    state.get("new", []).append(2)


def default_changed_then_appended(state):
    state.get("new", []).append(1)
    state.append("new", 2)


def two_defaults(state):
    for default in [state.get("new", []), state.get("new", [])]:
        default.append(1)


def changed_then_appended(state):
    state["list"].append(1)
    state.append("list", 2)


def peeked_and_assigned(state):
    value = state.peek("list")
    value.append(1)
    state["list"] = value


def shared_default(state):
    state["new"] = state.get("new", [])
    state["new"].append(1)


@pytest.mark.parametrize(
    ("change", "saved"),
    [
        (lambda state: state["list"].append(1), {"list": [0, 1]}),
        (lambda state: state["dict"]["a"].append(1), {"dict": {"a": [1]}}),
        (lambda state: state.get("new", []).append(1), {"new": [1]}),
        (lambda state: state.get("new", []), {}),
        (lambda state: state["list"].__setitem__(0, False), {"list": [False]}),
        (lambda state: state.get("new", Model()) and None, {}),
        (set_then_changed, {"new": [1]}),
        (changed_then_appended, {"list": [0, 1, 2]}),
        (default_changed_then_read, {"new": [1, 2]}),
        (default_changed_then_appended, {"new": [1, 2]}),
        (peeked_and_assigned, {"list": [0, 1]}),
        (shared_default, {"new": [1]}),
    ],
)
def test_a_change_in_place_is_saved(change, saved):
    before = {"dict": {"a": []}, "list": [0]}
    assert repr(parallel(change, before=before, runs=1)) == repr({**before, **saved})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state.peek("list").append(1), "changed in place"),
        (two_defaults, "changed in place"),
        (lambda state: state.get("new", set()).add(1), "holds a set"),
        (lambda state: state["list"].append(Model()), "model_dump"),
        (setting("k", lambda _: (1, 2)), "come back as something else"),
        (setting("k", lambda _: {1: 2}), "keys that are not strings"),
        (setting(1, lambda _: 1), "Use a string"),
        (lambda state: state.add("list", 1), "needs a number"),
        (lambda state: state.add("k", True), "an int or a float"),
        (lambda state: state.append("text", 1), "needs a list"),
        (lambda state: list(state), "cannot be listed"),
        (lambda state: state.__delitem__("text"), "Set it to None"),
        (lambda state: state.update(k=1), "state.update does not exist"),
    ],
)
def test_what_cannot_be_saved_is_refused(change, message):
    assert message in parallel(change, before={"list": [0], "text": "a"}, runs=1)


def test_changes_in_place_in_parallel_all_survive():
    adders = [lambda state, n=n: state.get("d", {}).update({f"k{n}": n}) for n in range(3)]
    assert parallel(*adders) == {"d": {"k0": 0, "k1": 1, "k2": 2}}
