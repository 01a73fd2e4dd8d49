"""A short chaos run, and the proof that its checker notices when a guarantee is taken out."""

import pytest

from tests.chaos.faults import catalogue
from tests.chaos.runner import Run

pytestmark = pytest.mark.timeout(600)


async def test_nothing_is_lost_doubled_or_stuck_under_one_fault_of_each_kind(tmp_path):
    run = Run(1, tmp_path, tasks=1000, faults=21)
    checker = await run.run()
    assert not checker.findings, run.summary(checker)
    assert (run.load.ended, set(run.done)) == (1000, set(catalogue(run.cluster)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mutation", "only", "rules"),
    [
        ("lease", ["outlive lease", "duplicate triggers", "reorder triggers"], {"lease"}),
        ("delivery", ["delay kafka", "kill worker", "cut kafka", "kill api"], {"order", "stores"}),
    ],
)
async def test_the_checker_fails_without_a_check(tmp_path, mutation, only, rules):
    run = Run(1, tmp_path, tasks=2000, faults=16, only=only, mutation=mutation)
    checker = await run.run()
    print(run.summary(checker))
    assert rules <= set(checker.findings)
