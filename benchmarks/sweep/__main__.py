"""Time every call on inputs of odd shapes, beside what its cost on a usual input predicts.

python -m benchmarks.sweep --save run.json && python -m benchmarks.sweep --publish run.json
python -m benchmarks.sweep --calls Labor --shapes hub --profile
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from benchmarks import peers
from benchmarks.sweep import report
from benchmarks.sweep.jobs import OURS, load_calls, with_references
from benchmarks.sweep.timing import Cell, time_cells

ROOT = Path(__file__).parents[2]
PEER_SETTINGS = {"dgl": {}, "tensorflow": {"TF_USE_LEGACY_KERAS": "1", "KERAS_BACKEND": "jax"}}


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.sweep",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--calls", default="", metavar="REGEX", help="searched for in 'family: call'")
    add("--shapes", default="", metavar="REGEX", help="their reference shapes are timed too")
    add("--save", type=Path, metavar="JSON", help="write every cell to this file")
    add("--profile", action="store_true", help="print a cProfile of each chosen cell")
    add("--smoke", action="store_true", help="only check that each cell runs, on small shapes")
    add("--publish", type=Path, metavar="JSON", help="put a saved run into docs/benchmarks.md")
    add("--inside", default=OURS, help=argparse.SUPPRESS)  # the environment of this process
    return parser.parse_args()


def read_cells(path):
    return [Cell(**fields) for fields in json.loads(path.read_text())]


def chosen_cells(arguments):
    """Each chosen call, with its chosen shapes."""
    for call in load_calls(arguments.inside).values():
        shapes = [s for s in with_references(call.odd_shapes) if re.search(arguments.shapes, s)]
        if shapes and re.search(arguments.calls, f"{call.family}: {call.name}"):
            yield call, shapes


def cells_of_peer(environment):
    """Run this same command in a peer's environment."""
    settings = {**os.environ, **PEER_SETTINGS[environment], "PYTHONPATH": str(ROOT / "src")}
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder) / "cells.json"
        command = [peers.python_of(environment), "-m", "benchmarks.sweep", *sys.argv[1:]]
        command += ["--inside", environment, "--save", saved]
        code = subprocess.run(command, env=settings, cwd=ROOT).returncode
        if saved.exists():
            return read_cells(saved)
    return [Cell(f"the calls in {environment}", "frameworks", "usual", error=f"exit code {code}")]


def main():
    arguments = parse_arguments()
    if arguments.publish:
        report.publish(read_cells(arguments.publish))
        return
    os.environ.update(peers.SETTINGS)
    chosen = list(chosen_cells(arguments))
    if not chosen:
        sys.exit("no cell has such a call and such a shape")
    here = [(call, shapes) for call, shapes in chosen if call.environment == arguments.inside]
    cells = time_cells(here, arguments.smoke, arguments.profile)
    if arguments.inside == OURS:
        for environment in sorted({call.environment for call, _ in chosen} - {OURS}):
            cells += cells_of_peer(environment)
    if arguments.save:
        arguments.save.write_text(json.dumps([asdict(cell) for cell in cells], indent=1))
    if arguments.inside != OURS:
        return
    if arguments.smoke:
        print(report.failures(cells) or f"All {len(cells):,} cells ran.")
    else:
        report.print_report(cells)
    sys.exit(any(cell.error for cell in cells))


if __name__ == "__main__":
    main()
