"""A value comes back as it went in, or is refused at once with the reason."""

import base64
import dataclasses
import enum
import json
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Raw
from pydantic import BaseModel, Field, SecretStr

from tests.data.values import AWKWARD, TEXT, app, echo, nested, report
from wayline import Invalid, handoff
from wayline.agents.contract import Contract
from wayline.core.values import decode, parse
from wayline.encoding import to_json


class Animal(BaseModel):
    name: str


class Dog(Animal):
    tricks: int


class Home(BaseModel):
    pets: list[Animal] = []
    note: Any = None


class Aliased(BaseModel):
    written: int = Field(0, serialization_alias="W")
    read: int = Field(0, validation_alias="R")
    both: int = Field(0, alias="B")


class Colour(enum.Enum):
    RED = 1


@dataclasses.dataclass(eq=False)
class Point:
    x: float


TYPED = [
    (bytes, b"a\0"),
    (tuple[int, str], (1, "a")),
    (frozenset[int], frozenset({1, 2})),
    (datetime, datetime(2030, 1, 2, 3, 4, 5, 6)),
    (timedelta, timedelta(400, 1, 1)),
    (Decimal, Decimal("1.10")),
    (UUID, UUID(int=1)),
    (Colour, Colour.RED),
    (dict[int, date], {2: date(2030, 1, 2), 1: date(1, 1, 1)}),
    (Aliased, Aliased(written=1, R=2, B=3)),
    (Dog | Animal, Dog(name="a", tricks=1)),
    (list[Point], [Point(-0.0)]),
]
cycle = []
cycle += [cycle, cycle]
texts = st.text(st.characters(exclude_categories=()))
scalars = st.none() | st.booleans() | st.floats() | texts | st.integers() | st.integers(-(10**500), 10**500)
plain = st.recursive(scalars, lambda part: st.lists(part) | st.dictionaries(texts, part), max_leaves=12)
rich = st.recursive(
    scalars | st.binary() | st.dates() | st.decimals() | st.sampled_from([value for _, value in TYPED]),
    lambda part: st.tuples(part) | st.lists(part) | st.dictionaries(scalars, part) | st.builds(Home, note=part),
    max_leaves=4,
)
seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)


@seeded
@given(plain)
def test_json_types_come_back_exactly_unless_json_cannot_hold_them(value):
    try:
        text = json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        with pytest.raises(Invalid):
            to_json(value, "it")
    else:
        assert repr(decode(to_json(value, "it"))) == repr(parse(Raw(text), "it")[1]) == repr(value)
        assert repr(parse(Raw(json.dumps(value, indent=1).encode()), "it")[1]) == repr(value)


CONTRACTS = [Contract(annotation, "it") for annotation in (Any, list[Any], dict[Any, Any], Home)]


@seeded
@given(rich)
def test_no_value_arrives_as_another(value):
    for contract, sent in zip(CONTRACTS, (value, [value], {"key": value}, Home(note=value)), strict=True):
        try:
            data = contract.dump(sent)
        except Invalid:
            continue
        assert repr(contract.load(data)) == repr(sent)


@pytest.mark.parametrize(("annotation", "value"), TYPED, ids=lambda part: type(part).__name__)
def test_an_annotation_restores_its_type_and_none_is_refused(annotation, value):
    contract = Contract(annotation, "it")
    assert repr(contract.load(contract.dump(value))) == repr(contract.load(to_json(value, "it"))) == repr(value)
    with pytest.raises(Invalid, match="The input of echo would not arrive as it is"):
        handoff(echo, value)
    with pytest.raises(Invalid, match="`kept` of report would not arrive as it is"):
        handoff(echo, 1, then=report, keep=value)


@pytest.mark.parametrize(
    ("annotation", "value", "reason"),
    [
        (Animal, Dog(name="a", tricks=1), "would become the Animal"),
        (Home, Home(pets=[Dog(name="a", tricks=1)]), "Home.pets, which would lose its `tricks`"),
        (Home, Home(note={"on": date(2030, 1, 2)}), "at note.on would become the str"),
        (Home, Home(note=float("nan")), "holds nan"),
        (str | date, date(2030, 1, 2), "would become the str"),
        (dict, {True: 1, "true": 2}, "two keys that are the same"),
        (dict, {None: 1}, "as a key"),
        (bytes, b"\xff", "Blob for bytes"),
        (list, [10**5000], "4300 digits"),
        (list, cycle, "nested more than 128"),
        (list, [SecretStr("x")], "secret"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_what_would_change_is_refused(annotation, value, reason):
    with pytest.raises(Invalid, match=reason):
        Contract(annotation, "it").dump(value)


async def test_values_survive_every_place_the_log_and_replay(stack):
    keys = {"encryption_keys": base64.b64encode(bytes(32)).decode()}
    client = await stack.start(app, **keys)
    for number, value in enumerate([*AWKWARD, nested(126)]):
        id = f"{number} é?#%2F\\'\"🧑"
        task = await client.run("everywhere", value, id=id)
        [asking] = [step for step in task.steps if step.state == "asking"]
        await client.send(id, value, message_id=id)
        await client.answer(id, asking.step, value)
        task = await client.wait(id)
        assert repr(task.result) == repr([*[value] * 7, [TEXT, "", "answer", "message"]])
        assert repr([task.id, asking.question, task.state[TEXT], task.state[""]]) == repr([id, value, value, [value]])
    assert (await client.run("fails", None)).error.message == TEXT + "\\ud800"
    for id in ("a\0", "\ud800", "a/b", "..", 10**5000):
        with pytest.raises(Invalid, match="cannot be an id"):
            await client.submit("echo", 1, id=id)

    async with httpx.AsyncClient(base_url=stack.url) as http:
        for text in (b"NaN", b"1e999", b'"\\ud800"', b'"\xff"', b'[{"a":1,"\\u0061":2}]', b"1" * 5000):
            answer = await http.post("/tasks", content=b'{"agent":"echo","input":%b}' % text)
            assert answer.status_code in (400, 422), answer.text

    await stack.drained()
    verified = await stack.command("replay", "--verify", **keys)
    assert verified.returncode == 0, verified.stdout + verified.stderr
