"""Every option on every outcome."""

import asyncio

import pytest

from wayline import App, Fail, Failure, Retry, ask, gather, handoff, receive
from wayline.testing import Kit, explore

app = App()


@app.agent
async def nap(seconds: float):
    await asyncio.sleep(seconds)
    return seconds


@app.agent
async def wrap(value, kept=None):
    return [value, kept]


@app.agent
async def refuse(value):
    raise Fail("no")


@app.agent
async def rescue(failure: Failure, kept=None):
    return {"from": failure.agent, "kind": failure.kind, "values": failure.values, "kept": kept}


def rescued(agent, kind, values=None, kept=None):
    return {"from": agent, "kind": kind, "values": values, "kept": kept}


def play(outcome, **script):
    with Kit(app, replace={"start": lambda _: outcome()}) as kit:
        task = kit.run("start", None, **script)
        kit.advance(100)
        return kit.get(task.id)


OUTCOMES = {
    "handoff": (lambda **options: handoff(nap, 10, **options), 10),
    "gather": (lambda **options: gather({"a": handoff(nap, 10), "b": "ready"}, **options), {"a": 10, "b": "ready"}),
    "ask": (lambda **options: ask("?", answer=int, **options), 7),
    "receive": (lambda **options: receive(**options), "mail"),
}
SCRIPT = {"answers": [7], "messages": ["mail"]}


@pytest.mark.parametrize("name", OUTCOMES)
class TestEachOutcome:
    def test_then_agents_run_in_order_and_each_gets_kept(self, name):
        make, value = OUTCOMES[name]
        task = play(lambda: make(then=[wrap, "wrap"], keep="k", timeout=50, on_error=rescue), **SCRIPT)
        assert task.result == [[value, "k"], "k"]

    def test_a_timeout_goes_to_on_error_whose_value_goes_on_to_then(self, name):
        task = play(lambda: OUTCOMES[name][0](timeout=5, on_error=rescue, then=wrap, keep="k"))
        assert task.result == [rescued("", "timeout", {"b": "ready"} if name == "gather" else None, "k"), "k"]
        assert task.steps == []

    def test_a_timeout_that_nobody_handles_fails_the_task(self, name):
        assert play(lambda: OUTCOMES[name][0](timeout=5)).error.kind == "timeout"

    def test_a_failure_of_then_goes_outward_and_not_to_its_own_on_error(self, name):
        task = play(lambda: gather([OUTCOMES[name][0](then=refuse, on_error=wrap)], on_error=rescue), **SCRIPT)
        assert task.result == rescued("refuse", "business", [])


@pytest.mark.parametrize(
    ("outcome", "result"),
    [
        (lambda: gather([]), []),
        (lambda: gather({}, then=wrap), [{}, None]),
        (lambda: gather((gather([1, handoff(nap, 2)]), gather({"x": gather([])}))), [[1, 2], {"x": []}]),
        (lambda: gather([handoff(nap, 3), handoff(nap, 1), handoff(nap, 2)]), [3, 1, 2]),
        (lambda: gather([handoff(nap, 3), handoff(nap, 2), handoff(nap, 1)], need=2), [2, 1]),
        (lambda: gather({"a": handoff(refuse, 0), "b": handoff(nap, 1), "c": ask("?")}, need=1), {"b": 1}),
        (lambda: gather([handoff(nap, 1, delay=9), handoff(nap, 5)], need=1), [5]),
        (lambda: gather([0, handoff(refuse, 0)], need=2, on_error=rescue), rescued("refuse", "business", [0])),
        (lambda: gather([handoff(refuse, 0, on_error=refuse)], on_error=rescue), rescued("refuse", "business", [])),
        (lambda: handoff(nap, 1, delay=9, timeout=5, on_error=rescue), rescued("", "timeout")),
        (lambda: gather([handoff(nap, n, then=wrap, keep=n) for n in (1, 2)]), [[1, 1], [2, 2]]),
        (lambda: gather([handoff(wrap, 1)], then=wrap, keep="outer"), [[[1, None]], "outer"]),
        (lambda: gather([twice := handoff(nap, 1), twice]), [1, 1]),
    ],
)
def test_the_result_is_the_same_in_any_order(outcome, result):
    task = explore(app, lambda kit: kit.run("start", None), runs=3, crash=False, replace={"start": lambda _: outcome()})
    assert (task.result, task.steps) == (result, [])


def test_retry_costs_no_attempt_and_keeps_the_idempotency_key():
    keys = []

    def poll(_, ctx):
        keys.append((ctx.attempt, ctx.idempotency_key("poll")))
        if len(keys) < 9:
            raise Retry(after=60)

    with Kit(app, replace={"start": poll}) as kit:
        assert (kit.run("start", None).status, kit.elapsed, len(set(keys))) == ("completed", 480, 1)
