"""Generated programs and schedules against the real core. A failure names its seed."""

import random
from collections import Counter

import pytest
from msgspec import Raw

from wayline.core.blackboard import assemble
from wayline.core.commands import (
    Answer,
    Ask,
    Cancel,
    Env,
    Gather,
    Handoff,
    Receive,
    Record,
    Release,
    Resume,
    Send,
    SetBudget,
    Settle,
    Submit,
    Value,
    Wake,
    Write,
)
from wayline.core.entries import STATE, Call
from wayline.core.errors import LeaseLost
from wayline.core.events import read_event
from wayline.core.history import advance, follow
from wayline.core.state import Budget, Fault, Head, Join, Lease, Usage
from wayline.core.task import Task
from wayline.core.values import decode, encode
from wayline.core.where import view


def raw(value):
    return Raw(encode(value))


def snapshot(task):
    entries = {(group, name): entry for group, rows in task.entries.items() for name, entry in rows.items()}
    return encode([task.head, task.result or None, sorted(task.steps.items()), sorted(entries.items())])


class Simulation:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.task = Task(Head("t"))
        self.now = 1000.0
        self.fuel = self.random.choice([3, 15, 60])
        self.faults = 12
        self.tokens = 0
        self.running = []
        self.ended = []
        self.history = []
        self.counted = 0

    def do(self, command):
        before = snapshot(self.task)
        self.now += 0.001
        try:
            happened = advance(self.task, command, Env(self.now))
        except LeaseLost:
            assert snapshot(self.task) == before
            raise
        if happened:
            self.history.append((happened[1], snapshot(self.task)))
            self.check()
        return happened and happened[0]

    def check(self):
        head, steps = self.task.head, self.task.open_steps()
        assert head.books.open == len(steps)
        assert head.books.active == sum(step.active for step in steps)
        assert all(step.dropped or not step.parent or self.task.steps[step.parent].join for step in steps)
        assert (head.status == "running") == (head.status in ("running", "waiting") and head.books.active > 0)
        if head.status in ("completed", "cancelled"):
            assert all(step.dropped for step in steps)
            assert not any(rows for group, rows in self.task.entries.items() if group.startswith("branches"))
        if head.status == "waiting" and not head.books.pause:
            assert all(step.dropped or step.state in ("joining", "asking", "receiving") for step in steps)
        if head.books.pause:
            assert all(step.number in self.task.leases for step in steps if step.runnable)
        assert view(self.task, self.now, {}).where not in ("running", "waiting")

    def plan(self, depth=0):
        choose = self.random
        self.fuel -= 1
        kind = choose.choice(["value", "handoff", "handoff", "gather", "gather", "ask", "receive"])
        if self.fuel < 0 or kind == "value" or (kind == "gather" and depth > 3):
            return Value(raw(choose.randrange(10**6)))
        branches = [self.plan(depth + 1) for _ in range(choose.randrange(5))] if kind == "gather" else None
        join = Join(
            ("next",) * choose.choice([0, 0, 1, 2]),
            choose.choice(["", "", "mend"]),
            choose.choice([None, None, None, 5.0]),
            None if branches is None else len(branches),
            choose.randint(1, len(branches)) if branches and choose.random() < 0.4 else None,
        )
        options = {"join": None if join == Join() else join, "keep": raw(self.fuel)}
        if branches is not None:
            return Gather(branches, choose.choice([None, [f"k{n}" for n in range(len(branches))]]), **options)
        if kind == "handoff":
            return Handoff("work", raw(self.fuel), choose.choice([0, 0, 2.0]), **options)
        return Ask(raw("?"), raw({}), **options) if kind == "ask" else Receive(**options)

    def claim(self, step):
        self.tokens += 1
        self.task.leases[step.number] = Lease(self.tokens, "worker", self.now)
        self.running.append((step.number, self.tokens, assemble(self.task.entries.get(STATE, {}))))

    def finish(self, run):
        self.running.remove(run)
        self.ended.append(run)
        number, token, board = run
        settle = Settle(number, token, Usage(1), task="t")
        if self.random.random() < 0.3:
            self.do(Record(number, token, call=Call(number, "id", "call", raw(1)), task="t"))
        if counts := self.random.random() < 0.6:
            version, value = board.get("count", (0, raw(0)))
            settle.reads = {"count": version}
            settle.writes = [Write("set", "count", raw(decode(value) + 1)), Write("append", "seen", raw(number))]
        fate = self.random.choice(["die", "fail", "again", *["return"] * 7]) if self.faults > 0 else "return"
        self.faults -= fate != "return"
        if fate == "return":
            settle.plan = self.plan()
        else:
            settle.fault, settle.retry_in = Fault("transient", "Error", "no"), 1.0 if fate == "again" else None
        event = self.do(Release(number, token, died=True, task="t") if fate == "die" else settle)
        self.counted += counts and event.type == "step_settled"

    def repeat(self, run):
        with pytest.raises(LeaseLost):
            self.do(Settle(run[0], run[1], plan=Value(raw(0)), task="t"))

    def wake(self, step):
        self.now = max(self.now, step.wake_at)
        assert self.do(Wake(step.number, task="t"))

    def moves(self):
        head = self.task.head
        moves = [(self.finish, run) for run in self.running] * 3
        for step in self.task.open_steps():
            if step.number in self.task.leases:
                continue
            if step.runnable:
                moves += [(self.claim, step)] * 6
            if step.wake_at is not None and not step.held:
                moves.append((self.wake, step))
            if step.state == "asking" and head.status != "failed":
                moves.append((self.do, Answer(step.number, raw("yes"), task="t")))
            if step.state == "receiving" and head.status != "failed":
                moves.append((self.do, Send(raw("hello"), task="t")))
        if head.status == "failed":
            moves.append((self.do, Resume(task="t")))
        if head.books.pause == "budget":
            moves.append((self.do, SetBudget(Budget(head.usage.tokens + 5), task="t")))
        return moves

    def run(self):
        budget = self.random.choice([None, None, Budget(4)])
        cancel_at = self.random.choice([None] * 5 + [self.random.randrange(40)])
        self.do(Submit(Handoff("work", raw(0)), "request", budget=budget, task="t"))
        for turn in range(5000):
            if turn == cancel_at and self.task.head.status != "completed":
                self.do(Cancel(task="t"))
            if self.task.head.status in ("running", "waiting") and self.random.random() < 0.02:
                self.do(Send(raw("early"), task="t"))
            if self.ended and self.random.random() < 0.1:
                self.repeat(self.random.choice(self.ended))
            if not (moves := self.moves()):
                return
            move, argument = self.random.choice(moves)
            move(argument)
        pytest.fail("the run did not end")


@pytest.mark.parametrize("first_seed", range(0, 1200, 300))
def test_every_run_ends_settles_once_and_replays(first_seed):
    kinds = Counter()
    for seed in range(first_seed, first_seed + 300):
        try:
            kinds.update(check_seed(seed))
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
    rare = {"step_went_stale", "join_timed_out", "step_stopped", "task_retried", "budget_changed", "task_cancelled"}
    assert rare <= kinds.keys()


def check_seed(seed):
    simulation = Simulation(seed)
    simulation.run()
    task = simulation.task
    assert task.head.status in ("completed", "cancelled")
    assert not task.open_steps()

    events = [read_event(body) for body, _ in simulation.history]
    opened = Counter(step.number for event in events for step in event.opened)
    assert opened == Counter(number for event in events for number in event.closed), "each step and join closes once"
    assert max(opened.values()) == 1
    settled = Counter(event.step for event in events if event.type == "step_settled")
    assert max(settled.values(), default=1) == 1

    board = {name: decode(value) for name, (_, value) in assemble(task.entries.get(STATE, {})).items()}
    assert board.get("count", 0) == len(board.get("seen", [])) == simulation.counted, "no update is lost"

    replayed = Task(Head("t"))
    for event, (body, then) in zip(events, simulation.history, strict=True):
        follow(replayed, event, body)
        assert snapshot(replayed) == then
    return [event.type for event in events]
