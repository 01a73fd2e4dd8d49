"""One chaos run: load and faults side by side, then calm until every task has ended, then the checks."""

import asyncio
import os
import re
import signal
import time
from collections import Counter, defaultdict
from contextlib import suppress

from tests.chaos import faults
from tests.chaos.checker import Checker, Evidence
from tests.chaos.cluster import Cluster, Node
from tests.chaos.load import Load, Told, plan
from tests.stack import until

PACE = 1.0
"""Seconds from one fault to the next, at least. Most last longer, so they overlap."""
AT_ONCE = 3
OPEN_TASKS = 5000
EXTRA_TASKS = 12
"""Slow ones, added for each new try of a fault that found nothing to strike."""
STUCK_SECONDS = 120
"""With no fault under way, this long with no task ending means that the rest never will."""
ALARMS = re.compile(
    r"^(  \| )?Traceback.*\n( .*\n)*.*|^\S+ \S+ (ERROR|CRITICAL) .*|has lost events|events that the database lacks",
    re.M,
)


class Run:
    def __init__(self, seed, folder, *, tasks, faults, only=(), mutation=""):
        self.cluster = Cluster(seed, folder, mutation)
        self.told = plan(seed, tasks)
        self.faults, self.only = faults, only
        self.done = Counter()
        self._began = time.monotonic()
        self._active = set()
        self._targets = defaultdict(asyncio.Lock)
        self._calm_at = 0.0

    async def run(self):
        """Returns the checker, with its findings and counts."""
        async with self.cluster.running() as cluster:
            self.load = Load([f"http://127.0.0.1:{link.port}" for link in cluster.links["api"]], cluster.folder)
            reporting = asyncio.create_task(self._report())
            try:
                await self._storm()
                if not await self._while_moving(lambda: self.load.open):
                    await self._ask_why()
            finally:
                reporting.cancel()
                await self.load.close()
            self.seconds = time.monotonic() - self._began
            return await self._check()

    def say(self, text):
        print(f"seed {self.cluster.seed} {time.monotonic() - self._began:4.0f} s  {text}", flush=True)

    async def _storm(self):
        """Each fault comes with its share of the tasks, so that none strikes an idle system."""
        parts, planned = max(self.faults, 1) * 10, len(self.told)
        coming = faults.schedule(self.cluster, self.faults, self.only)
        async with asyncio.TaskGroup() as group:
            for part in range(parts):
                if not await self._while_moving(lambda: len(self.load.open) > OPEN_TASKS):
                    return
                for told in self.told[planned * part // parts : planned * (part + 1) // parts]:
                    self.load.start(told)
                await asyncio.sleep(PACE / 10)
                if part % 10 == 5 and (fault := next(coming, None)):
                    while len(self._active) >= AT_ONCE:
                        await asyncio.wait(self._active, return_when=asyncio.FIRST_COMPLETED)
                    self._active.add(striking := group.create_task(self._strike(*fault)))
                    striking.add_done_callback(self._active.discard)

    async def _strike(self, name, fault, target, seconds):
        async with self._targets[target]:
            if isinstance(target, Node):
                # A process that is still starting has no work to lose.
                await until(lambda: target.pid and target.is_ready(), STUCK_SECONDS)
            self._record(f"begins {name}: {target.name}, {seconds} s")
            deadline = time.monotonic() + STUCK_SECONDS
            while await fault(self.cluster, target, seconds) == faults.MISSED:
                self._record(f"misses {name}: {target.name}")
                if time.monotonic() > deadline:
                    break
                self._add_tasks()
            else:
                self._record(f"ends   {name}: {target.name}")
                self.done[name] += 1
        self._calm_at = time.monotonic()

    def _add_tasks(self):
        for index in range(len(self.told), len(self.told) + EXTRA_TASKS):
            self.told.append(told := Told(f"nap-{index}", "nap", index))
            self.load.start(told)

    def _record(self, text):
        with (self.cluster.folder / "faults.txt").open("a") as file:
            print(time.strftime("%F %T"), text, file=file)

    async def _while_moving(self, condition):
        """Wait while it holds. False if the tasks have stopped ending."""
        while condition():
            if time.monotonic() - max(self.load.moved_at, self._calm_at) > STUCK_SECONDS:
                return False
            await asyncio.sleep(0.05)
        return True

    async def _report(self):
        while True:
            self.say(f"{self.load.ended:,} tasks ended, {len(self.load.open):,} open, {self.done.total()} faults")
            await asyncio.sleep(10)

    async def _ask_why(self):
        for node in self.cluster.nodes:
            if node.pid and node.is_ready():
                os.kill(node.pid, signal.SIGUSR1)
        for table in ("pg_stat_activity", "steps", "tickets", "workers", "outbox"):
            rows = await asyncio.to_thread(self.cluster.stack.sql, f"SELECT * FROM {table} LIMIT 200")
            (self.cluster.folder / f"{table}.txt").write_text("".join(f"{row!s:.2000}\n" for row in rows))

    async def _check(self):
        cluster, stack = self.cluster, self.cluster.stack
        self.say("checking")
        # Cancelled steps may still be stopping, and events draining. What is left after that, the checker reports.
        with suppress(AssertionError):
            left = "SELECT 1 FROM outbox UNION ALL SELECT 1 FROM steps LIMIT 1"
            await until(lambda: asyncio.to_thread(lambda: not stack.sql(left)), 60)
        stores = cluster.servers.database_url, cluster.servers.bootstrap_servers, stack.namespace
        submitted = [told for told in self.told if told.expected]
        checker, verified = await asyncio.gather(
            asyncio.to_thread(lambda: Checker(Evidence(*stores, cluster.folder)).check(submitted)),
            stack.command("replay", "--verify"),
        )
        if (self.load.ended, self.done.total()) != (len(self.told), self.faults):
            tasks = f"{self.load.ended:,} of {len(self.told):,} tasks ended"
            checker.find("incomplete", "", f"{tasks}, and {self.done.total()} of {self.faults} faults were done")
        if verified.returncode:
            checker.find("replay --verify", "", (verified.stdout + verified.stderr)[-1000:])
        for node in cluster.nodes:
            for code in node.crashes:
                checker.find("process", "", f"{node.name} ended by itself with code {code}")
            for alarm in ALARMS.finditer(node.log.read_text(errors="replace")):
                checker.find("process", "", f"{node.log.name} says: {alarm[0]}")
        for task in {task for found in checker.findings.values() for task, _ in found[:5] if task}:
            (cluster.folder / f"{task}.jsonl").write_bytes(b"\n".join(checker.log[task]))
        checker.counts["tasks retried after WorkerKilled"] = sum(told.killed > 0 for told in self.told)
        for how in faults.MEDDLINGS:
            checker.counts[f"triggers struck by {how}"] = faults.meddled(cluster.folder / how)
        return checker

    def summary(self, checker):
        slowest = sorted(self.told, key=lambda told: -told.seconds)[:5]
        lines = [
            f"seed {self.cluster.seed}: {'FAILED' if checker.findings else 'passed'}. {self.load.ended:,} tasks ended "
            f"under {self.done.total()} faults in {self.seconds:.0f} s.",
            "  slowest: " + ", ".join(f"{told.id} {told.seconds:.0f} s" for told in slowest),
            "  " + ", ".join(f"{count:,} {name}" for name, count in checker.counts.items()),
        ]
        for rule, found in checker.findings.items():
            lines += [f"  {rule}: {len(found):,}", *(f"    {task} {what:.3000}" for task, what in found[:5])]
        return "\n".join(lines)
