"""Starting a new task from a past step."""

from collections import defaultdict

import pytest

from wayline import App, Conflict, Context, Fail, Invalid, NotFound, ask, gather, handoff

app = App()
ran = defaultdict(list)


@app.agent
async def note(word: str, ctx: Context):
    ran[ctx.task_id].append(word)
    ctx.spend(tokens=1)
    if word == "bad":
        raise Fail("a bad word")
    ctx.state.append("words", word)
    return word


@app.agent
async def chain(word: str):
    return handoff(note, word, then=[upper, note])


@app.agent
async def upper(word: str):
    return word.upper()


@app.agent
async def fan(_: None):
    return gather([handoff(note, "early"), ask("Left?", then=note), ask("Right?", then=note)])


@app.agent
async def payer(_: None, ctx: Context):
    return [await ctx.once("draft", lambda: ctx.task_id), await ctx.once("pay", lambda: ctx.task_id, key=1)]


@app.agent
async def rounds(left: int | list[None]):
    if left == 2:
        return gather([handoff(setter, "first"), None], then=rounds)
    return gather([None, handoff(setter, "second")])


@app.agent
async def setter(value: str, ctx: Context):
    ctx.state["value"] = value


async def forked(client, *arguments):
    return await client.wait((await client.fork(*arguments)).id)


async def test_a_fork_reuses_earlier_work_and_leaves_its_source_alone(client):
    source = await client.run("chain", "one")
    events = [event async for event in client.events(source.id)]
    fork = await forked(client, source.id, 3, "two")
    assert (fork.result, fork.state, ran[fork.id]) == ("TWO", {"words": ["one", "TWO"]}, ["TWO"])
    assert (fork.origin.task, fork.origin.step, fork.usage.tokens) == (source.id, 3, 1)
    after = await client.get(source.id)
    assert (after.forks, after.state, after.result) == ([fork.id], source.state, source.result)
    assert [event async for event in client.events(source.id)] == events
    assert (await forked(client, fork.id, 3)).result == "TWO"


async def test_finished_branches_are_kept_and_open_ones_go_on_by_themselves(client):
    source = await client.run("fan", None)
    left, right = (step.step for step in source.steps)
    await client.answer(source.id, left, "left")
    await client.wait(source.id)
    await client.answer(source.id, right, "right")
    assert (await client.wait(source.id)).result == ["early", "left", "right"]
    fork = await forked(client, source.id, right + 1, "other")
    assert fork.where == "waiting for an answer: Right?"
    await client.answer(fork.id, right, "anew")
    assert (await client.wait(fork.id)).result == ["early", "other", "anew"]
    assert ran[fork.id] == ["other", "anew"]


async def test_a_failed_step_is_forked_with_a_better_input(client):
    source = await client.run("chain", "bad")
    assert (await forked(client, source.id, source.error.step, "good")).result == "GOOD"
    assert (await client.get(source.id)).status == "failed"


async def test_the_step_makes_its_own_calls_afresh_but_not_keyed_ones(client):
    source = await client.run("payer", None)
    fork = await forked(client, source.id, 1)
    assert fork.result == [fork.id, source.id]


async def test_a_new_gather_is_not_taken_for_one_that_ended_in_the_source(client):
    source = await client.run("rounds", 2)
    fork = await forked(client, source.id, 3)
    assert (fork.error, fork.state) == (None, {"value": "second"})


async def test_bad_forks_are_refused_and_a_repeated_one_is_one(client):
    source = await client.run("chain", "one")
    with pytest.raises(NotFound, match="no step 9"):
        await client.fork(source.id, 9)
    with pytest.raises(Invalid, match="input"):
        await client.fork(source.id, 2, 5)
    for _ in range(2):
        await client.fork(source.id, 2, fork_id="mine")
    with pytest.raises(Conflict):
        await client.fork(source.id, 3, fork_id="mine")
    assert (await client.get(source.id)).forks == ["mine"]
