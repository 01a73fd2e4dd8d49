"""Runs Wayline under load and faults, and checks its guarantees. See docs/chaos.md."""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import uvloop

from tests.chaos.launch import MUTATIONS
from tests.chaos.runner import Run
from wayline.process import interrupt_on_signals


def numbers(text):
    return [int(word) for word in text.split(",")]


parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
parser.add_argument("--tasks", type=int, default=5000, help="for each seed")
parser.add_argument("--faults", type=int, default=42, help="for each seed")
parser.add_argument("--seeds", type=numbers, default=[1], help="separated by commas")
parser.add_argument("--mutation", choices=MUTATIONS, default="", help="take a check out of Wayline: the run must fail")
options = parser.parse_args()
if options.tasks < 1 or options.faults < 0:
    parser.error("give at least 1 task, and 0 or more faults")

interrupt_on_signals()
summaries, failed = [], False
for seed in options.seeds:
    folder = Path(tempfile.mkdtemp(prefix=f"wayline-chaos-{seed}-"))
    run = Run(seed, folder, tasks=options.tasks, faults=options.faults, mutation=options.mutation)
    run.say(f"starting, with logs in {folder}")
    checker = uvloop.run(run.run())
    summaries.append(run.summary(checker))
    if checker.findings:
        failed = True
        summaries[-1] += f"\n  The logs, journals and faults are kept in {folder}."
    else:
        shutil.rmtree(folder)
    print(summaries[-1], flush=True)
    del run, checker
if len(summaries) > 1:
    print("\nAll seeds:", *summaries, sep="\n")
sys.exit(failed)
