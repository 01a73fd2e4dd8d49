"""Runs a `wayline` command with the faults that have to be inside its process. The product has no hook for them."""

import asyncio
import faulthandler
import os
import random
import signal
import sys
import time
from pathlib import Path

import confluent_kafka


def shift_the_clock(seconds):
    """Python's wall clock, and the time that the Kafka client puts on each record."""
    time_ns = time.time_ns
    time.time_ns = lambda: time_ns() + seconds * 10**9
    time.time = lambda: time.time_ns() / 1e9

    class Producer(confluent_kafka.Producer):
        def produce(self, *arguments, timestamp=0, **options):
            super().produce(*arguments, timestamp=timestamp or int(time.time() * 1000), **options)

    confluent_kafka.Producer = Producer


def meddle_with_triggers(folder):
    """A file's presence switches each fault on. Another file grows by a byte for each trigger that it strikes."""
    from wayline.eventlog.sender import Sender

    send, held = Sender.send, []

    def is_on(how):
        return (folder / how).exists()

    def tally(how, count):
        with (folder / f"{how}.tally").open("ab") as file:
            file.write(b"." * count)

    def meddled(self, triggers, stopped):
        triggers = list(triggers)
        if is_on("lose"):
            tally("lose", len(triggers))
            return
        held.extend(triggers)
        if is_on("duplicate"):
            tally("duplicate", len(triggers))
            held.extend(triggers * 2)
        leaving = len(held)
        if is_on("reorder"):
            before = list(held)
            random.shuffle(held)
            leaving //= 4
            tally("reorder", sum(held[place] != before[place] for place in range(leaving)))
        send(self, held[:leaving], stopped)
        del held[:leaving]

    Sender.send = meddled


def drop_the_lease_check():
    """Whoever reports on an open step is taken for its holder."""
    from wayline.core import runs
    from wayline.core.state import Lease

    begin = runs._begin

    def unchecked(task, type, command, env):
        if task.step(command.step):
            lease = task.leases.get(command.step) or Lease(0, "nobody", env.now)
            task.leases[command.step] = Lease(command.token, lease.worker, lease.since)
        return begin(task, type, command, env)

    runs._begin = unchecked


def drop_the_delivery_check():
    """The drain deletes its rows once the producer has their events, with no word from Kafka."""
    from wayline.eventlog.records import split
    from wayline.eventlog.writer import LogWriter, Written

    async def unchecked(self, producer, events, waiting):
        for label, stored in events:
            for value, headers in split(label, stored):
                producer.produce(self._cluster.log, value, label.task, headers=headers)
        producer.poll(0)
        return Written({}, {})

    LogWriter._write = unchecked


MUTATIONS = {"lease": drop_the_lease_check, "delivery": drop_the_delivery_check}


def print_stacks(*_):
    """What each thread and coroutine waits for, which is the first question about a stuck task."""
    faulthandler.dump_traceback()
    for task in asyncio.all_tasks():
        frames, waiting = [], task.get_coro()
        while frame := getattr(waiting, "cr_frame", None):
            frames.append(f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}")
            waiting = waiting.cr_await
        print("waiting:", " > ".join(frames), file=sys.stderr)


if __name__ == "__main__":
    if skew := int(os.environ["CHAOS_SKEW"]):
        shift_the_clock(skew)
    meddle_with_triggers(Path(os.environ["CHAOS_FOLDER"]))
    if mutation := os.environ["CHAOS_MUTATION"]:
        MUTATIONS[mutation]()
    signal.signal(signal.SIGUSR1, print_stacks)

    from wayline.cli import main

    main(prog_name="wayline")
