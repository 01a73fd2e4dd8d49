"""Records a small log with every type of event: python scripts/record_log.py > tests/recovery/format-N.jsonl

Run it once for each new format. The logs of earlier formats stay as they are, since users still have such logs.
"""

import sys
from itertools import count

from msgspec import Raw

from wayline.core import commands as c
from wayline.core.entries import Call
from wayline.core.history import advance, at_step
from wayline.core.state import Budget, Fault, Head, Join, Lease, Usage
from wayline.core.task import Task
from wayline.core.values import encode

clock = count(1_800_000_000)


def raw(value):
    return Raw(encode(value))


class Story:
    def __init__(self, id, join=None, start=True):
        self.task, self.bodies = Task(Head(id)), []
        if start:
            self.do(c.Submit, c.Handoff("writer", raw("tides"), join=join), id)

    def do(self, kind, *arguments, **options):
        _, body = advance(self.task, kind(*arguments, task=self.task.head.id, **options), c.Env(next(clock) + 0.25))
        self.bodies.append(body)
        sys.stdout.buffer.write(body + b"\n")

    def lease(self, step):
        self.task.leases[step] = Lease(7, "worker-1", float(next(clock)))

    def run(self, kind, step, **options):
        self.lease(step)
        self.do(kind, step, 7, by="worker-1", **options)


done = Story("done")
done.run(c.Record, 1, call=Call(1, "c1", "draft", raw("a draft")))
done.run(c.Record, 1, spent=Usage(10, 0.5))
done.run(c.Settle, 1, fault=Fault("transient", "OSError", "no route"), retry_in=0.5)
done.do(c.Wake, 1)
done.run(c.Settle, 1, retry_in=0.5, note="busy")
done.do(c.Wake, 1)
done.run(c.Release, 1, died=True)
done.run(c.Settle, 1, plan=c.Value(raw(0)), reads={"topic": 3})
done.do(c.SetBudget, Budget(tokens=1000))
branches = c.Gather(
    [c.Handoff("critic", raw("é\0")), c.Ask(raw("Publish?"), raw({})), c.Receive()], ["a", "b", "c"], join=Join(size=3)
)
writes = [c.Write("set", "topic", raw("tides")), c.Write("append", "seen", raw(1)), c.Write("add", "count", raw(2))]
done.run(c.Settle, 1, plan=branches, writes=writes)
done.run(c.Settle, 2, fault=Fault("business", "Fail", "no"))
done.do(c.Resume)
done.run(c.Settle, 2, plan=c.Value(raw("fine")))
done.do(c.Answer, 3, raw(True))
done.do(c.Send, raw("post"), "m1")

Story("forked", start=False).do(c.Fork, at_step("done", done.bodies, 3), 3, "forked")

cancelled = Story("cancelled")
cancelled.lease(1)
cancelled.do(c.Cancel)
cancelled.do(c.Release, 1, 7)

Story("late", Join(timeout=0.5)).do(c.Wake, -1)

deleted = Story("deleted")
deleted.do(c.Cancel)
deleted.do(c.Delete)
