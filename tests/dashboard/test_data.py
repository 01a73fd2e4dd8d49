"""What the dashboard's routes give to whom. These need no browser."""

import httpx
import pytest

from tests.dashboard.app import app
from tests.security.test_access import bearer, make_key

KEY = "an-operator-key-of-the-api"
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
LISTS = ["counts", "agents", "tasks", "tasks?search=secret", "questions", "failures"]
OF_A_TASK = ["", "/steps/1", "/past?seq=1", "/events"]


@pytest.fixture(scope="module")
async def client(shared_stack):
    await shared_stack.start(app, api_key=KEY)
    return shared_stack.client(api_key=KEY)


@pytest.fixture(scope="module")
async def http(client, shared_stack):
    options = {"base_url": f"{shared_stack.url}/ui/data", "headers": bearer(KEY), "timeout": 60, "trust_env": False}
    async with httpx.AsyncClient(**options) as session:
        yield session


async def test_a_limited_key_sees_nothing_of_other_tasks(client, http, shared_stack):
    await client.run("asker", "secret?", id="secret-question")
    await client.run("fragile", "secret!", id="secret-failure")
    limited = bearer(await make_key(shared_stack, "team", ["read"], ["echo"]))
    own = [f"tasks/secret-question{path}" for path in OF_A_TASK]
    for paths, status in ((LISTS, 200), (own, 404), (["traffic", "comparisons"], 403)):
        for path in paths:
            assert (await http.get(path)).status_code == 200, path
            assert (await http.get(path, headers={"Authorization": ""})).status_code == 401, path
            response = await http.get(path, headers=limited)
            assert response.status_code == status, path
            assert not any(word in response.text for word in ("asker", "fragile", "secret?", "secret!")), path
    for headers, expected in (({}, 1), (limited, 0)):
        counts = (await http.get("counts", headers=headers)).json()
        assert (counts["questions"], counts["failed"]) == (expected, expected)


async def test_a_search_finds_an_id_among_many_that_start_with_it_and_a_trace(client, http):
    await client.submit_many([{"agent": "echo", "input": 0, "id": 7, "traceparent": f"00-{TRACE}-00f067aa0ba902b7-01"}])
    await client.submit_many([{"agent": "echo", "input": 0, "id": 700 + number} for number in range(60)])

    async def found(text):
        return [task["id"] for task in (await http.get("tasks", params={"search": text})).json()["tasks"]]

    assert (await found("7"))[:2] == ["7", "759"]
    assert await found(TRACE.upper()) == ["7"]
    assert await found("%") == []


async def test_a_deleted_task_is_not_shown_from_memory(client, http):
    await client.run("echo", "brief", id="brief")
    assert "brief" in (await http.get("tasks/brief/events")).text
    await client.delete("brief")
    assert {(await http.get(f"tasks/brief{path}")).status_code for path in OF_A_TASK} == {404}
