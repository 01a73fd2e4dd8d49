"""The REST API as a plain HTTP client sees it, bad input included."""

import asyncio
import subprocess
import sys
from datetime import UTC, datetime

import httpx
import pytest
from pydantic import BaseModel

from wayline import App, Client, Invalid, NotFound, Unavailable, handoff, receive

app = App()


class Order(BaseModel):
    item: str
    counts: list[int] = []


@app.agent
async def ship(order: Order):
    return order.item


@app.agent
async def listen(_: None):
    return receive()


@app.agent
async def delegate(agent: str):
    return handoff(agent, None)


@pytest.fixture(scope="module")
async def http(shared_stack):
    await shared_stack.start(app)
    async with httpx.AsyncClient(base_url=shared_stack.url, timeout=60) as client:
        yield client


def order(**more):
    return {"agent": "ship", "input": {"item": "tea"}, **more}


async def test_the_same_id_and_body_is_one_task_and_another_body_is_refused(http):
    first = await http.post("/tasks?wait=60", json=order(id=123, input={"item": "tea", "counts": [1]}))
    again = await http.post("/tasks", json=order(id="123", input={"counts": [1], "item": "tea"}))
    other = await http.post("/tasks", json=order(id=123))
    assert [first.status_code, again.status_code, other.status_code] == [202, 200, 409]
    assert first.json() == again.json()
    assert (await http.get("/tasks/123")).json() == {**first.json(), "forks": []}
    assert first.json()["result"] == "tea"


@pytest.mark.parametrize(
    ("body", "status", "field", "says"),
    [
        (b'{"agent": "ship",', 400, "body", "not JSON"),
        (b"[]", 422, "body", "Expected `object`"),
        (b'{"agent": "ship"}', 422, "input", "missing required field"),
        (b'{"agent": "shop", "input": 1}', 422, "agent", "Did you mean 'ship'?"),
        (b'{"agent": "ship", "input": {"item": "a", "counts": [1, "x"]}}', 422, "input.counts[1]", "integer"),
        (b'{"agent": "ship", "input": {"item": "\\ud800"}}', 422, "body", "surrogate"),
        (b'{"agent": "ship", "input": {"item": "a"}, "id": "a/b"}', 422, "id", "cannot be an id"),
        (b'{"agent": "ship", "input": {"item": "a"}, "id": "\\u0000"}', 422, "id", "cannot be an id"),
        (b'{"agent": "ship", "input": {"item": "a"}, "dealy": 1}', 422, "dealy", "unknown field"),
        (b'{"agent": "ship", "input": {"item": "a"}, "delay": -1}', 422, "delay", ">= 0"),
    ],
)
async def test_a_bad_task_gets_a_problem_that_names_the_field(http, body, status, field, says):
    response = await http.post("/tasks", content=body)
    assert response.headers["content-type"] == "application/problem+json"
    assert says in response.json()["detail"]
    assert (response.status_code, response.json()["field"]) == (status, field)


@pytest.mark.parametrize("bad", [order(input=1), order(id="taken", delay=5)])
async def test_a_batch_is_accepted_whole_or_not_at_all(http, bad):
    await http.post("/tasks", json=order(id="taken"))
    response = await http.post("/tasks/batch", json={"tasks": [order(id="never"), bad]})
    assert response.status_code in (409, 422)
    assert (await http.get("/tasks/never")).status_code == 404


async def test_a_brief_answer_has_the_ids_of_new_and_repeated_tasks(http):
    for ids, status in ((["b1"], 202), (["b2", "b1"], 202), (["b1", "b2"], 200)):
        answer = await http.post("/tasks/batch?brief=true", json={"tasks": [order(id=id) for id in ids]})
        assert (answer.status_code, answer.json()["tasks"]) == (status, [{"id": id} for id in ids])


async def test_pages_hold_every_task_once_newest_first(http):
    ids = [f"page-{number:02}" for number in range(7)]
    batch = {"tasks": [{"agent": "listen", "input": None, "id": id} for id in ids]}
    assert {task["status"] for task in (await http.post("/tasks/batch?wait=60", json=batch)).json()["tasks"]} == {
        "waiting"
    }
    seen, query = [], {"agent": "listen", "status": "waiting", "limit": 3}
    while query.get("cursor", True):
        page = (await http.get("/tasks", params=query)).json()
        seen += [(task["id"], task["where"]) for task in page["tasks"]]
        query["cursor"] = page["next"]
    assert seen == [(id, "waiting for a message") for id in reversed(ids)]


async def test_events_come_in_pages_and_a_stream_resumes(http):
    await http.post("/tasks?wait=60", json=order(id="history"))
    page = (await http.get("/tasks/history/events?limit=1")).json()
    assert ([event["type"] for event in page["events"]], page["next"]) == (["task_submitted"], 1)
    stream = await http.get("/tasks/history/events", headers={"Accept": "text/event-stream", "Last-Event-ID": "1"})
    assert [line for line in stream.text.splitlines() if line.startswith(("id:", "event:"))] == ["id: 2", "event: end"]


async def test_a_step_for_an_agent_that_nobody_runs_says_so_until_its_deadline(http, shared_stack):
    client = shared_stack.client()
    task = await client.submit(delegate, "critic", deadline=3)
    async for event in client.events(task.id, follow=True):
        if event["seq"] == 2 and (now := await client.get(task.id)).status == "running":
            assert now.where == "queued for critic: no live worker"
    assert (await client.get(task.id)).error.kind == "timeout"
    late = await client.run(ship, {"item": "tea"}, delay=2, deadline=datetime(2020, 1, 1, tzinfo=UTC))
    assert late.error.kind == "timeout"
    await client.retry(late.id)
    assert (await client.wait(late.id)).result == "tea"


@pytest.mark.parametrize("id", ["a b", "100%", "é?#&+", "<img src=x>", "%2F", "batch", "a.b"])
async def test_an_odd_id_comes_back_as_it_went_in(http, shared_stack, id):
    client = shared_stack.client()
    await client.run(ship, Order(item=id), id=id)
    assert (await client.get(id)).result == id


async def test_one_bad_call_does_not_fail_those_that_share_its_request(http, shared_stack):
    client = shared_stack.client()
    calls = [client.run(ship, {"item": 5 if number == 7 else str(number)}) for number in range(20)]
    results = await asyncio.gather(*calls, client.wait("nobody"), return_exceptions=True)
    assert isinstance(results.pop(), NotFound)
    assert results.pop(7).field == "input.item"
    assert [task.result for task in results] == [str(number) for number in range(20) if number != 7]


async def test_the_blocking_client_has_the_same_methods(http, shared_stack):
    def use():
        with Client(shared_stack.url) as client:
            [task] = client.submit_many([order()])
            assert client.wait(task.id).result == "tea"
            assert [event["seq"] for event in client.events(task.id)] == [1, 2]
            ids = [client.submit(ship, {"item": item}).id for item in "abc"]
            assert [task.result for task in client.wait_many([*ids, ids[0]])] == list("abca")
            assert client.wait_many([]) == []
            with pytest.raises(NotFound):
                client.wait_many([*ids, "nobody"])
            with pytest.raises(TimeoutError):
                client.wait_many([*ids, client.submit(ship, {"item": "late"}, delay=600).id], timeout=0.1)
            with pytest.raises(Invalid):
                client.submit("nobody", 1)

    await asyncio.to_thread(use)
    public = {name for name in vars(type(shared_stack.client())) if not name.startswith("_")}
    assert public <= vars(Client).keys()


async def test_an_api_that_is_down_is_named(http, shared_stack):
    server = await shared_stack.api()
    await shared_stack.stop(server)
    shared_stack.url = str(http.base_url)
    with pytest.raises(Unavailable, match="cannot be reached"):
        await shared_stack.client(server.url, patience=0).get("x")


def test_agents_and_clients_import_no_server_library():
    heavy = "{'fastapi', 'sqlalchemy', 'confluent_kafka', 'psycopg'}"
    subprocess.run(
        [sys.executable, "-c", f"from wayline import *; import sys; assert not {heavy} & set(sys.modules)"], check=True
    )
