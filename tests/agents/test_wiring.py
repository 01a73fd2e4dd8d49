"""Mistakes in writing agents: refused at import where they can be, or else a failed step that names the remedy."""

from __future__ import annotations

import datetime as dt
import enum
import functools
import socket
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel, SecretStr

from wayline import App, Context, Invalid, Outcome, ask, gather, handoff, receive
from wayline.testing import Kit

app = App()


@app.agent
async def early(pet: Cat | Dog, kept: Later | None = None) -> str:
    return f"{type(pet).__name__} {kept!r}"


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


class Colour(enum.Enum):
    RED = 1


@dataclass
class Later:
    day: dt.date
    price: Decimal
    colour: Colour
    pair: tuple[int, str]


@app.agent
async def plain(value):
    return value


@app.agent
async def number(value: int) -> int:
    return value


@app.agent
async def keeper(value, kept: int):
    return kept


def play(function):
    with Kit(app, replace={"start": function}) as kit:
        return kit.run("start", None)


def test_unions_typed_kept_and_types_defined_further_down():
    later = Later(dt.date(2030, 1, 2), Decimal("1.10"), Colour.RED, (1, "a"))
    task = play(lambda _: gather([handoff("plain", Dog(), then=early, keep=later), handoff(early, Cat())]))
    assert task.result == [f"Dog {later!r}", "Cat None"]


def a_socket(value: socket.socket): ...
def a_function(value: Callable[[], int]): ...
def kept_socket(value, kept: socket.socket): ...
def kept_function(value, kept: Callable[[], int]): ...
def gives_socket(value) -> socket.socket: ...
def no_input(): ...
def only_ctx(ctx: Context): ...
def two_inputs(a, b): ...
def misnamed_ctx(a, context: Context): ...
def context_first(context: Context): ...
def positional_ctx(a, ctx, /): ...
def generator(a):
    yield a


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (a_socket, "input of a_socket .* cannot be stored"),
        (a_function, "input of a_function .* cannot be stored"),
        (kept_socket, "`kept` of kept_socket .* cannot be stored"),
        (kept_function, "`kept` of kept_function .* cannot be stored"),
        (gives_socket, "value of gives_socket .* cannot be stored"),
        (no_input, "no_input has no input"),
        (only_ctx, "only_ctx has no input"),
        (two_inputs, "`b` that nothing would fill"),
        (misnamed_ctx, "`context` that nothing would fill"),
        (context_first, "context_first"),
        (positional_ctx, "positional_ctx .* by name"),
        (generator, "is a generator"),
        (lambda a: a, "cannot name an agent"),
        ("writer", "pass name="),
    ],
)
def test_refused_at_import(function, message):
    with pytest.raises(Invalid, match=message):
        App().agent(function)


def test_two_agents_cannot_share_a_name():
    with pytest.raises(Invalid, match="Two agents are named plain"):
        app.agent(number.function, name="plain")


def test_a_type_that_never_appears_is_reported_at_start():
    class Local(BaseModel): ...

    lost = App()

    @lost.agent
    def local(value: Local): ...

    with pytest.raises(Invalid, match=r"agent local: name 'Local' is not defined.*top level"):
        Kit(lost)


def forgets(_):
    handoff(plain, 1)


def drops_one(_):
    ask("lost?")
    return handoff(plain, 1)


def promises(_) -> Outcome:
    return None


def promises_text(_) -> str:
    pass


async def forgets_await(_, ctx):
    return ctx.once("x", int)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (forgets, "start built handoff(plain, ...) and did not return it"),
        (drops_one, "start built ask(...) and did not return it"),
        (promises, "Check each `return`"),
        (promises_text, "The value of start does not fit"),
        (forgets_await, "Await it"),
        (lambda _: [handoff(plain, 1)], "inside gather(...)"),
        (lambda _: gather([[handoff(plain, 1)]]), "inside gather(...)"),
        (lambda _: plain, "handoff(agent, input)"),
        (lambda _: handoff(plain, 1, keep=1), "keep= has nobody to get it"),
        (lambda _: handoff(keeper, 1, keep=1), "keep= has nobody to get it"),
        (lambda _: handoff(plain, 1, then=plain, keep=1), "keep= has nobody to get it"),
        (lambda _: handoff(plain, 1, then=keeper), "Pass keep="),
        (lambda _: handoff(plain, 1, then="keeper"), "Pass keep="),
        (lambda _: handoff(plain, 1, then=keeper, keep="one"), "`kept` of keeper does not fit"),
        (lambda _: handoff(number, "one"), "The input of number does not fit"),
        (lambda _: handoff("number", "one"), "The input of number does not fit"),
        (lambda _: handoff(forgets, 1), "Put @app.agent on it"),
        (lambda _: handoff(plain, 1, than=plain), "Did you mean 'then'"),
        (lambda _: handoff(plain, 1, on_error=[plain]), "is not an agent"),
        (lambda _: handoff(plain, 1, on_error=number), "number cannot take a Failure"),
        (lambda _: handoff(plain, 1, delay=-1), "delay is -1"),
        (lambda _: handoff(plain, 1, delay="5"), "delay is '5'"),
        (lambda _: receive(timeout=dt.timedelta(1)), "number of seconds"),
        (lambda _: gather([1], need=2), "need=2"),
        (lambda _: gather({1: 1}), "keys that are not strings"),
        (lambda _: gather(handoff(plain, n) for n in range(2)), "a list or a dict"),
        (lambda _: ask("?", answer=socket.socket), "cannot be stored"),
        (lambda _: ask("?", answer=["yes", "no"]), "Literal"),
        (lambda _: ask("?", answer="yes"), "Literal"),
        (lambda _: object(), "cannot be stored"),
        (lambda _: float("nan"), "JSON cannot"),
        (lambda _: SecretStr("key"), "put the secret on the log"),
    ],
)
@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_the_step_fails_at_once_with_the_remedy(function, message):
    error = play(function).error
    assert error and message in error.message and error.attempts == 1


def test_wrapped_functions_partials_and_callable_objects_are_agents():
    def logged(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return function(*args, **kwargs)

        return wrapper

    async def greet(pet: Cat, greeting: str = "hi"):
        return f"{greeting} {pet.kind}"

    class Greeter:
        async def __call__(self, pet: Cat):
            return await greet(pet, "ho")

    shapes = App()
    shapes.agent(logged(greet), name="wrapped")
    shapes.agent(functools.partial(greet, greeting="hey"), name="partial")
    shapes.agent(Greeter(), name="object")
    with Kit(shapes) as kit:
        assert [kit.run(name, {}).result for name in shapes.agents] == ["hi cat", "hey cat", "ho cat"]


TYPED = """
from wayline import App, Context, Outcome, handoff
from wayline.patterns import Briefing, Finish, sequence, supervisor

app = App()

@app.agent
def count(text: str, ctx: Context) -> int:
    return len(text)

@app.agent(concurrency=2)
async def lead(briefing: Briefing[int]) -> Finish:
    return Finish(value=briefing.goal)

line = sequence(app, "line", count)
boss = supervisor(app, "boss", lead=lead, workers=[count, line])
handoff(count, "text", then=[line, "elsewhere"])
handoff("elsewhere", 1)
handoff(boss, 1)
handoff(count, 1)  # wrong
handoff(count, "text", than=count)  # wrong
handoff(line, 1)  # wrong
handoff(boss, "text")  # wrong
supervisor(app, "other", lead=count, workers=[count])  # wrong
"""


def test_mypy_rejects_a_handoff_of_the_wrong_type(tmp_path):
    (tmp_path / "typed.py").write_text(TYPED)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", tmp_path / "typed.py"]
    output = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True).stdout
    flagged = {int(line.split(":")[1]) for line in output.splitlines() if ": error:" in line}
    assert flagged == {n for n, line in enumerate(TYPED.splitlines(), 1) if line.endswith("# wrong")}, output
