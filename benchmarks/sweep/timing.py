"""Time the cells. A cell is one call on one shape."""

import cProfile
import gc
import pstats
import sys
import tempfile
import time
import traceback
from dataclasses import dataclass
from pathlib import Path

from benchmarks.sweep.jobs import with_references
from benchmarks.sweep.shapes import SHAPES, Inputs

WINDOWS = 3
WINDOW_SECONDS = 0.03
PROFILE_SECONDS = 0.5
PROFILE_LINES = 25


@dataclass
class Cell:
    call: str
    family: str
    shape: str
    seconds: float = 0  # of one step, with the constructors
    constructor_seconds: float = 0
    id_bytes: float = 0
    column_bytes: float = 0
    parts: int = 0  # sets, or a table's columns
    error: str | None = None


def once(run, fresh):
    arguments = () if fresh is None else (fresh(),)
    began = time.perf_counter()
    run(*arguments)
    return time.perf_counter() - began


def best_seconds(run, fresh=None):
    """The mean time of a run in the best window. A run that outlasts all windows is timed once."""
    means = []
    end_of_all = time.perf_counter() + WINDOWS * WINDOW_SECONDS
    while not means or time.perf_counter() < end_of_all:
        end = time.perf_counter() + WINDOW_SECONDS
        times = [once(run, fresh)]
        while time.perf_counter() < end:
            times.append(once(run, fresh))
        means.append(sum(times) / len(times))
    return min(means)


def print_profile(job, title):
    """Only this thread is seen for certain, so profile a sampler through its task."""
    profile = cProfile.Profile()
    end = time.perf_counter() + PROFILE_SECONDS
    while time.perf_counter() < end:
        once(lambda *arguments: profile.runcall(job.run, *arguments), job.fresh)
    print(f"\n{title}")
    pstats.Stats(profile).strip_dirs().sort_stats("cumulative").print_stats(PROFILE_LINES)


def time_cell(call, shape, inputs, smoke, profile):
    cell = Cell(call.name, call.family, shape, parts=inputs.parts)
    try:
        job = call.job(inputs)
        cell.id_bytes = job.size.ids
        cell.column_bytes = job.size.columns
        # The first run compiles, imports and builds indexes, so only a smoke run keeps its time.
        cell.seconds = once(job.run, job.fresh) / job.steps
        if job.constructors:
            job.constructors()
        if not smoke:
            cell.seconds = best_seconds(job.run, job.fresh) / job.steps
        if not smoke and job.constructors:
            cell.constructor_seconds = best_seconds(job.constructors) / job.steps
        if profile:
            print_profile(job, f"{call.name} on {shape}")
    except Exception as error:
        cell.error = f"{type(error).__name__}: {error}"
        print(f"FAILED: {call.name} on {shape}", file=sys.stderr)
        traceback.print_exc(limit=-3)
    return cell


def time_cells(chosen, smoke, profile):
    """`chosen` pairs each call with its chosen shapes. Their reference shapes are timed too."""
    cells = []
    for shape in SHAPES:
        due = [(call, shapes) for call, shapes in chosen if shape in with_references(shapes)]
        if not due:
            continue
        began = time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            inputs = Inputs(shape, Path(folder), smoke)
            # The collector should not walk the imported frameworks while a call is timed.
            gc.collect()
            gc.freeze()
            for call, shapes in due:
                cells.append(time_cell(call, shape, inputs, smoke, profile and shape in shapes))
            gc.unfreeze()
        print(f"{shape}: {len(due)} calls, {time.perf_counter() - began:.0f} s", file=sys.stderr)
    return cells
