"""What a decision asks for when only part of its task is in memory."""

import pytest
from msgspec import Raw

from wayline.core.commands import Ask, Cancel, Env, Gather, Handoff, Settle, Submit, Value
from wayline.core.history import advance
from wayline.core.state import Head, Join, Lease
from wayline.core.task import EVERY_STEP, NotLoaded, Task

ONE, ENV = Raw(b"1"), Env(0.0)


def test_dropping_many_half_done_gathers_takes_one_more_read():
    task = Task(Head("t"))
    advance(task, Submit(Handoff("work", ONE), "request", task="t"), ENV)
    task.leases[1] = Lease(7, "worker", 0.0)
    half_done = Gather([Value(ONE), Ask(ONE, Raw(b"{}"))], join=Join(size=2))
    advance(task, Settle(1, 7, plan=Gather([half_done] * 50, join=Join(size=50)), task="t"), ENV)

    task.whole, task.loaded = False, {EVERY_STEP}
    with pytest.raises(NotLoaded) as missing:
        advance(task, Cancel(task="t"), ENV)
    task.loaded.update(missing.value.needs)
    event, _ = advance(task, Cancel(task="t"), ENV)
    assert (event.status, len(event.removed)) == ("cancelled", 50)
