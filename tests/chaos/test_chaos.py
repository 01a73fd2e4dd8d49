"""A short chaos run, and the proof that its checker notices when a guarantee is taken out."""

import copy
import json

import pytest

from tests.chaos.checker import Checker
from tests.chaos.faults import catalogue
from tests.chaos.runner import Run

pytestmark = pytest.mark.timeout(600)


class Forgery:
    """A copy of a clean run's data, and ways to spoil it."""

    def __init__(self, evidence, told):
        self.evidence, self.told = copy.deepcopy((evidence, told))
        # Nothing interrupted this one: it was submitted, and settled three times.
        self.chain = next(one for one in self.told if one.kind == "chain" and evidence.rows[one.id][0] == 4)
        self.places = {}
        for place, (task, _, seq, _) in enumerate(evidence.records):
            if task == self.chain.id:
                self.places.setdefault(seq, place)

    def drop_a_task(self):
        del self.evidence.rows[self.chain.id]

    def drop_a_client(self):
        self.told.remove(self.chain)

    def drop_a_stored_event(self):
        self.evidence.stored[self.chain.id].pop()

    def repeat_a_settle(self):
        self._append()

    def give_up_at_the_first_death(self):
        self._append(type="step_failed", error={"type": "WorkerKilled"})

    def swap_two_events(self):
        records, one, other = self.evidence.records, self.places[2], self.places[3]
        records[one], records[other] = records[other], records[one]

    def expect_another_result(self):
        self.chain.expected["result"] += 1

    def never_answer(self):
        self.chain.end = None

    def start_a_run_twice(self):
        self.evidence.notes.append(json.dumps(["started", self.chain.id, 1, 0, 1]))

    def take_a_branch_from_another_run(self):
        self._first("tree").end["result"]["squares"][0]["stamps"][0][1] += 1

    def pay_again(self):
        self.evidence.notes.append(json.dumps(["paid", self._first("once").id, 1, 1000, 1, "receipt"]))

    def hold_each_lock_twice(self):
        self.evidence.notes += [note for note in self.evidence.notes if note.startswith('["held"')]

    def _first(self, kind):
        return next(one for one in self.told if one.kind == kind)

    def _append(self, **changes):
        task, partition, _, body = self.evidence.records[self.places[4]]
        event = {**json.loads(body), "seq": 5, **changes}
        self.evidence.records.append((task, partition, 5, json.dumps(event).encode()))


TAMPERINGS = [
    ("lost", Forgery.drop_a_task),
    ("invented", Forgery.drop_a_client),
    ("stores", Forgery.drop_a_stored_event),
    ("twice chain", Forgery.repeat_a_settle),
    ("killed", Forgery.give_up_at_the_first_death),
    ("order", Forgery.swap_two_events),
    ("result", Forgery.expect_another_result),
    ("stuck", Forgery.never_answer),
    ("lease", Forgery.start_a_run_twice),
    ("stamp", Forgery.take_a_branch_from_another_run),
    ("once", Forgery.pay_again),
    ("exclusion", Forgery.hold_each_lock_twice),
]


async def test_nothing_is_lost_doubled_or_stuck_under_one_fault_of_each_kind(tmp_path):
    run = Run(1, tmp_path, tasks=1000, faults=21)
    checker = await run.run()
    print(summary := run.summary(checker))
    assert not checker.findings, summary
    assert (run.load.ended, set(run.done)) == (len(run.told), set(catalogue(run.cluster)))
    assert len(run.told) >= 1000

    for rules, tamper in TAMPERINGS:
        forgery = Forgery(checker.evidence, run.told)
        tamper(forgery)
        assert set(rules.split()) <= set(Checker(forgery.evidence).check(forgery.told).findings), tamper.__name__


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mutation", "only", "rules"),
    [
        ("lease", ["outlive lease", "duplicate triggers", "reorder triggers"], {"stamp"}),
        ("delivery", ["delay kafka", "kill worker", "cut kafka", "kill api"], {"order", "stores"}),
    ],
)
async def test_the_checker_fails_without_a_check(tmp_path, mutation, only, rules):
    run = Run(1, tmp_path, tasks=2000, faults=16, only=only, mutation=mutation)
    checker = await run.run()
    print(run.summary(checker))
    assert rules <= set(checker.findings)
