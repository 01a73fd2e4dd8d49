"""Each pattern's rules: its limit, its errors, and that it nests and runs beside itself."""

import asyncio

import pytest
from pydantic import BaseModel

from wayline import App, Fail, Invalid, ask, gather, handoff
from wayline.patterns import (
    Assign,
    Briefing,
    Conversation,
    Finish,
    Motion,
    Reply,
    Result,
    Ruling,
    Transfer,
    Verdict,
    critic_loop,
    debate,
    sequence,
    supervisor,
    swarm,
    vote,
)
from wayline.testing import Kit, explore


def run(pattern, input, members, script=None, **options):
    """Run one pattern whose members are named by string and played by `members`."""
    app = App()
    agent = pattern(app, "it", **options)
    with Kit(app, replace=members) as kit:
        return kit.run(agent, input, **(script or {}))


def refuse(_):
    raise Fail("no luck")


async def hang(_):
    await asyncio.sleep(1000)


def test_a_lead_sees_values_failures_timeouts_and_bad_inputs():
    def double(number: int):
        return 2 * number

    look_alike = {"kind": "business", "type": "Fail", "message": "only data"}

    def lead(briefing: Briefing):
        if briefing.reports:
            return Finish(value=[r.failure.type if r.failure else r.value for r in briefing.reports])
        jobs = [("double", 2), ("double", "two"), ("refuse", 0), ("hang", 0), ("echo", look_alike)]
        return [Assign(worker=worker, input=input) for worker, input in jobs]

    team = {"double": double, "refuse": refuse, "hang": hang, "echo": lambda value: value}
    task = run(supervisor, 0, {"lead": lead, **team}, lead="lead", workers=list(team), timeout=5)
    assert task.result == {"value": [4, "Invalid", "Fail", "Timeout", look_alike], "ended": "done", "rounds": 1}


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        (Assign(worker="wrker", input=1), "lead chose 'wrker', which is none of worker. Did you mean 'worker'?"),
        ([], "lead assigned nothing"),
        (None, "The value of lead does not fit"),
        ("FINISH", "The value of lead does not fit"),
        ({"worker": "worker", "value": 1}, "The value of lead does not fit"),
    ],
)
def test_a_choice_that_names_no_worker_is_an_error(choice, message):
    task = run(supervisor, 0, {"lead": lambda _: choice}, lead="lead", workers=["worker"])
    assert task.status == "failed" and message in task.error.message


SAME = {
    "same": lambda _: "same",
    "no": lambda _: False,
    "assign": lambda _: Assign(worker="same", input=0),
    "unsure": lambda _: Ruling(settled=False, value="so far"),
    "chat": lambda _: Reply(say="same"),
    "pass": lambda _: Transfer(to="pass"),
}


@pytest.mark.parametrize(
    ("pattern", "options", "check"),
    [
        (supervisor, {"lead": "assign", "workers": ["same"]}, lambda value: len(value) == 20),
        (critic_loop, {"planner": "same", "coder": "same", "critic": "no"}, lambda value: value == "same"),
        (debate, {"speakers": ["same", "no"], "judge": "unsure"}, lambda value: value == "so far"),
        (swarm, {"peers": ["chat"]}, lambda value: len(value) == 40),
        (vote, {"propose": "same", "voters": ["no"]}, lambda value: not value["passed"]),
    ],
)
def test_members_that_repeat_themselves_reach_the_limit_and_not_the_livelock_check(pattern, options, check):
    result = run(pattern, "go", SAME, {"messages": ["go"] * 30}, rounds=20, **options).result
    assert (result["ended"], result["rounds"]) == ("limit", 20) and check(result["value"])


def test_the_longest_loop_that_is_accepted_reaches_its_own_limit():
    options = {"planner": "same", "coder": "same", "critic": "no"}
    assert run(critic_loop, 0, SAME, rounds=124, **options).result["ended"] == "limit"
    with pytest.raises(Invalid, match="max_chain"):
        run(critic_loop, 0, SAME, rounds=125, **options)


def test_a_judge_picks_who_speaks_next():
    def judge(transcript):
        heard = [turn["speaker"] for turn in transcript["turns"]]
        return Ruling(settled=transcript["round"] == 2, value=heard, next=[transcript["topic"]])

    options = {"speakers": ["same", "no"], "judge": "judge"}
    assert run(debate, "no", {**SAME, "judge": judge}, **options).result["value"] == ["same", "no", "no"]
    assert "judge chose 'nobody'" in run(debate, "nobody", {**SAME, "judge": judge}, **options).error.message


def test_peers_that_only_pass_the_customer_on_are_stopped():
    assert run(swarm, "hi", SAME, peers=["pass"]).result["ended"] == "limit"
    assert "pass chose 'x'" in run(swarm, "hi", {"pass": lambda _: Transfer(to="x")}, peers=["pass"]).error.message


def test_a_message_sent_while_a_peer_says_goodbye_is_answered():
    app = App()

    @app.agent
    async def peer(talk: Conversation):
        await asyncio.sleep(10)
        return Reply(say=f"re: {talk.message}", done=True)

    desk = swarm(app, "desk", peers=[peer])
    with Kit(app) as kit:
        task = kit.submit(desk, "one")
        kit.advance(5)
        kit.send(task.id, "two")
        result = kit.wait(task.id).result
    assert [turn["said"] for turn in result["value"]] == ["one", "re: one", "two", "re: two"]
    assert result["ended"] == "done"


def test_a_silent_customer_ends_the_swarm():
    app = App()
    desk = swarm(app, "desk", peers=["chat"], timeout=60)
    with Kit(app, replace=SAME) as kit:
        task = kit.run(desk, "hi")
        kit.advance(60)
        assert kit.get(task.id).result["ended"] == "timeout"


@pytest.mark.parametrize(
    ("voters", "ended", "acted", "objection"),
    [
        (["yes", "hang", "aye"], "done", "commit", ""),
        (["nay", "hang", "no"], "limit", "abort", "voted no"),
        (["yes", "no", "refuse"], "limit", "abort", ""),
        (["yes", "hang", "no"], "timeout", "abort", "60 s"),
    ],
)
def test_a_vote_is_decided_once_and_as_soon_as_it_can_be(voters, ended, acted, objection):
    app = App()
    motion = vote(app, "motion", voters=voters, commit="commit", abort="abort", timeout=60)
    members = {
        **SAME,
        "yes": lambda _: True,
        "aye": lambda _: Verdict(ok=True),
        "nay": lambda _: Verdict(ok=False, feedback="why"),
        "hang": hang,
        "refuse": refuse,
        "commit": lambda _, ctx: ctx.state.append("acted", "commit"),
        "abort": lambda _, ctx: ctx.state.append("acted", "abort"),
    }

    def scenario(kit):
        task = kit.run(motion, "plan")
        assert objection in task.result["value"]["objection"]
        return task.result["ended"], task.state["acted"], kit.elapsed

    assert explore(app, scenario, runs=5, replace=members) == (ended, [acted], 60 * (ended == "timeout"))


def test_a_proposer_hears_the_objection():
    def propose(motion: Motion):
        return motion.rejected[-1].objection if motion.rejected else "first"

    members = {"propose": propose, "voter": lambda text: Verdict(ok=text != "first", feedback="too dear")}
    result = run(vote, 0, members, propose="propose", voters=["voter"], rounds=3).result
    assert (result["value"]["proposal"], result["rounds"]) == ("voter voted no: too dear", 2)


def test_patterns_nest_and_run_many_times_at_once():
    app = App()
    members = {
        "topic": lambda work: f"{work['goal']}{work['round']}",
        "speak": lambda transcript: transcript["topic"],
        "judge": lambda t: Ruling(settled=t["round"] == 2, value="+".join(turn["said"] for turn in t["turns"])),
        "draft": lambda work: work["draft"],
        "likes": lambda draft: draft.endswith("2"),
        "person": lambda draft: ask(draft, answer=bool),
        "passed": lambda result: result["value"]["passed"],
        "peer": lambda talk: Reply(say=f"{talk['turns'][0]['said']}?", done=talk["round"] == 2),
        "start": lambda goals: gather([handoff("boss", goal) for goal in goals]),
    }

    @app.agent
    def value(result: Result):
        return result.value

    @app.agent
    def lead(briefing: Briefing[str]):
        if not briefing.reports:
            return [Assign(worker=name, input=briefing.goal) for name in briefing.workers]
        draft, talk = (report.value["value"] for report in briefing.reports)
        return Finish(value=[draft, talk[2]["said"]])

    coder = sequence(app, "coder", "topic", debate(app, "talk", speakers=["speak"], judge="judge"), value)
    critic = sequence(app, "critic", "draft", vote(app, "poll", voters=["likes", "person"]), "passed")
    workers = [critic_loop(app, "loop", coder=coder, critic=critic), swarm(app, "desk", peers=["peer"], asking=True)]
    supervisor(app, "boss", lead=lead, workers=workers)

    def scenario(kit):
        task = kit.run("start", ["a", "b", "c"], answers=lambda asked: asked.upper() if "?" in asked else True)
        return [result["value"] for result in task.result], task.state

    expected = [["a2+a2", "A?"], ["b2+b2", "B?"], ["c2+c2", "C?"]]
    assert explore(app, scenario, runs=3, replace=members) == (expected, {})


class Order(BaseModel):
    number: int


def test_a_pattern_takes_the_type_that_its_members_expect():
    app = App()

    @app.agent
    def lead(briefing: Briefing[Order]):
        """Leads."""
        return Finish(value=[briefing.goal.number, briefing.workers])

    boss = supervisor(app, "boss", lead=lead, workers=[lead, sequence(app, "line", lead, about="In a row.")])
    with Kit(app) as kit:
        assert kit.run(boss, Order(number=3)).result["value"] == [3, {"lead": "Leads.", "line": "In a row."}]
        with pytest.raises(Invalid, match="input of boss"):
            kit.submit(boss, {"number": "three"})


@pytest.mark.parametrize(
    ("wire", "message"),
    [
        (lambda app: sequence("name", "a", "b"), "starts with the app and a name"),
        (lambda app: sequence(app, "s", refuse), "Put @app.agent on it"),
        (lambda app: sequence(app, "s", app.agent(lambda x, kept: x, name="k")), "k needs `kept`"),
        (lambda app: supervisor(app, "s", lead="a", workers=[]), "list of workers"),
        (lambda app: debate(app, "d", speakers="ab", judge="j"), "list of speakers"),
        (lambda app: swarm(app, "s", peers=["a", "a"]), "none twice"),
        (lambda app: swarm(app, "s", peers=["a"], timeout=-1), "timeout is -1"),
        (lambda app: critic_loop(app, "c", coder="a", critic="b", rounds=0), "at least 1"),
        (lambda app: vote(app, "v", voters=["a"], quorum=2), "quorum=2"),
        (lambda app: vote(app, "v", voters=["a"], rounds=2), "Add propose="),
    ],
)
def test_wiring_mistakes_are_reported_at_import(wire, message):
    with pytest.raises(Invalid, match=message):
        wire(App())


@pytest.mark.parametrize(
    ("pattern", "options", "bad", "good"),
    [
        (
            supervisor,
            {"lead": "member", "workers": ["echo"]},
            [Assign(worker=w, input=1) for w in ("echo", "x")],
            Finish(value=1),
        ),
        (critic_loop, {"coder": "echo", "critic": "member"}, "fine", True),
        (debate, {"speakers": ["echo"], "judge": "member"}, Ruling(settled=False, next=["x"]), Ruling(settled=True)),
        (swarm, {"peers": ["member"]}, Transfer(to="x"), Reply(say="bye", done=True)),
    ],
)
def test_a_retry_asks_again_the_member_whose_choice_was_unusable(pattern, options, bad, good):
    app, choices = App(), [bad, bad, good]
    agent = pattern(app, "it", **options)
    with Kit(app, replace={"member": lambda _: choices.pop(0), "echo": lambda _: "said"}) as kit:
        task = kit.run(agent, "goal")
        assert (task.status, len(choices)) == ("failed", 2)
        assert (kit.wait(kit.retry(task.id).id).status, len(choices)) == ("failed", 1)
        task = kit.wait(kit.retry(task.id).id)
        assert task.result["ended"] == "done" and task.result["rounds"] <= 1
