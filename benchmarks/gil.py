"""The share of each case's time that holds the GIL, and the gain that this allows on 16 cores.

python -m benchmarks.gil [CASE ...]

A process runs the case's loop with `threads=0`, and py-spy looks at it from outside.
"""

import argparse
import importlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.cases import CASES, prepare
from benchmarks.configurations import configurations
from benchmarks.measure import THREADS_VARIABLE, duration
from graphfeed.cli.bottleneck import gain_on

SECONDS, LOOKS_A_SECOND = 3, 1000
CORES = 16
GOAL, GOAL_FROM_SECONDS = 0.05, 1e-3  # the goal is for batches that take so long on one thread
HEAD = f"| Case | A batch | Under the GIL | Estimated gain on {CORES} cores |"
# The jobs that are one long call, and have no batches.
WHOLE_RUNS = ("tables", "start_up", "write_tfgnn", "read_agl", "encode")
# A name that changed while py-spy read it can hold any bytes, so a stack may span lines.
STACK_AND_COUNT = re.compile(r"(.*?) (\d+)\n", re.DOTALL)


class Share(NamedTuple):
    """What one case does on one thread."""

    seconds: float  # a batch
    under_gil: float


def loop(name: str) -> None:
    """Run a case until Ctrl-C, and then print the time of a batch."""
    case = CASES[name]
    job = getattr(importlib.import_module(f"benchmarks.sides.{case.ours}"), case.job)
    work = job(case.workload, **case.options, **configurations("ours", case)[0])
    next(work)
    began = time.perf_counter()
    while time.perf_counter() - began < 1:
        next(work)
    stopped: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _: stopped.append(number))
    print("ready", flush=True)
    began = time.perf_counter()
    steps = 0
    while not stopped:
        next(work)
        steps += 1
    print((time.perf_counter() - began) / steps)


def measure(name: str, stacks: Path) -> Share:
    """Sample a case's loop. `stacks` gets the stacks that held the GIL, with their counts."""
    environment = {**os.environ, THREADS_VARIABLE: "0"}
    command = [sys.executable, "-m", "benchmarks.gil", "--loop", name]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout is not None
        if child.stdout.readline().strip() != "ready":
            raise RuntimeError(f"{name} did not start")
        spy = [Path(sys.executable).with_name("py-spy"), "record", "--gil", "--nonblocking"]
        spy += ["--pid", child.pid, "--duration", SECONDS, "--rate", LOOKS_A_SECOND]
        spy += ["--format", "raw", "--output", stacks]
        done = subprocess.run(list(map(str, spy)), capture_output=True, text=True, check=False)
        child.send_signal(signal.SIGINT)
        seconds = float(child.stdout.read())
    # A look fails if the stack changed while it was read. Only a thread with the GIL changes it.
    counts = re.search(r"Samples: (\d+) Errors: (\d+)", done.stdout)
    if counts is None:
        raise RuntimeError(f"py-spy failed: {done.stdout}{done.stderr}")
    # The loop's own counting stands where a user's model would, and is no part of a batch.
    seen = STACK_AND_COUNT.findall(stacks.read_text(errors="replace"))
    counting = sum(int(count) for stack, count in seen if "(graphfeed/" not in stack)
    held = sum(map(int, counts.groups())) - counting
    return Share(seconds, held / (SECONDS * LOOKS_A_SECOND - counting))


def share_line(name: str, share: Share) -> str:
    """A row of the table. A share that misses the goal is bold."""
    percent = f"{share.under_gil:.1%}"
    if share.seconds > GOAL_FROM_SECONDS and round(share.under_gil, 3) > GOAL:
        percent = f"**{percent}**"
    gain = gain_on(CORES, share.under_gil)
    return f"| `{name}` | {duration(share.seconds)} | {percent} | {gain:.1f} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gil", description=__doc__)
    parser.add_argument("cases", nargs="*", help="default: all that deliver batches")
    parser.add_argument("--loop", help=argparse.SUPPRESS)
    parser.add_argument("--stacks", type=Path, help="a folder in which to keep py-spy's stacks")
    parser.add_argument("--save", type=Path, help="a JSON file for benchmarks.publish")
    arguments = parser.parse_args()
    if arguments.loop:
        loop(arguments.loop)
        return
    names = arguments.cases or [name for name in CASES if _has_own_loop(name)]
    print(f"{HEAD}\n|---|--:|--:|--:|")
    saved = {}
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            prepare(CASES[name])
            share = measure(name, (arguments.stacks or Path(folder)) / f"{name}.txt")
            print(share_line(name, share), flush=True)
            saved[name] = share._asdict()
            if arguments.save:
                arguments.save.write_text(json.dumps(saved))


def _has_own_loop(name: str) -> bool:
    """A `-copy` case repeats another's loop, and jraph's runs in a peer's environment."""
    case = CASES[name]
    is_elsewhere = name.endswith("-copy") or case.options.get("adapter") == "jraph"
    return case.job not in WHOLE_RUNS and not is_elsewhere


if __name__ == "__main__":
    main()
