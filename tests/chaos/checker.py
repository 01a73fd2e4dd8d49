"""Compares what clients were told, what agents ran, the log and the database. It shares no code with Wayline."""

import hashlib
import json
from collections import Counter, defaultdict

import psycopg
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

POOL_SLOTS = 2
BY_A_RUN = {"step_settled", "step_failed", "attempt_failed", "step_went_stale", "call_recorded"}


class Evidence:
    """What the stores and the journals hold after a run."""

    def __init__(self, database_url, bootstrap_servers, namespace, folder):
        self.records = []
        """The task, partition, seq and body of each event on the log, copies too, in the order of arrival."""
        self.split = 0
        self._read_log(bootstrap_servers, f"{namespace}.events")
        # A kill can cut the last line short.
        self.notes = [line for journal in folder.glob("*.journal") for line in journal.read_text().split("\n")[:-1]]
        with psycopg.connect(database_url, options=f"-c search_path={namespace}") as db:
            self.rows = {id: rest for id, *rest in db.execute("SELECT id, seq, status, result FROM tasks")}
            self.stored = defaultdict(list)
            for task, digest in db.execute("SELECT task, sha256(body) FROM events ORDER BY task, seq"):
                self.stored[task].append(digest)
            self.steps = db.execute("SELECT key, state, worker FROM steps").fetchall()
            self.outbox = db.execute("SELECT tasks FROM outbox").fetchall()

    def _read_log(self, servers, topic):
        config = {"bootstrap.servers": servers, "group.id": "checker", "enable.auto.commit": False, "log_level": 0}
        consumer = Consumer({**config, "enable.partition.eof": True, "fetch.queue.backoff.ms": 10})
        unread = set(consumer.list_topics(topic, 60).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unread])
        parts = defaultdict(dict)
        while unread:
            for record in consumer.consume(10_000, 0.1):
                if record.error():
                    if record.error().code() == KafkaError._PARTITION_EOF:
                        unread.discard(record.partition())
                    continue
                body, headers = record.value(), dict(record.headers())
                if "part" in headers:
                    number, count = map(int, headers["part"].split(b"/"))
                    whole = record.partition(), headers["digest"]
                    parts[whole][number] = body
                    if len(parts[whole]) < count:
                        continue
                    body = b"".join(part for _, part in sorted(parts.pop(whole).items()))
                    self.split += 1
                self.records.append((record.key().decode(), record.partition(), int(headers["seq"]), body))
        consumer.close()


class Checker:
    def __init__(self, evidence):
        self.evidence, self.rows, self.stored = evidence, evidence.rows, evidence.stored
        self.findings = defaultdict(list)
        """By the rule that was broken: the task, and what was seen."""
        self.counts = Counter({"split events": evidence.split})
        self.log = defaultdict(list)
        self._settled = set()

    def find(self, rule, task, what):
        self.findings[rule].append((task, what))

    def check(self, told):
        self._arrivals()
        self._journals()
        for key, state, worker in self.evidence.steps:
            self.find("stuck", key.partition("/")[0], f"step {key} is still {state}, with worker {worker}")
        for (tasks,) in self.evidence.outbox:
            self.find("stuck", tasks[0], "its event is still in the outbox")
        for task in (self.rows.keys() | self.log.keys()) - {one.id for one in told}:
            self.find("invented", task, "no client submitted it")
        for one in told:
            events = self._history(one.id)
            self._steps(one.id, events)
            self._deaths(one, events)
            self._answers(one, events)
        self._exclusion()
        return self

    def _arrivals(self):
        homes, early = {}, defaultdict(dict)
        for task, partition, seq, body in self.evidence.records:
            if homes.setdefault(task, partition) != partition:
                self.find("order", task, "its events are on two partitions")
            self._arrived(task, seq, body, early[task])

    def _arrived(self, task, seq, body, early):
        bodies = self.log[task]
        if seq <= len(bodies):
            self.counts["copies on the log"] += 1
            if bodies[seq - 1] != body:
                self.find("order", task, f"two different events have seq {seq}")
            return
        if seq > len(bodies) + 1:
            self.find("order", task, f"event {seq} first appears after event {len(bodies)}")
        early[seq] = body
        while len(bodies) + 1 in early:
            bodies.append(early.pop(len(bodies) + 1))

    def _journals(self):
        self.started, self.paid, self.held = {}, defaultdict(list), []
        for what, task, step, run, pid, *details in map(json.loads, self.evidence.notes):
            if what == "paid":
                self.paid[task].append((run, *details))
            elif what == "held":
                self.held.append(((task, step, run), *details))
            elif (task, step, run) in self.started:
                self.find("lease", task, f"run {run} of step {step} was started twice")
            else:
                self.started[task, step, run] = pid
        self.counts["runs"] = len(self.started)

    def _history(self, task):
        bodies = self.log.get(task, [])
        events, digests = [json.loads(body) for body in bodies], [hashlib.sha256(body).digest() for body in bodies]
        if digests != self.stored.get(task, []):
            self.find(
                "stores", task, f"{len(bodies)} events on the log, unlike the database's {len(self.stored[task])}"
            )
        for seq, (event, before) in enumerate(zip(events, [b"", *digests], strict=False), 1):
            if (event["task"], event["seq"], event.get("prev", "")) != (task, seq, before.hex()[:32]):
                self.find("chain", task, f"event {seq} does not follow the one before it")
        self.counts["events"] += len(events)
        return events

    def _steps(self, task, events):
        """Follows which run of each step is the live one. Only that may write, and only while the step is open."""
        live, ever = {}, set()
        for event in events:
            type, step, run = event["type"], event.get("step"), event.get("run", 0)
            if type in BY_A_RUN:
                if step not in live:
                    self.find("twice", task, f"event {event['seq']} settles step {step}, which was closed")
                elif live[step] != run or f"-{self.started.get((task, step, run))}-" not in event["by"]:
                    self.find("lease", task, f"event {event['seq']}: {event['by']} did not make run {run} of {step}")
            if type == "step_settled":
                self._settled.add((task, step, run))
                if step not in event.get("closed", ()):
                    self.find("twice", task, f"event {event['seq']} settles step {step} and leaves it open")
            elif type == "step_interrupted":
                self.counts[
                    "deadlocks" if event.get("error", {}).get("type") == "Deadlock" else "interrupted runs"
                ] += 1
            for opened in event.get("opened", ()):
                if opened["number"] in ever:
                    self.find("twice", task, f"step {opened['number']} is opened twice")
                ever.add(opened["number"])
            live.update({s["number"]: s.get("run", 0) for s in (*event.get("opened", ()), *event.get("changed", ()))})
            for closed in event.get("closed", ()):
                live.pop(closed, None)

    def _deaths(self, told, events):
        """The load retries `WorkerKilled`, which would hide a step that is given up before its third death."""
        interrupted, killed = Counter(), False
        for event in events:
            step, error = event.get("step"), event.get("error", {}).get("type")
            if event["type"] == "step_interrupted" and not error:
                interrupted[step] += 1
            elif event["type"] == "step_failed" and error == "WorkerKilled":
                killed = True
                if (count := interrupted.pop(step, 0)) < 2:
                    self.find(
                        "killed", told.id, f"event {event['seq']} gives up step {step} after {count} interruptions"
                    )
        if told.killed and not killed:
            self.find("killed", told.id, "a client was told WorkerKilled, which the log does not bear out")

    def _answers(self, told, events):
        task = told.id
        if told.error:
            self.find("client", task, told.error)
        if told.seen and (task not in self.rows or not events):
            return self.find("lost", task, f"accepted, but not in the {'log' if task in self.rows else 'database'}")
        if told.end is None:
            return None if told.error else self.find("stuck", task, f"the client last heard {told.seen[-1:]}")
        statuses = []
        for event in events:
            statuses.append(event.get("status") or statuses[-1])
        for seq, status in told.seen:
            if statuses[seq - 1 : seq] != [status]:
                self.find("lost", task, f"a client was told {status} at event {seq}, which the log does not bear out")
        end, expected = dict(told.end), dict(told.expected)
        seq, status, result = self.rows[task]
        if (seq, status, json.loads(result or "null")) != (len(events), end["status"], end["result"]):
            self.find("stores", task, f"the row has {self.rows[task]}, the log {len(events)} events, the client {end}")
        if told.kind in ("chain", "nap") and end["result"]:
            stamps = end["result"]["stamps"]
            if [step for step, _, _ in stamps] != [1, 2, 3]:
                self.find("twice", task, f"the result passed through {stamps}")
        end["result"] = self._unstamped(task, end["result"])
        if told.kind == "once":
            expected["result"] = self._receipt(task, events)
        if end != expected:
            self.find("result", task, f"got {end}, expected {expected}")
        return None

    def _unstamped(self, task, value):
        """Stamps name the runs that really made a result. An event names the lease that was stored, whoever sent it."""
        match value:
            case {"n": inner, "stamps": stamps}:
                self.counts["stamps"] += len(stamps)
                for step, run, pid in stamps:
                    if (task, step, run) not in self._settled or self.started.get((task, step, run)) != pid:
                        self.find(
                            "stamp", task, f"the result is from run {run} of step {step}, which had lost its lease"
                        )
                return inner
            case dict():
                return {name: self._unstamped(task, inner) for name, inner in value.items()}
            case list():
                return [self._unstamped(task, inner) for inner in value]
        return value

    def _receipt(self, task, events):
        """One payment is recorded, and no later run pays again."""
        recorded = [(event.get("run", 0), event["value"]) for event in events if event["type"] == "call_recorded"]
        if recorded != sorted(self.paid[task])[-1:]:
            self.find("once", task, f"recorded {recorded}, but paid {self.paid[task]}")
        return recorded[0][1] if recorded else None

    def _exclusion(self):
        """A run that settled had its lease throughout, and so its locks and slots. All share one monotonic clock."""
        inside, fences = defaultdict(list), {}
        for run, name, fence, since, until in sorted(self.held, key=lambda hold: hold[3]):
            if run in self._settled:
                inside[name] = [*(hold for hold in inside[name] if hold[0] > since), (until, run)]
                if len(inside[name]) > (POOL_SLOTS if name == "pool" else 1):
                    self.find("exclusion", run[0], f"{name} was held at once by {[run for _, run in inside[name]]}")
                if fence is not None and fence <= fences.get(name, -1):
                    self.find("exclusion", run[0], f"fence {fence} of {name} came after {fences[name]}")
                fences[name] = fence
