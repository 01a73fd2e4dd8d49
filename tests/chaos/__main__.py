"""Runs Wayline under load and faults, and checks its guarantees. See docs/chaos.md."""

import argparse
import asyncio
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import uvloop

from tests.chaos.launch import MUTATIONS
from tests.chaos.runner import Run


def numbers(text):
    return [int(word) for word in text.split(",")]


async def until_signalled(run):
    """The servers are in sessions of their own, and would outlive a run that ended without stopping them."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, asyncio.current_task().cancel)
    return await run.run()


parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
parser.add_argument("--tasks", type=int, default=5000, help="for each seed")
parser.add_argument("--faults", type=int, default=42, help="for each seed")
parser.add_argument("--seeds", type=numbers, default=[1], help="separated by commas")
parser.add_argument("--mutation", choices=MUTATIONS, default="", help="take a check out of Wayline: the run must fail")
parser.add_argument("--keep", action="store_true", help="keep the logs of a run that passes too")
options = parser.parse_args()
if options.tasks < 1 or options.faults < 0:
    parser.error("give at least 1 task, and 0 or more faults")

summaries, failed = [], False
for seed in options.seeds:
    folder = Path(tempfile.mkdtemp(prefix=f"wayline-chaos-{seed}-"))
    run = Run(seed, folder, tasks=options.tasks, faults=options.faults, mutation=options.mutation)
    run.say(f"starting, with logs in {folder}")
    try:
        checker = uvloop.run(until_signalled(run))
    except asyncio.CancelledError:
        sys.exit(f"Stopped. The logs are in {folder}.")
    summaries.append(run.summary(checker))
    if checker.findings:
        failed = True
        summaries[-1] += f"\n  The logs, journals and faults are kept in {folder}."
    elif not options.keep:
        shutil.rmtree(folder)
    print(summaries[-1], flush=True)
    del run, checker
if len(summaries) > 1:
    print("\nAll seeds:", *summaries, sep="\n")
sys.exit(failed)
