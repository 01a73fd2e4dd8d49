"""The dashboard as a person uses it, in real Chromium against a real stack."""

import json
import re
from urllib.parse import quote

import pytest
from playwright.async_api import expect

from tests.browser import chromium, usable
from tests.dashboard.app import app, gates
from tests.security.test_access import make_key
from tests.stack import until

pytestmark = pytest.mark.browser
expect.set_options(timeout=30_000)
KEY = "an-operator-key-of-the-api"
MARKUP = "<img src=x onerror=alert(1)><b>\"'&amp;%20?#"
BEYOND_A_DOUBLE = 2**53 + 1


@pytest.fixture(scope="module")
async def client(shared_stack):
    await shared_stack.start(app, api_key=KEY)
    return shared_stack.client(api_key=KEY)


@pytest.fixture(scope="module")
async def browser():
    async with chromium() as running:
        yield running


@pytest.fixture
async def visitor(browser, client, shared_stack):
    """A tab with no key. The test fails on any console error that it does not take out of `errors`."""
    page = await browser.new_page(base_url=shared_stack.url)
    page.errors = []
    page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    yield page
    await page.close()
    assert page.errors == []


@pytest.fixture
async def page(visitor):
    await visitor.add_init_script(f"sessionStorage.setItem('wayline-key', '{KEY}')")
    return visitor


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).click()


async def downloaded(page, name):
    async with page.expect_download() as download:
        await page.get_by_role("button", name=name, exact=True).first.click()
    return (await (await download.value).path()).read_text()


async def test_a_task_is_submitted_watched_answered_rewound_and_forked(page, client):
    await page.goto("/")
    await page.get_by_role("link", name="New task").click()
    await page.get_by_label("Agent").select_option("intake")
    await page.get_by_label("Item").fill("a lamp")
    await page.get_by_label("Serial").fill(str(BEYOND_A_DOUBLE))
    await page.get_by_label("Task id", exact=True).fill("order")
    await press(page, "Submit")
    loads = []
    page.on("load", loads.append)
    where, step, state = page.locator("h1"), page.locator(".step"), page.locator(".past")
    await expect(where).to_contain_text("running in intake")
    await expect(step.locator(".streaming")).to_have_text("Reading a lamp")

    gates["order"].set()
    await expect(where).to_have_text("waiting for an answer: Ship a lamp?")
    await page.get_by_label("Yes").check()
    await page.get_by_label("express").check()
    await press(page, "Send answer")
    await expect(where).to_contain_text("completed in")
    await expect(state).to_contain_text(f'"serial": {BEYOND_A_DOUBLE}')
    assert (await client.get("order")).result == {"serial": BEYOND_A_DOUBLE, "speed": "express"}
    await expect(page.get_by_role("button", name=re.compile("Retry|Cancel|Send"))).to_have_count(0)
    assert loads == []

    await expect(state.locator(".board")).to_contain_text("shipped")
    await page.get_by_role("slider").press("ArrowLeft")
    await expect(state.locator(".board")).to_contain_text("quoted")
    await page.get_by_role("listbox").press("Home")
    await page.reload()
    await expect(state.locator(".board")).to_contain_text("quoted")
    await expect(step).to_contain_text("Call quote 1,234 tokens · cost 0.25")
    events = [json.loads(line) for line in (await downloaded(page, "Download events")).splitlines()]
    assert events == [event async for event in client.events("order")]

    await press(page, "Fork from here")
    editor = page.get_by_role("dialog").get_by_label("Input")
    await editor.fill((await editor.input_value()).replace("a lamp", "a desk"))
    await press(page, "Fork")
    await expect(step.locator(".streaming")).to_have_text("Reading a desk")
    await expect(step).to_contain_text(str(BEYOND_A_DOUBLE))
    await press(page, "Cancel")
    await press(page, "Yes, cancel")
    await expect(where).to_contain_text("cancelled")


async def test_failures_are_retried_singly_by_selection_and_by_cause(page, client):
    ids = [f"broken-{number}" for number in range(4)]
    await page.goto("/ui/tasks?status=failed&agent=fragile&search=broken")
    await expect(page.get_by_text("No task matches")).to_be_visible()
    for number, id in enumerate(ids):
        await client.run("fragile", f"shelf {number} is empty", id=id)
        gates[id].set()
    await page.get_by_label("Select broken-0").check()
    await press(page, "Retry 1")
    await expect(page.locator("tbody tr")).to_have_count(3)
    await page.get_by_role("link", name="broken-1").click()
    await press(page, "Retry")
    await expect(page.locator("h1")).to_contain_text("completed in")
    await page.get_by_role("link", name="Failures").click()
    await press(page, "Retry 2")
    await expect(page.get_by_text("is empty")).to_have_count(0)
    assert [(await client.wait(id)).status for id in ids] == ["completed"] * 4


async def test_markup_stays_text(page, client):
    failed = await client.run("fragile", MARKUP, id=f"f{MARKUP}")
    asked = await client.run("asker", MARKUP, id=f"a{MARKUP}")
    places = {
        "/ui/tasks": ["td.task", "td.where"],
        f"/ui/tasks/{quote(failed.id)}": [".id", "h1", ".fault", ".value"],
        f"/ui/tasks/{quote(asked.id)}": ["h1", ".question", ".board dt"],
        "/ui/failures": ["a.id", "pre"],
        "/ui/inbox": ["a.id", ".question"],
    }
    for path, selectors in places.items():
        response = await page.goto(path)
        assert "default-src 'none'; script-src 'self'" in response.headers["content-security-policy"]
        for selector in selectors:
            await expect(page.locator(selector, has_text=MARKUP).first).to_be_visible()
        await expect(page.locator("main img")).to_have_count(0)
    await page.locator("article", has_text=MARKUP).get_by_label("Answer").fill(MARKUP)
    await page.keyboard.press("Control+Enter")
    await expect(page.locator("article", has_text=MARKUP)).to_have_count(0)
    assert (await client.get(asked.id)).result == MARKUP


async def test_a_large_value_is_cut_and_a_long_task_is_drawn_in_part(page, client):
    large = ['a "line"\n' + "é" * 5_000_000]
    await client.run("echo", large, id="large")
    await page.goto("/ui/tasks/large")
    await expect(page.locator(".step")).to_contain_text("The whole value is 10 MB.")
    await expect(page.locator(".passage").first).to_contain_text('a "line" éé')
    assert len(await page.content()) < 100_000
    assert json.loads(await downloaded(page, "Download")) == large

    await client.run("spread", 300, id="long")
    await page.goto("/ui/tasks/long?step=1")
    await page.get_by_role("listbox").press("End")
    await expect(page.get_by_role("option", name="Step 302,")).to_be_visible()
    assert await page.get_by_role("option").count() < 40
    await expect(page.locator(".graph .node .name")).to_have_text(["client", "spread", "echo"])
    await page.locator(".node", has_text="spread").press("Space")
    await expect(page.locator(".step h2")).to_have_text("spread")


async def test_a_budget_is_set_and_a_message_mended_and_sent_on_a_phone(page, client):
    await page.set_viewport_size({"width": 375, "height": 700})
    await client.run("listener", None, id="listening", budget={"tokens": 5})
    await page.goto("/ui/tasks/listening")
    await press(page, "Set budget")
    await page.get_by_label("Tokens").fill("9000")
    await press(page, "Set")
    await expect(page.locator(".facts").first).to_contain_text("0 of 9,000")
    await press(page, "Send message")
    await page.get_by_role("textbox", name="Message").fill("hello")
    await press(page, "Send")
    await expect(page.get_by_role("dialog")).to_contain_text("Message is not JSON")
    await page.get_by_role("textbox", name="Message").fill('"hello"')
    await press(page, "Send")
    await expect(page.locator("h1")).to_contain_text("completed in")
    assert await page.evaluate("document.documentElement.scrollWidth") == 375


async def test_the_fleet_its_locks_and_its_routes(page, client, shared_stack):
    await client.submit("locker", ["north", "south"])
    await client.submit("locker", ["south", "north"])
    await page.goto("/ui/locks")
    await expect(page.get_by_text("holds", exact=True)).to_have_count(2)
    gates["both hold"].set()
    await expect(page.locator(".deadlock .stop")).to_have_count(2)

    await page.get_by_role("link", name="Fleet").click()
    await expect(page.locator(".node", has_text="locker")).to_be_visible()
    await expect(page.locator("tr", has_text="locker").first).to_contain_text("healthy")

    await shared_stack.worker(app, ["echo_v2"])
    await client.apply_routes("routes:\n  echo: {shadow: echo_v2}")

    async def compared():
        await client.run("echo", BEYOND_A_DOUBLE)
        return any(comparison.trials for comparison in await client.compare_routes())

    await until(compared)
    await page.get_by_role("link", name="Routes").click()
    await expect(page.locator(".comparison")).to_contain_text("echo_v2 agreed in 0 of")
    await expect(page.locator(".thirds").first).to_contain_text(str(BEYOND_A_DOUBLE))


async def test_a_key_is_asked_for_and_its_roles_decide_what_is_offered(visitor, client, shared_stack):
    key = await make_key(shared_stack, "reader", ["read"], ["asker"])
    await client.run("asker", "May I?", id="guarded")
    await visitor.goto("/ui/tasks/guarded")
    await visitor.get_by_label("API key").fill("wrong")
    await press(visitor, "Sign in")
    await expect(visitor.get_by_text("This API key is wrong")).to_be_visible()
    await visitor.get_by_label("API key").fill(key)
    await press(visitor, "Sign in")
    await expect(visitor.locator("h1")).to_have_text("waiting for an answer: May I?")
    await usable(visitor)
    await expect(visitor.locator("main button", has_text=re.compile("Send|Cancel|Fork"))).to_have_count(0)
    await expect(visitor.get_by_role("link", name=re.compile("New task|Fleet"))).to_have_count(0)
    await visitor.goto("/ui/submit")
    await expect(visitor.get_by_text("This key cannot submit")).to_be_visible()
    await visitor.goto("/ui/nowhere")
    await visitor.get_by_role("link", name="See all tasks").click()
    await expect(visitor.get_by_role("link", name="guarded")).to_be_visible()
    visitor.errors[:] = [error for error in visitor.errors if "401" not in error]
