"""Who is let in, through a real API."""

import asyncio
import json
import re

import httpx
import pytest

from tests.stack import until
from wayline import App, Context, Forbidden, NotFound, Unauthorized, WaylineError, ask
from wayline.api.keyring import Keyring
from wayline.api.server import Server
from wayline.db import breakers, keys
from wayline.db.database import Database

app = App()
OWN_KEY = "an-operator-key-of-the-api"
PUBLIC = {"GET /healthz", "GET /readyz"}
# Every other route needs `read` if it is a GET, and `operate` if not.
ROLES = {
    "GET /me": None,
    "POST /tasks": "submit",
    "POST /tasks/batch": "submit",
    "POST /tasks/check": "submit",
    "POST /tasks/wait": "read",
    "POST /tasks/{id}/steps/{step}/answer": "answer",
    "POST /tasks/{id}/messages": "answer",
}


@app.agent
async def ours(text: str):
    return ask(text, answer=bool)


@app.agent
async def theirs(text: str):
    return ask(text, answer=bool)


@app.agent(capabilities=["locking"])
async def locker(name: str, ctx: Context):
    async with ctx.lock(name):
        ctx.spend(tokens=1)
        await asyncio.Future()


async def make_key(stack, name, roles, agents=()):
    db = Database(stack.settings(), size=1)
    await db.open()
    try:
        return await keys.create(db, name, roles, agents)
    finally:
        await db.close()


def bearer(key):
    return {"Authorization": f"Bearer {key}"} if key else {}


@pytest.fixture(scope="module")
async def keyed(shared_stack):
    await shared_stack.start(app, api_key=OWN_KEY)
    return shared_stack


@pytest.fixture(scope="module")
async def http(keyed):
    async with httpx.AsyncClient(base_url=keyed.url, timeout=60, trust_env=False) as client:
        yield client


@pytest.fixture(scope="module")
async def routes(http):
    document = (await http.get("/openapi.json")).json()
    assert document["components"]["securitySchemes"]["key"]["scheme"] == "bearer"
    return [(method.upper(), path, spec) for path, item in document["paths"].items() for method, spec in item.items()]


async def test_every_route_lets_in_exactly_the_roles_that_it_should(keyed, http, routes):
    holders = {role: await make_key(keyed, f"only-{role}", [role]) for role in keys.ROLES}
    assert {f"{method} {path}" for method, path, _ in routes} >= PUBLIC | set(ROLES)
    for method, path, spec in routes:
        route = f"{method} {path}"
        needed = ROLES.get(route, "read" if method == "GET" else "operate")
        assert spec["security"] == ([] if route in PUBLIC else [{"key": [needed] if needed else []}]), route
        for who, key in {"nobody": None, "stranger": "wl_wrong", **holders}.items():
            url = re.sub(r"{\w+}", "1", path)
            async with http.stream(method, url, headers=bearer(key)) as response:
                status = response.status_code
            if route not in PUBLIC and who not in holders:
                assert (status, response.headers["www-authenticate"]) == (401, "Bearer"), (route, who)
            elif route in PUBLIC or needed is None or who in (needed, "operate"):
                assert status not in (401, 403) and status < 500, (route, who)
            else:
                assert status == 403, (route, who)


async def test_a_limited_key_learns_nothing_of_other_tasks_on_any_route(keyed, http, routes):
    operator = keyed.client(api_key=OWN_KEY)
    other = await operator.run("theirs", "their secret", id="foreign")
    key = await make_key(keyed, "team", ["operate"], ["ours"])
    for method, path, spec in routes:
        url = re.sub(r"{\w+}", "1", path.replace("{id}", other.id))
        response = await http.request(method, url, headers=bearer(key))
        assert "their secret" not in response.text, path
        if not spec["x-limited-keys"]:
            assert response.status_code == 403, path
        elif path.startswith("/tasks/{id}"):
            absent = await http.request(method, url.replace(other.id, "absent"), headers=bearer(key))
            assert (response.status_code, response.text) == (404, absent.text.replace("absent", other.id)), path
        else:
            assert other.id not in response.text, path

    team = keyed.client(api_key=key)
    own = await team.run("ours", "fine?")
    assert {task.agent for task in (await team.tasks()).tasks} == {"ours"}
    assert (await team.tasks(agent="theirs")).tasks == []
    with pytest.raises(NotFound):
        await team.wait(other.id)
    with pytest.raises(Forbidden, match="limited to tasks of ours"):
        await team.submit("theirs", "their secret", id=other.id)
    with pytest.raises(Forbidden, match=r"tasks\[1\]"):
        await team.submit_many([{"agent": "ours", "input": "a", "id": "half"}, {"agent": "theirs", "input": "b"}])
    with pytest.raises(NotFound):
        await operator.get("half")
    for path, body in {"/tasks": {"agent": "ours", "input": "x"}, f"/tasks/{own.id}/fork": {"step": 1}}.items():
        response = await http.post(path, json={**body, "id": other.id}, headers=bearer(key))
        assert response.status_code == 409 and "their" not in response.text
    assert (await operator.get(other.id)).seq == other.seq
    me = (await http.get("/me", headers=bearer(key))).json()
    assert (me["name"], me["roles"], me["agents"]) == ("team", list(keys.ROLES), ["ours"])


async def test_a_limited_key_is_not_told_whose_lock_or_error_holds_its_task_up(keyed, http):
    operator = keyed.client(api_key=OWN_KEY)
    key = await make_key(keyed, "waiter", ["submit", "read"], ["locking"])
    team = keyed.client(api_key=key)

    async def shown(client, id, text):
        task = await client.get(id)
        return text in repr(task) and task

    await operator.submit("locker", "door", id="foreign-holder")
    await until(lambda: shown(operator, "foreign-holder", "tokens=1"))
    waiting = await team.submit("locking", "door")
    await until(lambda: shown(operator, waiting.id, "foreign-holder"))
    assert (await team.get(waiting.id)).where.endswith("lock 'door', held by another step")
    assert "foreign-holder" not in repr(await team.tasks())
    assert "held by another step" in (await http.get("/ui/data/tasks", headers=bearer(key))).text

    db = Database(keyed.settings(), size=1)
    await db.open()
    await breakers.trip(db, "locker", "OSError: their error", 600, 600)
    await db.close()

    async def blocked():
        await team.submit("locking", "door")
        return next((task for task in (await operator.tasks()).tasks if "their error" in task.where), None)

    queued = await until(blocked)
    assert "their error" not in repr([await team.get(queued.id), await team.tasks()])
    for task in (await operator.tasks(status="running", limit=1000)).tasks:
        await operator.cancel(task.id)


async def test_the_history_names_who_acted(keyed):
    shop = keyed.client(api_key=await make_key(keyed, "shop", ["submit", "read"]))
    desk = keyed.client(api_key=await make_key(keyed, "desk", ["answer"]))
    operator = keyed.client(api_key=OWN_KEY)
    task = await shop.run("ours", "ship it?")
    await desk.send(task.id, "hello")
    await operator.set_budget(task.id, tokens=5)
    await desk.answer(task.id, task.steps[0].step, True)
    assert {event["type"]: event["by"] async for event in shop.events(task.id) if event["type"] != "step_settled"} == {
        "task_submitted": "shop",
        "message_sent": "desk",
        "budget_changed": "operator",
        "question_answered": "desk",
    }


async def test_the_commands_make_a_key_and_revoking_it_ends_its_open_stream(keyed, http):
    made = await keyed.command("keys", "create", "app", "--roles", "Read, submit", "--agents", "ours,our")
    key = made.stdout.strip()
    assert "Did you mean 'ours'?" in made.stderr
    assert key[3:] not in str(keyed.sql("SELECT api_keys::text FROM api_keys"))
    listed = json.loads((await keyed.command("keys", "list", "--json")).stdout)["keys"]
    assert [entry["roles"] for entry in listed if entry["name"] == "app"] == [["read", "submit"]]
    client = keyed.client(api_key=key)
    task = await client.run("ours", "well?")
    headers = {**bearer(key), "Accept": "text/event-stream"}
    async with http.stream("GET", f"/tasks/{task.id}/events", headers=headers) as stream:
        assert (await keyed.command("keys", "revoke", "app")).returncode == 0
        await until(lambda: refused(http, key))
        await keyed.client(api_key=OWN_KEY).send(task.id, "after the revocation")
        text = await stream.aread()
    assert b"well?" in text and b"after the revocation" not in text
    with pytest.raises(Unauthorized, match="revoked"):
        await client.get(task.id)


async def refused(http, key, url="/me"):
    return (await http.get(url, headers=bearer(key))).status_code == 401


@pytest.mark.parametrize(
    ("name", "roles", "message"),
    [("a b", ["read"], "cannot be named"), ("Operator", ["read"], "own meaning"), ("a", ["admin"], "no role 'admin'")],
)
async def test_a_wrong_key_definition_is_refused(keyed, name, roles, message):
    with pytest.raises(WaylineError, match=message):
        await make_key(keyed, name, roles)


async def test_without_keys_only_local_callers_are_served_and_the_door_never_reopens(stack, http):
    url = f"{(await stack.api()).url}/me"
    assert (await http.get(url, headers={"Origin": stack.url})).json()["name"] == "local"
    for host in ("localhost:1", "[::1]:8000", "LOCALHOST"):
        assert (await http.get(url, headers={"Host": host})).status_code == 200
    for headers in (
        {"Host": "example.test"},
        {"Host": "127.0.0.1.example.test"},
        {"Origin": "http://example.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"X-Forwarded-For": "192.0.2.1"},
    ):
        assert (await http.get(url, headers=headers)).status_code == 403, headers
    key = await make_key(stack, "first", ["read"])
    await until(lambda: refused(http, None, url))
    assert (await http.get(url, headers={**bearer(key), "Host": "example.test"})).status_code == 200
    stack.sql("DELETE FROM api_keys")
    await until(lambda: refused(http, key, url))
    assert await refused(http, None, url)


async def test_beyond_loopback_the_api_does_not_start_without_a_key(stack):
    with pytest.raises(WaylineError, match="only on loopback"):
        await asyncio.wait_for(Server(stack.settings(), "0.0.0.0", 0).run(), 60)
    with pytest.raises(WaylineError, match="could be guessed"):
        Keyring(None, stack.settings(api_key="short"), loopback=False)


async def test_a_stored_key_in_the_apis_environment_gains_nothing(stack, http):
    key = await make_key(stack, "reader", ["read"])
    url = f"{(await stack.api(api_key=key)).url}/me"
    assert (await http.get(url, headers=bearer(key))).json()["roles"] == ["read"]
    stack.sql("DELETE FROM api_keys")
    await until(lambda: refused(http, key, url))


async def test_api_and_client_read_the_same_key_file(stack, monkeypatch):
    file = stack.folder / "api-key"
    file.write_bytes(b"\xef\xbb\xbf" + OWN_KEY.encode() + b"\r\n\r\n")
    await stack.api(api_key_file=file)
    with pytest.raises(Unauthorized):
        await stack.client().tasks()
    monkeypatch.setenv("WAYLINE_API_KEY_FILE", str(file))
    assert (await stack.client().tasks()).tasks == []
    file.write_text("\n")
    with pytest.raises(WaylineError, match="is empty"):
        await stack.api(api_key_file=file)
