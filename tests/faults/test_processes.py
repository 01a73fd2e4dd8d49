"""Steps that block or kill their workers, and workers that are killed or told to stop."""

import signal

import pytest

from tests.faults.apps import starts
from tests.stack import until

APP = "tests.faults.apps"
LEASE = 4
"""A busy machine can stall a live worker for longer than a shorter one. `deaf` must time out well after it."""


@pytest.fixture
async def client(stack):
    await stack.api(lease_seconds=LEASE)
    return stack.client()


def spawn(stack, agents, **settings):
    return stack.spawn_worker(APP, "--agents", agents, lease_seconds=LEASE, **settings)


async def history(client, task):
    return [event["type"] async for event in client.events(task.id)][1:]


async def test_a_blocked_loop_and_a_hung_thread_time_out_and_the_worker_goes_on(stack, client, tmp_path):
    worker = await spawn(stack, "gated,blocker,hung")
    neighbour = await client.submit("gated", str(tmp_path / "neighbour"))
    await until(lambda: starts(tmp_path / "neighbour"))
    blocked = await client.run("blocker", str(tmp_path / "blocker"))
    hung = await client.run("hung", str(tmp_path / "hung"))
    assert [(task.error.type, task.error.attempts) for task in (blocked, hung)] == [("StepTimeout", n) for n in (1, 2)]
    (tmp_path / "neighbour").touch()
    assert (await client.wait(neighbour.id)).status == "completed"
    assert starts(tmp_path / "neighbour") == [worker.popen.pid]
    assert "blocker (task" in worker.log.read_text()
    worker.popen.terminate()
    assert await worker.ended() == 0


async def test_a_loop_that_cannot_be_unblocked_loses_its_steps_and_its_process(stack, client, tmp_path):
    doomed = await spawn(stack, "gated,deaf")
    neighbour = await client.submit("gated", str(tmp_path / "neighbour"))
    await until(lambda: starts(tmp_path / "neighbour"))
    other = await spawn(stack, "gated")
    assert (await client.run("deaf", str(tmp_path / "deaf"))).error.type == "StepTimeout"
    (tmp_path / "neighbour").touch()
    assert (await client.wait(neighbour.id)).status == "completed"
    assert starts(tmp_path / "neighbour") == [doomed.popen.pid, other.popen.pid]
    assert await history(client, neighbour) == ["step_interrupted", "step_settled"]
    assert await doomed.ended() == 1


async def test_a_step_that_kills_its_worker_fails_by_name_and_its_neighbours_finish(stack, client, tmp_path):
    agents = ["killer", "gated", "gated", "holder"]
    paths = [tmp_path / str(n) for n in range(len(agents))]
    worker = await spawn(stack, "killer,gated,holder")
    tasks = await client.submit_many({"agent": a, "input": str(p)} for a, p in zip(agents, paths, strict=True))
    for death in (1, 2):
        await until(lambda: all(len(starts(path)) == death for path in paths))  # noqa: B023
        paths[0].touch()
        await worker.ended()
        paths[0].unlink()
        if death == 1:
            worker = await spawn(stack, "killer,gated,holder")
    for path in paths[1:]:
        path.touch()
    # This one is long and innocent: it must neither hold up the suspects nor be there at the third death.
    long = await client.submit("gated", str(tmp_path / "long"))
    worker = await spawn(stack, "killer,gated,holder")
    await until(lambda: len(starts(paths[0])) == 3)
    late = await client.submit("gated", str(paths[1]))
    await until(lambda: stack.sql("SELECT 1 FROM steps WHERE key = %s AND now() - ready_at > '1 s'", f"{late.id}/1"))
    assert stack.sql("SELECT key FROM steps WHERE lease IS NOT NULL") == [(f"{tasks[0].id}/1",)]
    paths[0].touch()
    await worker.ended()
    await spawn(stack, "killer,gated,holder")
    (tmp_path / "long").touch()
    killed, *others = [await client.wait(task.id, 60) for task in [*tasks, long, late]]
    assert (killed.error.type, killed.error.agent) == ("WorkerKilled", "killer")
    assert {task.status for task in others} == {"completed"}
    assert len(starts(paths[0])) == 3


async def test_a_killed_holders_slot_and_lock_are_freed_and_sigterm_hands_back(stack, client, tmp_path):
    first = await spawn(stack, "holder")
    held = await client.submit("holder", str(tmp_path / "held"))
    await until(lambda: starts(tmp_path / "held"))
    fence = max(lock.holders[0].fence for lock in (await client.locks()).locks)
    second = await spawn(stack, "holder,gated", grace_seconds=5)
    first.kill()
    await until(lambda: starts(tmp_path / "held")[1:])
    quick = await client.submit("gated", str(tmp_path / "quick"))
    await until(lambda: starts(tmp_path / "quick"))
    second.popen.send_signal(signal.SIGTERM)
    await second.says("Stopping")
    (tmp_path / "quick").touch()
    assert await second.ended() == 0
    assert await history(client, quick) == ["step_settled"]
    [step] = (await client.get(held.id)).steps
    assert (step.state, step.attempt, step.note) == ("queued", 1, f"handed back by {second.id}")
    assert (await client.locks()).locks == []
    (tmp_path / "held").touch()
    await spawn(stack, "holder")
    assert (await client.wait(held.id)).result > fence
