"""The pure rules for serving tickets and finding cycles."""

import random
from collections import Counter

from wayline.core.deadlock import cycles, in_words
from wayline.core.tickets import Resource, Ticket, serve

GPU, DISK = Resource("gpu", slots=1), Resource("disk", slots=1)


def ticket(n, *needs, fence=None):
    by_id = {need.id: need for need in needs}
    return Ticket(str(n), f"t{n}", 1, 0, "a", "".join(sorted(by_id)), by_id, since=n, born=n, fence=fence)


def granted(tickets):
    return [int(each.key) for each in serve(tickets, {}, 1000, lambda _: True).granted]


def test_a_step_that_needs_two_limits_is_not_starved_by_those_that_need_one():
    assert granted([ticket(0, GPU, fence=1), ticket(1, GPU, DISK), ticket(2, DISK)]) == []
    assert granted([ticket(1, GPU, DISK), ticket(2, DISK), ticket(3, GPU)]) == [1]


def test_keys_take_turns_at_what_they_share():
    shared = Resource("gpu", slots=4)
    big, small = (Resource("tenant", key, slots=10) for key in ("big", "small"))
    tickets = [ticket(n, shared, big if n < 8 else small) for n in range(10)]
    assert granted(tickets) == [0, 8, 1, 9]


def test_no_limit_is_ever_passed_and_everybody_is_served():
    resources = [GPU, Resource("b", slots=3), *(Resource("tenant", key, slots=2) for key in "xyz")]
    for seed in range(40):
        chance = random.Random(seed)
        tickets = [ticket(n, *chance.sample(resources, chance.randint(1, 3))) for n in range(30)]
        while tickets:
            for each in serve(tickets, {}, 1000, lambda _: True).granted:
                each.fence = 1
            holders = [each for each in tickets if each.fence]
            held = Counter(need for each in holders for need in each.needs.values())
            assert holders and all(count <= need.slots for need, count in held.items()), seed
            tickets.remove(chance.choice(holders))


def waits(pairs):
    locks = {n: Resource(f"lock {n}", slots=1, lock=True) for pair in pairs for n in pair}
    return [ticket(n, lock, fence=1) for n, lock in locks.items()] + [ticket(a, locks[b]) for a, b in pairs]


def test_cycles_of_any_length_are_found_and_chains_are_not():
    assert cycles(waits([(1, 2), (2, 3), (1, 3), (4, 4)])) == []
    found = cycles(waits([(9, 1), (1, 2), (2, 1), (3, 4), (4, 5), (5, 3)]))
    assert sorted([each.task for each in cycle] for cycle in found) == [["t2", "t1"], ["t5", "t3", "t4"]]
    [long] = cycles(waits([(n, (n + 1) % 5000) for n in range(5000)]))
    assert (len(long), long[0].task) == (5000, "t4999") and len(in_words(long)) < 2000
