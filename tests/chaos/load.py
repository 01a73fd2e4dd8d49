"""The clients: each task is seen through to its end, by either API, and all that they were told is kept."""

import asyncio
import hashlib
import random
import time
from contextlib import suppress
from dataclasses import dataclass, field

from wayline import AsyncClient, Conflict, Unavailable

MIX = {
    "nap": 40,
    "tree": 8,
    "debits": 8,
    "once": 8,
    "locks": 5,
    "limit": 5,
    "talk": 5,
    "retry": 4,
    "cancel": 4,
    "big": 1,
}
"""Of each thousand tasks. The rest are plain chains."""
AT_LEAST = 8


@dataclass(slots=True)
class Told:
    id: str
    kind: str
    n: int
    expected: dict = field(default_factory=dict)
    seen: list = field(default_factory=list)
    """The seq and status of each answer. With one, the task was accepted."""
    end: dict | None = None
    error: str = ""
    killed: int = 0
    seconds: float = 0.0


def plan(seed, count):
    chance = random.Random(f"{seed} load")
    kinds = [kind for kind, share in MIX.items() for _ in range(max(AT_LEAST, count * share // 1000))]
    kinds += ["chain"] * (count - len(kinds))
    chance.shuffle(kinds)
    return [Told(f"{kind}-{index}", kind, chance.randrange(10**6)) for index, kind in enumerate(kinds[:count])]


class Load:
    def __init__(self, urls, folder):
        self.clients = [AsyncClient(url, patience=1) for url in urls]
        self.folder = folder
        self.open = set()
        self.ended = 0
        self.moved_at = time.monotonic()

    def start(self, told):
        self.open.add(task := asyncio.create_task(self._see_through(told)))
        task.add_done_callback(self.open.discard)

    async def close(self):
        for task in self.open:
            task.cancel()
        await asyncio.gather(*self.open, return_exceptions=True)
        for client in self.clients:
            await client.close()

    async def _see_through(self, told):
        began = time.monotonic()
        try:
            task = await self._play(told)
            told.end = {"status": task.status, "result": task.result, "state": task.state}
        except Exception as error:
            told.error = repr(error)
        self.ended, self.moved_at = self.ended + 1, time.monotonic()
        told.seconds = self.moved_at - began

    async def _play(self, told):
        id, n, kind = told.id, told.n, told.kind
        agent, job = "mixed", {"kind": kind, "n": n}
        result, state = n, {}
        match kind:
            case "chain" | "nap":
                agent, job = "first", {"n": n, "nap": 1 + n % 20 / 10 if kind == "nap" else 0}
                result = 2 * n - 1
            case "tree":
                result = {"squares": [(n + i) ** 2 for i in range(3)], "race": [n * n], "saved": "excused"}
            case "debits":
                result, state = [None] * 4, {"balance": 90, "debits": 4}
            case "talk":
                result = [n, "one", "two"]
            case "cancel":
                result = None
            case "big":
                job["text"] = random.Random(n).randbytes(600_000 + n // 2).hex()
                result = hashlib.sha256(job["text"][::-1].encode()).hexdigest()
        told.expected = {"status": "cancelled" if kind == "cancel" else "completed", "result": result, "state": state}

        await self._call(told, "submit", agent, job, id=id)
        if kind == "cancel":
            await asyncio.sleep(n % 10 / 10)
            return await self._call(told, "cancel", id)
        if kind == "talk":
            for word in ("one", "one", "two"):
                await self._call(told, "send", id, word, message_id=word)
        while True:
            task = await self._call(told, "wait", id)
            if task.status == "waiting":
                [step] = [step.step for step in task.steps if step.state == "asking"]
                action = ("answer", id, step, n)
            elif task.status == "failed" and task.error.type == "WorkerKilled":
                # By design, a step that was running at three deaths fails. An operator would retry it.
                told.killed += 1
                action = ("retry", id)
            elif task.status == "failed" and kind == "retry" and task.error.message == "broken":
                (self.folder / f"{id}.mended").touch()
                action = ("retry", id)
            else:
                return task
            # An earlier try may have taken effect with its answer lost.
            with suppress(Conflict):
                await self._call(told, *action)

    async def _call(self, told, method, *arguments, **options):
        turn = told.n
        while True:
            try:
                task = await getattr(self.clients[turn % len(self.clients)], method)(*arguments, **options)
            except Unavailable:
                turn += 1
                await asyncio.sleep(0.1)
            else:
                told.seen.append((task.seq, task.status))
                return task
